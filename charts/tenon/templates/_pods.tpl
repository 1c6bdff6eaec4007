{{/* The user's node affinity, with every required term kept off the nodes that Tenon may delete. */}}
{{- define "tenon.nodeAffinity" -}}
{{- $affinity := (.Values.affinity | default dict).nodeAffinity | default dict | deepCopy -}}
{{- $unmanaged := dict "key" "karpenter.sh/nodepool" "operator" "DoesNotExist" -}}
{{- $terms := ($affinity.requiredDuringSchedulingIgnoredDuringExecution | default dict).nodeSelectorTerms | default (list dict) -}}
{{- range $terms -}}
{{- $_ := set . "matchExpressions" (append (.matchExpressions | default list) $unmanaged | uniq) -}}
{{- end -}}
{{- set $affinity "requiredDuringSchedulingIgnoredDuringExecution" (dict "nodeSelectorTerms" $terms) | toYaml -}}
{{- end -}}

{{/* What every pod's spec has, apart from its affinity. */}}
{{- define "tenon.podBasics" -}}
{{- /* Or a Service named temporal or temporal-ui would set TEMPORAL_* variables. */ -}}
enableServiceLinks: false
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector:
  {{- include "tenon.textMap" . | nindent 2 }}
{{- end }}
{{- with .Values.tolerations }}
tolerations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/* The spec of one of the bundled Temporal's pods, apart from its containers. Takes (list $ userID). */}}
{{- define "tenon.temporalPod" -}}
{{- $root := first . -}}
{{ include "tenon.podBasics" $root }}
automountServiceAccountToken: false
affinity:
  nodeAffinity:
    {{- include "tenon.nodeAffinity" $root | nindent 4 }}
securityContext:
  runAsNonRoot: true
  runAsUser: {{ last . }}
  runAsGroup: {{ last . }}
  fsGroup: {{ last . }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- end -}}

{{- define "tenon.containerBasics" -}}
imagePullPolicy: {{ .Values.imagePullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end -}}

{{/* Text as a variable's value, in which Kubernetes would expand $(NAME). */}}
{{- define "tenon.literal" -}}
{{- toString . | replace "$" "$$" -}}
{{- end -}}
