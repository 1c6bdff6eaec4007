{{- with .Values.grafanaDashboard }}
{{- if .enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tenon.metadata" (dict "root" $ "component" "worker" "suffix" "dashboard" "namespace" .namespace "labels" .labels) | nindent 2 }}
data:
  {{- dict "tenon.json" ($.Files.Get "files/monitoring/dashboard.json") | toYaml | nindent 2 }}
{{- end }}
{{- end }}
