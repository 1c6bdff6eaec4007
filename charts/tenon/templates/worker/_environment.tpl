{{/* The plain variables that the values ask for, by name. Empty ones are left out. */}}
{{- define "tenon.chartSettings" -}}
{{- $settings := .Values.settings -}}
{{- $external := .Values.temporal.external -}}
{{- $gates := list -}}
{{- range $gate, $on := $settings.featureGates -}}
{{- $gates = append $gates (printf "%s=%t" (title $gate) $on) -}}
{{- end -}}
{{- $waits := list -}}
{{- range $name, $wait := $settings.timing -}}
{{- $waits = append $waits (printf "%s=%s" $name $wait) -}}
{{- end -}}
{{- $tls := or $external.tls.enabled $external.apiKey $external.apiKeySecretRef $external.tls.caSecretRef $external.tls.clientCertSecretRef $external.tls.serverName -}}
{{- $all := dict
  "CLUSTER_NAME" $settings.clusterName
  "CLUSTER_REGION" .Values.region
  "CLUSTER_ENDPOINT" $settings.clusterEndpoint
  "CLUSTER_CA_BUNDLE" $settings.clusterCABundle
  "KARPENTER_MODE" $settings.mode
  "OBSERVE_ONLY" $settings.observeOnly
  "BATCH_IDLE_DURATION" $settings.batchIdleDuration
  "BATCH_MAX_DURATION" $settings.batchMaxDuration
  "VM_MEMORY_OVERHEAD_PERCENT" $settings.vmMemoryOverheadPercent
  "MAX_NODES" $settings.maxNodes
  "MAX_HOURLY_PRICE" $settings.maxHourlyPrice
  "CONSOLIDATION_PAYBACK" $settings.consolidationPayback
  "PREFERENCE_POLICY" $settings.preferencePolicy
  "MIN_VALUES_POLICY" $settings.minValuesPolicy
  "IGNORE_DRA_REQUESTS" $settings.ignoreDRARequests
  "NOMINATE_PODS" $settings.nominatePods
  "DISABLE_DRY_RUN" $settings.disableDryRun
  "DISABLE_CLUSTER_STATE_OBSERVABILITY" $settings.disableClusterStateObservability
  "LINODE_CLIENT_TIMEOUT" $settings.linodeClientTimeout
  "FEATURE_GATES" (join "," $gates)
  "TENON_TIMING" (join "," $waits)
  "SYSTEM_NAMESPACE" .Release.Namespace
  "LOG_LEVEL" .Values.logLevel
  "LOG_OUTPUT_PATHS" (join "," .Values.logOutputPaths)
  "METRICS_PORT" .Values.controller.metrics.port
  "HEALTH_PROBE_PORT" .Values.controller.healthProbe.port
  "TEMPORAL_ADDRESS" (include "tenon.temporalAddress" .)
  "TEMPORAL_NAMESPACE" .Values.temporal.namespace
  "TEMPORAL_TASK_QUEUE" .Values.temporal.taskQueue
  "TEMPORAL_TLS" (empty $tls | ternary "" "true")
  "TEMPORAL_TLS_SERVER_NAME" $external.tls.serverName
  "OTEL_EXPORTER_OTLP_ENDPOINT" .Values.tracing.endpoint
  "OTEL_EXPORTER_OTLP_PROTOCOL" .Values.tracing.protocol
-}}
{{- $given := dict -}}
{{- range $name, $value := $all -}}
{{- if and (not (kindIs "invalid" $value)) (toString $value) -}}
{{- $_ := set $given $name (toString $value) -}}
{{- end -}}
{{- end -}}
{{- toYaml $given -}}
{{- end -}}

{{/* The same after controller.env has had its say. The checks and the permissions follow these. */}}
{{- define "tenon.settings" -}}
{{- $settings := include "tenon.chartSettings" . | fromYaml -}}
{{- range .Values.controller.env -}}
{{- if hasKey . "value" -}}
{{- $_ := set $settings .name (toString .value) -}}
{{- end -}}
{{- end -}}
{{- toYaml $settings -}}
{{- end -}}

{{/* Not empty if the worker would read the text as true. */}}
{{- define "tenon.isTrue" -}}
{{- if has (toString . | trim | lower) (list "true" "t" "yes" "y" "on" "1") }}true{{ end -}}
{{- end -}}

{{- define "tenon.observes" -}}
{{- include "tenon.isTrue" (include "tenon.settings" . | fromYaml).OBSERVE_ONLY -}}
{{- end -}}

{{/* The container's env. No name appears twice, which server-side apply would refuse. */}}
{{- define "tenon.env" -}}
{{- $external := .Values.temporal.external -}}
{{- $entries := dict -}}
{{- range $name, $value := include "tenon.chartSettings" . | fromYaml -}}
{{- $_ := set $entries $name (dict "name" $name "value" (include "tenon.literal" $value)) -}}
{{- end -}}
{{- $apiKeySecret := empty $external.apiKey | ternary $external.apiKeySecretRef (printf "%s-temporal-api-key" (include "tenon.fullname" .)) -}}
{{- range $name, $source := dict
  "TEMPORAL_API_KEY" (dict "name" $apiKeySecret "key" "TEMPORAL_API_KEY")
  "TEMPORAL_TLS_SERVER_CA_CERT_DATA" (dict "name" $external.tls.caSecretRef "key" "ca.crt")
  "TEMPORAL_TLS_CLIENT_CERT_DATA" (dict "name" $external.tls.clientCertSecretRef "key" "tls.crt")
  "TEMPORAL_TLS_CLIENT_KEY_DATA" (dict "name" $external.tls.clientCertSecretRef "key" "tls.key")
  "OTEL_EXPORTER_OTLP_HEADERS" (dict "name" .Values.tracing.headersSecretRef "key" "OTEL_EXPORTER_OTLP_HEADERS")
-}}
{{- if $source.name -}}
{{- $_ := set $entries $name (dict "name" $name "valueFrom" (dict "secretKeyRef" $source)) -}}
{{- end -}}
{{- end -}}
{{- $own := list -}}
{{- range .Values.controller.env -}}
{{- $_ := unset $entries .name -}}
{{- $own = append $own (hasKey . "value" | ternary (dict "name" .name "value" (toString .value)) .) -}}
{{- end -}}
{{- $env := list -}}
{{- range $_, $entry := $entries -}}
{{- $env = append $env $entry -}}
{{- end -}}
{{- concat $env $own | toYaml -}}
{{- end -}}
