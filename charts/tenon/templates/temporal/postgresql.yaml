{{- if .Values.temporal.enabled }}
{{- $database := .Values.temporal.postgresql }}
{{- $about := dict "root" . "component" "postgresql" "suffix" "postgresql" }}
{{- /*
Argo CD can take the volume's claim for its own by its labels, but not while the StatefulSet exists. So it is that
which is kept, with its password. Annotating the claim's template would fail every upgrade, as it is immutable.
*/}}
{{- $kept := dict "root" . "component" "postgresql" "suffix" "postgresql" "annotations" (include "tenon.keptByArgo" . | fromYaml) }}
{{- $selector := include "tenon.selector" (list . "postgresql") }}
{{- if not $database.passwordSecretRef }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "tenon.metadata" $kept | nindent 2 }}
data:
  password: {{ include "tenon.password" . | quote }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "tenon.metadata" $about | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- $selector | nindent 4 }}
  ports:
    - {name: postgresql, port: 5432}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "tenon.metadata" $kept | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ include "tenon.fullname" . }}-postgresql
  {{- /* With the default policy, a pod that never became ready would not be replaced by a corrected one. */}}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $selector | nindent 8 }}
      annotations:
        {{- include "tenon.passwordChecksum" . | nindent 8 }}
    spec:
      {{- include "tenon.temporalPod" (list . 999) | nindent 6 }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      terminationGracePeriodSeconds: 60
      containers:
        - name: postgresql
          image: {{ printf "%s:%s" $database.image.repository $database.image.tag | quote }}
          {{- include "tenon.containerBasics" . | nindent 10 }}
          command:
            - sh
            - -c
            - |
              {{- .Files.Get "files/scripts/postgresql.sh" | trim | nindent 14 }}
            - postgresql
          args: [--listen_addresses=*, --shared_buffers=128MB, --max_wal_size=512MB]
          env:
            - {name: PGDATA, value: /var/lib/postgresql/data/pgdata}
            - {name: PGHOST, value: /tmp}
            - {name: PGPORT, value: "5432"}
            - {name: PGUSER, value: temporal}
            - {name: POSTGRES_PASSWORD, valueFrom: {{ include "tenon.passwordSource" . }}}
          ports:
            - {name: postgresql, containerPort: 5432}
          {{- /* No liveness probe: it would interrupt a long recovery. */}}
          readinessProbe:
            exec:
              command: [pg_isready, --quiet]
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- $database.resources | default dict | toYaml | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $database.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ $database.storage.size | quote }}}
{{- end }}
