{{- if and .Values.temporal.enabled .Values.temporal.ui.enabled }}
{{- $ui := .Values.temporal.ui }}
{{- $about := dict "root" . "component" "temporal-ui" "suffix" "temporal-ui" }}
{{- $selector := include "tenon.selector" (list . "temporal-ui") }}
apiVersion: v1
kind: Service
metadata:
  {{- include "tenon.metadata" $about | nindent 2 }}
spec:
  selector:
    {{- $selector | nindent 4 }}
  ports:
    - {name: http, port: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tenon.metadata" $about | nindent 2 }}
spec:
  replicas: 1
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $selector | nindent 8 }}
    spec:
      {{- include "tenon.temporalPod" (list . 1000) | nindent 6 }}
      containers:
        - name: ui
          image: {{ printf "%s:%s" $ui.image.repository $ui.image.tag | quote }}
          {{- include "tenon.containerBasics" . | nindent 10 }}
          env:
            - {name: TEMPORAL_ADDRESS, value: {{ include "tenon.temporalAddress" . | quote }}}
            - {name: TEMPORAL_DEFAULT_NAMESPACE, value: {{ include "tenon.literal" .Values.temporal.namespace | quote }}}
            - {name: TEMPORAL_UI_PORT, value: "8080"}
            - {name: TEMPORAL_DISABLE_WRITE_ACTIONS, value: {{ $ui.readOnly | quote }}}
            - {name: TEMPORAL_NOTIFY_ON_NEW_VERSION, value: "false"}
            {{- /* A port-forward is plain HTTP, over which some browsers drop a secure cookie. */}}
            - {name: TEMPORAL_CSRF_COOKIE_INSECURE, value: "true"}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            tcpSocket: {port: http}
            initialDelaySeconds: 10
            failureThreshold: 6
          readinessProbe:
            tcpSocket: {port: http}
          resources:
            {{- $ui.resources | default dict | toYaml | nindent 12 }}
{{- end }}
