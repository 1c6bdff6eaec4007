{{- /* Temporal asks nobody who they are, and whoever reaches it can direct the workers. */ -}}
{{- if and .Values.temporal.enabled .Values.networkPolicy.enabled }}
{{- $pods := dict }}
{{- range list "worker" "temporal" "temporal-ui" "postgresql" }}
{{- $_ := set $pods . (dict "podSelector" (dict "matchLabels" (include "tenon.selector" (list $ .) | fromYaml))) }}
{{- end }}
{{- $clients := concat (list $pods.worker (get $pods "temporal-ui")) (.Values.networkPolicy.temporalFrom | default list) }}
{{- /* A server that is being replaced hands its shards to the new one, on ports of their own. */}}
{{- $ingress := dict
  "temporal" (list (dict "from" $clients "ports" (list (dict "port" 7233))) (dict "from" (list $pods.temporal)))
  "postgresql" (list (dict "from" (list $pods.temporal) "ports" (list (dict "port" 5432))))
}}
{{- if .Values.temporal.ui.enabled }}
{{- /* A rule with no peers would admit everyone. A port-forward needs no rule. */}}
{{- $visitors := .Values.networkPolicy.uiFrom }}
{{- $_ := set $ingress "temporal-ui" (empty $visitors | ternary list (list (dict "from" $visitors "ports" (list (dict "port" 8080))))) }}
{{- end }}
{{- range $component, $rules := $ingress }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "tenon.metadata" (dict "root" $ "component" $component "suffix" $component) | nindent 2 }}
spec:
  {{- get $pods $component | toYaml | nindent 2 }}
  policyTypes: [Ingress]
  {{- with $rules }}
  ingress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
