apiVersion: v1
kind: Service
metadata:
  {{- include "tenon.metadata" (dict "root" . "component" "worker") | nindent 2 }}
spec:
  {{- /* A worker is not ready while Temporal is down, which is when its metrics matter most. */}}
  publishNotReadyAddresses: true
  selector:
    {{- include "tenon.selector" (list . "worker") | nindent 4 }}
  ports:
    - {name: http-metrics, port: {{ .Values.controller.metrics.port }}, targetPort: http-metrics}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "tenon.metadata" (dict "root" . "component" "worker" "labels" .Values.serviceMonitor.additionalLabels) | nindent 2 }}
spec:
  jobLabel: app.kubernetes.io/name
  namespaceSelector:
    matchNames: [{{ .Release.Namespace | quote }}]
  selector:
    matchLabels:
      {{- include "tenon.selector" (list . "worker") | nindent 6 }}
  endpoints:
    {{- mergeOverwrite (dict "port" "http-metrics" "path" "/metrics") (.Values.serviceMonitor.endpointConfig | default dict) | list | toYaml | nindent 4 }}
{{- end }}
