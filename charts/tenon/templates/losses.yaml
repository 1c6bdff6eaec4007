{{- /*
An upgrade deletes what the release had and no longer renders, unless the live object is marked to be kept. That would
take what these values say is now the user's, also from a release of the Go provider. This file renders nothing.
*/ -}}
{{- if .Release.IsUpgrade -}}
{{- $givenUp := dict -}}
{{- if eq .Values.credentialsSecretRef "karpl-credentials" -}}
{{- $_ := set $givenUp (printf "-n %s secret/karpl-credentials" .Release.Namespace) (lookup "v1" "Secret" .Release.Namespace "karpl-credentials") -}}
{{- end -}}
{{- if not .Values.crds.install -}}
{{- range $path, $_ := .Files.Glob "files/crds/**.yaml" -}}
{{- $name := ($.Files.Get $path | fromYaml).metadata.name -}}
{{- $_ := set $givenUp (printf "crd/%s" $name) (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $name) -}}
{{- end -}}
{{- end -}}

{{- $atRisk := list -}}
{{- range $target, $live := $givenUp -}}
{{- $marks := dig "metadata" "annotations" dict $live -}}
{{- $ours := and (eq (get $marks "meta.helm.sh/release-name") $.Release.Name) (eq (get $marks "meta.helm.sh/release-namespace") $.Release.Namespace) -}}
{{- if and $ours (ne (get $marks "helm.sh/resource-policy") "keep") -}}
{{- $atRisk = append $atRisk $target -}}
{{- end -}}
{{- end -}}
{{- with $atRisk -}}
{{- fail (printf "with this credentialsSecretRef or crds.install, the upgrade would delete what the release made. To keep it, first run: kubectl annotate %s helm.sh/resource-policy=keep" (join " " .)) -}}
{{- end -}}
{{- end -}}
