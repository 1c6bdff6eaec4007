{{/* The workers' affinity and spread. As in Karpenter's chart, a rule with no selector is about the workers. */}}
{{- define "tenon.workerPlacement" -}}
{{- $affinity := .Values.affinity | default dict | deepCopy -}}
{{- $spread := .Values.topologySpreadConstraints | default list | deepCopy -}}
{{- $rules := $spread -}}
{{- range list $affinity.podAffinity $affinity.podAntiAffinity | compact -}}
{{- $rules = concat $rules (.requiredDuringSchedulingIgnoredDuringExecution | default list) -}}
{{- range .preferredDuringSchedulingIgnoredDuringExecution -}}
{{- $rules = append $rules .podAffinityTerm -}}
{{- end -}}
{{- end -}}
{{- range $rules -}}
{{- if not (hasKey . "labelSelector") -}}
{{- $_ := set . "labelSelector" (dict "matchLabels" (include "tenon.selector" (list $ "worker") | fromYaml)) -}}
{{- end -}}
{{- end -}}
affinity:
  {{- set $affinity "nodeAffinity" (include "tenon.nodeAffinity" . | fromYaml) | toYaml | nindent 2 }}
{{- with $spread }}
topologySpreadConstraints:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}
