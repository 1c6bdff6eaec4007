{{- /*
What the schema cannot say: missing values, which `helm lint` must pass without, and contradictions.
All problems are reported at once. This file renders nothing.
*/ -}}
{{- $values := .Values -}}
{{- $external := $values.temporal.external -}}
{{- $settings := include "tenon.settings" . | fromYaml -}}
{{- $problems := list -}}

{{- range $name, $value := dict "apiToken" $values.apiToken "settings.clusterName" $values.settings.clusterName "temporal.namespace" $values.temporal.namespace "temporal.external.apiKey" $external.apiKey "controller.image.tag" $values.controller.image.tag -}}
{{- /* From --set a number arrives as typed. From a file, 0123 and 1.10 have already become 83 and 1.1. */ -}}
{{- if kindIs "float64" $value -}}
{{- $problems = append $problems (printf "%s was read as a number: put it in quotes, or use --set-string" $name) -}}
{{- end -}}
{{- end -}}

{{- if not $settings.CLUSTER_NAME -}}
{{- $problems = append $problems "settings.clusterName is required: set it to the label of your LKE cluster" -}}
{{- else if gt (len $settings.CLUSTER_NAME) 22 -}}
{{- $problems = append $problems "settings.clusterName goes into a Linode tag, which leaves it 22 characters: rename the cluster" -}}
{{- end -}}

{{- if and $values.apiToken $values.credentialsSecretRef -}}
{{- $problems = append $problems "apiToken and credentialsSecretRef are both set: keep one" -}}
{{- else if not (or $values.apiToken $values.credentialsSecretRef) -}}
{{- $problems = append $problems "apiToken or credentialsSecretRef is required: give a Linode token, or name a Secret that holds LINODE_TOKEN" -}}
{{- end -}}

{{- if and (eq (toString $settings.KARPENTER_MODE) "instance") (not $values.region) -}}
{{- $problems = append $problems "region is required when settings.mode is instance" -}}
{{- end -}}

{{- range $values.controller.env -}}
{{- if and .value (has .name (list "LINODE_TOKEN" "TEMPORAL_API_KEY")) -}}
{{- $problems = append $problems (printf "controller.env would show %s to all who can read pods: use apiToken, temporal.external.apiKey or a Secret" .name) -}}
{{- end -}}
{{- if eq .name "SYSTEM_NAMESPACE" -}}
{{- $problems = append $problems "controller.env sets SYSTEM_NAMESPACE, which is always the release's: use --namespace" -}}
{{- end -}}
{{- end -}}

{{- if contains "karpenter-provider-linode" $values.controller.image.repository -}}
{{- $problems = append $problems "controller.image.repository names the Go provider's image: name the Tenon image that you built" -}}
{{- end -}}

{{- if eq (int $values.controller.metrics.port) (int $values.controller.healthProbe.port) -}}
{{- $problems = append $problems "controller.metrics.port and controller.healthProbe.port are the same: change one" -}}
{{- end -}}

{{- if not (or $values.serviceAccount.create $values.serviceAccount.name) -}}
{{- $problems = append $problems "serviceAccount.name is required when serviceAccount.create is false" -}}
{{- end -}}

{{- if hasKey ($values.nodeSelector | default dict) "karpenter.sh/nodepool" -}}
{{- $problems = append $problems "nodeSelector names karpenter.sh/nodepool, but Tenon cannot run on the nodes that it manages: select a fixed LKE pool" -}}
{{- end -}}
{{- range (include "tenon.nodeAffinity" . | fromYaml).requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms -}}
{{- range .matchExpressions -}}
{{- if and (eq .key "karpenter.sh/nodepool") (has .operator (list "In" "Exists")) -}}
{{- $problems = append $problems "affinity requires karpenter.sh/nodepool, but Tenon cannot run on the nodes that it manages: select a fixed LKE pool" -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{- $secure := dict "apiKey" $external.apiKey "apiKeySecretRef" $external.apiKeySecretRef "tls.caSecretRef" $external.tls.caSecretRef "tls.clientCertSecretRef" $external.tls.clientCertSecretRef "tls.serverName" $external.tls.serverName -}}
{{- if $values.temporal.enabled -}}
{{- range $name, $value := merge (dict "address" $external.address "tls.enabled" $external.tls.enabled) $secure -}}
{{- if $value -}}
{{- $problems = append $problems (printf "temporal.external.%s is set, but the bundled Temporal is on: set temporal.enabled=false" $name) -}}
{{- end -}}
{{- end -}}
{{- if and $values.hostNetwork $values.networkPolicy.enabled (not $values.networkPolicy.temporalFrom) -}}
{{- $problems = append $problems "with hostNetwork the NetworkPolicy would shut the workers out of Temporal: list the nodes' addresses in networkPolicy.temporalFrom" -}}
{{- end -}}
{{- else -}}
{{- if not (or $external.address (include "tenon.observes" .)) -}}
{{- $problems = append $problems "temporal.external.address is required when temporal.enabled is false" -}}
{{- end -}}
{{- if and $external.apiKey $external.apiKeySecretRef -}}
{{- $problems = append $problems "temporal.external.apiKey and temporal.external.apiKeySecretRef are both set: keep one" -}}
{{- end -}}
{{- range $name, $value := $secure -}}
{{- if and $value (eq (toString $external.tls.enabled) "false") -}}
{{- $problems = append $problems (printf "temporal.external.%s needs TLS, but temporal.external.tls.enabled is false" $name) -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{- if and (or $values.tracing.protocol $values.tracing.headersSecretRef) (not $values.tracing.endpoint) -}}
{{- $problems = append $problems "tracing.endpoint is required with tracing.protocol or tracing.headersSecretRef" -}}
{{- end -}}

{{- with $problems -}}
{{- fail (join "; " .) -}}
{{- end -}}
