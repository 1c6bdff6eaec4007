{{- if .Values.temporal.enabled }}
{{- $server := .Values.temporal.server }}
{{- $about := dict "root" . "component" "temporal" "suffix" "temporal" }}
{{- $selector := include "tenon.selector" (list . "temporal") }}
{{- $tools := printf "%s:%s" $server.toolsRepository $server.image.tag }}
{{- $database := printf "%s-postgresql.%s.svc" (include "tenon.fullname" .) .Release.Namespace }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tenon.metadata" $about | nindent 2 }}
data:
  dynamic.yaml: |
    {{- $server.dynamicConfig | default dict | toYaml | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "tenon.metadata" $about | nindent 2 }}
spec:
  selector:
    {{- $selector | nindent 4 }}
  ports:
    - {name: grpc, port: 7233, appProtocol: tcp}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tenon.metadata" $about | nindent 2 }}
spec:
  replicas: 1
  {{- /* So that the schema is migrated while no server uses it. */}}
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $selector | nindent 8 }}
      annotations:
        {{- include "tenon.passwordChecksum" . | nindent 8 }}
        kubectl.kubernetes.io/default-container: server
    spec:
      {{- include "tenon.temporalPod" (list . 1000) | nindent 6 }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      {{- /* Containers rather than Jobs, so that restarting this pod also sets up an emptied database. */}}
      initContainers:
        - name: schema
          image: {{ quote $tools }}
          {{- include "tenon.containerBasics" . | nindent 10 }}
          command:
            - sh
            - -c
            - |
              {{- .Files.Get "files/scripts/schema.sh" | trim | nindent 14 }}
          env:
            - {name: SQL_PLUGIN, value: postgres12}
            - {name: SQL_HOST, value: {{ quote $database }}}
            - {name: SQL_PORT, value: "5432"}
            - {name: SQL_USER, value: temporal}
            - {name: SQL_PASSWORD, valueFrom: {{ include "tenon.passwordSource" . }}}
          resources:
            {{- $server.resources | default dict | toYaml | nindent 12 }}
      containers:
        - name: server
          image: {{ printf "%s:%s" $server.image.repository $server.image.tag | quote }}
          {{- include "tenon.containerBasics" . | nindent 10 }}
          env:
            - {name: DB, value: postgres12}
            - {name: POSTGRES_SEEDS, value: {{ quote $database }}}
            - {name: DB_PORT, value: "5432"}
            - {name: POSTGRES_USER, value: temporal}
            - {name: POSTGRES_PWD, valueFrom: {{ include "tenon.passwordSource" . }}}
            - {name: DBNAME, value: temporal}
            - {name: VISIBILITY_DBNAME, value: temporal_visibility}
            {{- /* Each of the server's four services has its own pools, and PostgreSQL allows 100 connections. */}}
            - {name: SQL_MAX_CONNS, value: "10"}
            - {name: SQL_MAX_IDLE_CONNS, value: "10"}
            - {name: SQL_VIS_MAX_CONNS, value: "4"}
            - {name: SQL_VIS_MAX_IDLE_CONNS, value: "4"}
            {{- /* Fixed for good by the first start. */}}
            - {name: NUM_HISTORY_SHARDS, value: "4"}
            - {name: BIND_ON_IP, value: 0.0.0.0}
            - {name: TEMPORAL_BROADCAST_ADDRESS, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: DYNAMIC_CONFIG_FILE_PATH, value: /etc/temporal/dynamic/dynamic.yaml}
            - {name: TEMPORAL_ALLOW_NO_AUTH, value: "true"}
          ports:
            - {name: grpc, containerPort: 7233}
          startupProbe:
            tcpSocket: {port: grpc}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            tcpSocket: {port: grpc}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            tcpSocket: {port: grpc}
            timeoutSeconds: 5
          resources:
            {{- $server.resources | default dict | toYaml | nindent 12 }}
          volumeMounts:
            - {name: dynamic-config, mountPath: /etc/temporal/dynamic, readOnly: true}
            - {name: tmp, mountPath: /tmp}
        - name: namespace
          image: {{ quote $tools }}
          {{- include "tenon.containerBasics" . | nindent 10 }}
          command:
            - sh
            - -c
            - |
              {{- .Files.Get "files/scripts/namespace.sh" | trim | nindent 14 }}
          env:
            - {name: TEMPORAL_ADDRESS, value: "127.0.0.1:7233"}
            - {name: TEMPORAL_NAMESPACE, value: {{ include "tenon.literal" .Values.temporal.namespace | quote }}}
            - {name: RETENTION, value: {{ printf "%dh" (mul .Values.temporal.retentionDays 24) }}}
            - {name: HOME, value: /tmp}
          readinessProbe:
            exec:
              command: [test, -e, /tmp/namespace-ready]
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 16Mi}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: dynamic-config
          configMap: {name: {{ include "tenon.fullname" . }}-temporal}
        - {name: tmp, emptyDir: {}}
{{- end }}
