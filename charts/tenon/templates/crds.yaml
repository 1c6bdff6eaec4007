{{- /* Templates, because Helm never upgrades a crds/ folder. */ -}}
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "files/crds/**.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $holder := include "tenon.crdHolder" (list $ $crd.metadata.name) }}
{{- if eq $holder "us" }}
{{- $annotations := merge (dict "helm.sh/resource-policy" "keep") (include "tenon.keptByArgo" $ | fromYaml) ($crd.metadata.annotations | default dict) }}
---
apiVersion: {{ $crd.apiVersion }}
kind: {{ $crd.kind }}
metadata:
  {{- include "tenon.metadata" (dict "root" $ "component" "crds" "name" $crd.metadata.name "clusterWide" true "labels" $crd.metadata.labels "annotations" $annotations) | nindent 2 }}
spec:
  {{- toYaml $crd.spec | nindent 2 }}
{{- else if and (ne $holder "nobody") (not (contains "/optional/" $path)) }}
{{- /* Other autoscalers ship the optional ones too, and theirs will do. `kubectl -f files/crds` passes over them. */}}
{{- /* Even with --take-ownership: the other release would still list the CRD as its own to delete. */}}
{{- fail (printf "the CRD %s belongs to the Helm release %s, and uninstalling that could delete every NodeClaim and its node: follow docs/getting-started/switch-from-the-go-provider.md, or set crds.install=false" $crd.metadata.name $holder) }}
{{- end }}
{{- end }}
{{- end }}
