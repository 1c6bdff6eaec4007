{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "tenon.metadata" (dict "root" . "component" "worker" "labels" .Values.prometheusRule.additionalLabels) | nindent 2 }}
spec:
  {{- .Files.Get "files/monitoring/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
