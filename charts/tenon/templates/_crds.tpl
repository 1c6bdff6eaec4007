{{/*
Who holds a CRD now: "us" if this release does or it does not exist, "nobody" if it was applied without Helm, or else
another release as namespace/name. Takes (list $ crdName). Without a cluster to look at, it is always "us".
*/}}
{{- define "tenon.crdHolder" -}}
{{- $root := first . -}}
{{- $live := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" (last .) -}}
{{- $name := dig "metadata" "annotations" "meta.helm.sh/release-name" "" $live -}}
{{- $namespace := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $live -}}
{{- if or (not $live) (and (eq $name $root.Release.Name) (eq $namespace $root.Release.Namespace)) -}}
us
{{- else if not $name -}}
nobody
{{- else -}}
{{ $namespace }}/{{ $name }}
{{- end -}}
{{- end -}}
