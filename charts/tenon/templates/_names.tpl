{{/* At most 40 characters, which leaves room for the suffixes and for a StatefulSet's revision hash. */}}
{{- define "tenon.fullname" -}}
{{- $name := .Values.nameOverride | default .Chart.Name -}}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) -}}
{{- .Values.fullnameOverride | default $joined | trunc 40 | trimSuffix "-" -}}
{{- end -}}

{{- define "tenon.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (include "tenon.fullname" .) -}}
{{- end -}}

{{- define "tenon.credentialsSecret" -}}
{{- .Values.credentialsSecretRef | default "karpl-credentials" -}}
{{- end -}}

{{- define "tenon.temporalAddress" -}}
{{- if .Values.temporal.enabled -}}
{{ include "tenon.fullname" . }}-temporal.{{ .Release.Namespace }}.svc:7233
{{- else -}}
{{ .Values.temporal.external.address }}
{{- end -}}
{{- end -}}

{{/* Takes (list $ component). */}}
{{- define "tenon.selector" -}}
{{- $root := first . -}}
app.kubernetes.io/name: {{ $root.Values.nameOverride | default $root.Chart.Name | quote }}
app.kubernetes.io/instance: {{ $root.Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{/* A map whose values are all text, as labels and annotations must be. `--set a.b=1` gives a number. */}}
{{- define "tenon.textMap" -}}
{{- $texts := dict -}}
{{- range $key, $value := . -}}
{{- $_ := set $texts $key (toString $value) -}}
{{- end -}}
{{- toYaml $texts -}}
{{- end -}}

{{/* The annotation that stops Argo CD from pruning or deleting an object. The user's other sync options stay. */}}
{{- define "tenon.keptByArgo" -}}
{{- $key := "argocd.argoproj.io/sync-options" -}}
{{- $options := list "Prune=false" "Delete=false" -}}
{{- range get (.Values.additionalAnnotations | default dict) $key | toString | nospace | splitList "," | compact -}}
{{- if not (regexMatch "^(Prune|Delete)=" .) -}}
{{- $options = append $options . -}}
{{- end -}}
{{- end -}}
{{- dict $key (join "," $options) | toYaml -}}
{{- end -}}

{{/*
An object's metadata. Takes a dict of root and component, and optionally suffix or name, namespace or clusterWide,
labels and annotations.
*/}}
{{- define "tenon.metadata" -}}
{{- $root := .root -}}
{{- $labels := include "tenon.selector" (list $root .component) | fromYaml -}}
{{- $_ := set $labels "app.kubernetes.io/managed-by" $root.Release.Service -}}
{{- $_ = set $labels "app.kubernetes.io/version" $root.Chart.AppVersion -}}
name: {{ .name | default (list (include "tenon.fullname" $root) .suffix | compact | join "-") | quote }}
{{- if not .clusterWide }}
namespace: {{ .namespace | default $root.Release.Namespace | quote }}
{{- end }}
labels:
  {{- include "tenon.textMap" (merge $labels (.labels | default dict) ($root.Values.additionalLabels | default dict)) | nindent 2 }}
{{- with merge dict (.annotations | default dict) ($root.Values.additionalAnnotations | default dict) }}
annotations:
  {{- include "tenon.textMap" . | nindent 2 }}
{{- end }}
{{- end -}}
