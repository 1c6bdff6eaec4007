{{- $controller := .Values.controller }}
{{- $selector := include "tenon.selector" (list . "worker") }}
{{- $secrets := list .Values.apiToken .Values.apiURL .Values.apiVersion .Values.temporal.external.apiKey }}
{{- $image := printf "%s:%v" $controller.image.repository ($controller.image.tag | default .Chart.AppVersion) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tenon.metadata" (dict "root" . "component" "worker") | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  revisionHistoryLimit: {{ .Values.revisionHistoryLimit }}
  {{- with .Values.strategy }}
  strategy:
    {{- eq (toString .type) "Recreate" | ternary (pick . "type") . | toYaml | nindent 4 }}
  {{- end }}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "tenon.textMap" (merge (fromYaml $selector) (.Values.podLabels | default dict)) | nindent 8 }}
      annotations:
        {{- /* A new token restarts the workers, which read it only once. */}}
        {{- $annotations := dict "checksum/secrets" (toJson $secrets | sha256sum) "kubectl.kubernetes.io/default-container" "controller" }}
        {{- include "tenon.textMap" (merge $annotations (.Values.podAnnotations | default dict)) | nindent 8 }}
    spec:
      {{- include "tenon.podBasics" . | nindent 6 }}
      {{- include "tenon.workerPlacement" . | nindent 6 }}
      serviceAccountName: {{ include "tenon.serviceAccount" . | quote }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds | default 30 }}
      securityContext:
        {{- $unprivileged := dict "runAsNonRoot" true "runAsUser" 65532 "runAsGroup" 65532 "seccompProfile" (dict "type" "RuntimeDefault") }}
        {{- mergeOverwrite $unprivileged (.Values.podSecurityContext | default dict) | toYaml | nindent 8 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      dnsPolicy: {{ .Values.dnsPolicy | default (.Values.hostNetwork | ternary "ClusterFirstWithHostNet" "ClusterFirst") }}
      {{- with .Values.dnsConfig }}
      dnsConfig:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: controller
          image: {{ list $image $controller.image.digest | compact | join "@" | quote }}
          {{- include "tenon.containerBasics" . | nindent 10 }}
          command: [tenon, worker]
          env:
            {{- include "tenon.env" . | nindent 12 }}
          envFrom:
            {{- $credentials := dict "secretRef" (dict "name" (include "tenon.credentialsSecret" .)) }}
            {{- prepend ($controller.envFrom | default list) $credentials | uniq | toYaml | nindent 12 }}
          ports:
            - {name: http-metrics, containerPort: {{ $controller.metrics.port }}}
            - {name: http, containerPort: {{ $controller.healthProbe.port }}}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 10
          resources:
            {{- $controller.resources | default dict | toYaml | nindent 12 }}
          volumeMounts:
            {{- prepend ($controller.extraVolumeMounts | default list) (dict "name" "tenon-tmp" "mountPath" "/tmp") | toYaml | nindent 12 }}
        {{- range $controller.sidecarContainer }}
        {{- $mounts := concat (.volumeMounts | default list) ($controller.extraVolumeMounts | default list) ($controller.sidecarVolumeMounts | default list) }}
        {{- merge (dict "volumeMounts" $mounts) . | list | toYaml | nindent 8 }}
        {{- end }}
      volumes:
        {{- prepend (.Values.extraVolumes | default list) (dict "name" "tenon-tmp" "emptyDir" dict) | toYaml | nindent 8 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "tenon.metadata" (dict "root" . "component" "worker") | nindent 2 }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  {{- /* No worker is ready while Temporal is down, and that must not block a drain. */}}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
