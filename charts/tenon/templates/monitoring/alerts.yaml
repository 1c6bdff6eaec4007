{{- if .Values.prometheusRule.enabled }}
{{- $claim := printf "namespace=%q,persistentvolumeclaim=\"data-%s-postgresql-0\"" .Release.Namespace (include "tenon.fullname" .) }}
{{- $text := .Files.Get "files/monitoring/alerts.yaml" | replace `namespace="kube-system",persistentvolumeclaim="data-tenon-postgresql-0"` $claim }}
{{- $groups := list }}
{{- range (fromYaml $text).groups }}
{{- range .rules }}
{{- $_ := set .annotations "runbook_url" (printf "%s#%s" ($.Values.prometheusRule.runbookUrl | default "docs/guides/runbook.md") (lower .alert)) }}
{{- end }}
{{- if or $.Values.temporal.enabled (ne .name "tenon.database") }}
{{- $groups = append $groups . }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "tenon.metadata" (dict "root" . "component" "worker" "labels" .Values.prometheusRule.additionalLabels) | nindent 2 }}
spec:
  {{- dict "groups" $groups | toYaml | nindent 2 }}
{{- end }}
