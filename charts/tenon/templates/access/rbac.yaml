{{- $access := .Values.access | default dict }}
{{- range $role, $subjects := dict "viewer" $access.viewers "operator" $access.operators }}
{{- range $kind, $rules := include "tenon.accessRules" $role | fromYaml }}
{{- $metadata := include "tenon.metadata" (dict "root" $ "component" $role "suffix" $role "clusterWide" (eq $kind "ClusterRole")) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- $metadata | nindent 2 }}
rules:
  {{- toYaml $rules | nindent 2 }}
{{- with $subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ (fromYaml $metadata).name | quote }}}
subjects:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
