{{- if not .Values.credentialsSecretRef }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "tenon.metadata" (dict "root" . "component" "worker" "name" (include "tenon.credentialsSecret" .)) | nindent 2 }}
data:
  LINODE_TOKEN: {{ toString .Values.apiToken | b64enc | quote }}
  LINODE_URL: {{ .Values.apiURL | default "" | b64enc | quote }}
  LINODE_API_VERSION: {{ .Values.apiVersion | default "" | b64enc | quote }}
  {{- with .Values.region }}
  CLUSTER_REGION: {{ b64enc . | quote }}
  {{- end }}
{{- end }}
{{- with .Values.temporal.external.apiKey }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "tenon.metadata" (dict "root" $ "component" "worker" "suffix" "temporal-api-key") | nindent 2 }}
data:
  TEMPORAL_API_KEY: {{ toString . | b64enc | quote }}
{{- end }}
