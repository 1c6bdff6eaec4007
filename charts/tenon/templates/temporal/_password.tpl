{{- define "tenon.passwordSecret" -}}
{{- .Values.temporal.postgresql.passwordSecretRef | default (printf "%s-postgresql" (include "tenon.fullname" .)) -}}
{{- end -}}

{{/*
The database's password in base64: the one in the cluster, or else a new one. It is noted in the values so that all
templates of one run agree. Empty if the user's own Secret holds it.
*/}}
{{- define "tenon.password" -}}
{{- $database := .Values.temporal.postgresql -}}
{{- if not $database.passwordSecretRef -}}
{{- if not $database.chosenPassword -}}
{{- $live := lookup "v1" "Secret" .Release.Namespace (include "tenon.passwordSecret" .) -}}
{{- $_ := set $database "chosenPassword" (dig "data" "password" "" $live | default (randAlphaNum 32 | b64enc)) -}}
{{- end -}}
{{- $database.chosenPassword -}}
{{- end -}}
{{- end -}}

{{/* On the pods of both PostgreSQL and Temporal, so that a new password restarts them together. */}}
{{- define "tenon.passwordChecksum" -}}
checksum/password: {{ include "tenon.password" . | sha256sum | quote }}
{{- end -}}

{{- define "tenon.passwordSource" -}}
{secretKeyRef: {name: {{ include "tenon.passwordSecret" . | quote }}, key: password}}
{{- end -}}
