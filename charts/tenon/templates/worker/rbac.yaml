{{- $subject := dict "kind" "ServiceAccount" "name" (include "tenon.serviceAccount" .) "namespace" .Release.Namespace }}
{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "tenon.metadata" (dict "root" . "component" "worker" "name" $subject.name "annotations" .Values.serviceAccount.annotations) | nindent 2 }}
{{- end }}
{{- $metadata := include "tenon.metadata" (dict "root" . "component" "worker" "clusterWide" true) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- $metadata | nindent 2 }}
rules:
  {{- include "tenon.clusterRules" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ (fromYaml $metadata).name | quote }}}
subjects:
  {{- list $subject | toYaml | nindent 2 }}
{{- range (include "tenon.namespacedRules" . | fromYaml).roles }}
{{- $metadata := include "tenon.metadata" (dict "root" $ "component" "worker" "suffix" .suffix "namespace" .namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- $metadata | nindent 2 }}
rules:
  {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ (fromYaml $metadata).name | quote }}}
subjects:
  {{- list $subject | toYaml | nindent 2 }}
{{- end }}
