{{/* What the worker, and the commands that are run in its pod, may do anywhere in the cluster. */}}
{{- define "tenon.clusterRules" -}}
{{- $settings := include "tenon.settings" . | fromYaml -}}
{{- $gates := dict -}}
{{- range splitList "," ($settings.FEATURE_GATES | default "") -}}
{{- $_ := set $gates (splitList "=" . | first | trim) (include "tenon.isTrue" (splitList "=" . | last)) -}}
{{- end -}}
{{- $overlays := or $gates.NodeOverlay $gates.NodeOverlays -}}
- apiGroups: [karpenter.sh]
  resources: [nodepools, nodeclaims]
  verbs: [get, list, watch]
- apiGroups: [karpenter.k8s.linode]
  resources: [linodenodeclasses]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [nodes, pods]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [namespaces, limitranges, services, persistentvolumeclaims, persistentvolumes]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [daemonsets, deployments]
  verbs: [list, watch]
# To undo a move by surge.
- apiGroups: [apps]
  resources: [replicasets]
  verbs: [get]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch]
- apiGroups: [node.k8s.io]
  resources: [runtimeclasses]
  verbs: [list, watch]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses, csinodes, volumeattachments]
  verbs: [list, watch]
# To see whether another Karpenter is running.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ $settings.LEADER_ELECTION_NAME | default "karpenter-leader-election" | quote }}]
  verbs: [list, watch]
# For `tenon why`.
- apiGroups: [""]
  resources: [events]
  verbs: [list]
# For `tenon doctor`.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames:
    - nodepools.karpenter.sh
    - nodeclaims.karpenter.sh
    - nodeoverlays.karpenter.sh
    - linodenodeclasses.karpenter.k8s.linode
    - capacitybuffers.autoscaling.x-k8s.io
  verbs: [get]
{{- if $overlays }}
- apiGroups: [karpenter.sh]
  resources: [nodeoverlays]
  verbs: [list, watch]
{{- end }}
{{- if $gates.CapacityBuffer }}
- apiGroups: [autoscaling.x-k8s.io]
  resources: [capacitybuffers]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [podtemplates]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [deployments, statefulsets, replicasets]
  verbs: [list, watch]
{{- if not (include "tenon.observes" .) }}
- apiGroups: [autoscaling.x-k8s.io]
  resources: [capacitybuffers/status]
  verbs: [patch]
{{- end }}
{{- end }}
{{- if $gates.PredictionEnabled }}
- apiGroups: [autoscaling.k8s.io]
  resources: [verticalpodautoscalers]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [replicasets]
  verbs: [list, watch]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list, watch]
{{- end }}
{{- if not (include "tenon.isTrue" ($settings.IGNORE_DRA_REQUESTS | default "true")) }}
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices]
  verbs: [list, watch]
{{- end }}
{{- if not (include "tenon.observes" .) }}
- apiGroups: [karpenter.sh]
  resources: [nodeclaims]
  verbs: [create, patch, delete]
- apiGroups: [karpenter.sh]
  resources: [nodeclaims/status, nodepools, nodepools/status{{ if $overlays }}, nodeoverlays/status{{ end }}]
  verbs: [patch]
- apiGroups: [karpenter.k8s.linode]
  resources: [linodenodeclasses, linodenodeclasses/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [nodes]
  verbs: [patch, delete]
# Only once a node's terminationGracePeriod runs out.
- apiGroups: [""]
  resources: [pods]
  verbs: [delete]
# Only for `tenon/move: surge`, to hand a pod from its ReplicaSet to its Deployment and back.
- apiGroups: [""]
  resources: [pods]
  verbs: [patch]
# To nominate a pod for the node that was bought for it.
- apiGroups: [""]
  resources: [pods/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [pods/eviction, events]
  verbs: [create]
{{- end }}
{{- with .Values.additionalClusterRoleRules }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{/* What it may do in single namespaces: a list of `roles`, each with a suffix for its name. */}}
{{- define "tenon.namespacedRules" -}}
{{- $writes := not (include "tenon.observes" .) -}}
roles:
  - suffix: ""
    namespace: {{ .Release.Namespace | quote }}
    rules:
      - apiGroups: [""]
        resources: [configmaps]
        resourceNames: [tenon-state]
        verbs: [list, watch]
      - apiGroups: [""]
        resources: [configmaps]
        resourceNames: [tenon-state, tenon-worker]
        verbs: [get{{ if $writes }}, patch{{ end }}]
      {{- if $writes }}
      # Kubernetes cannot limit a create to a name.
      - apiGroups: [""]
        resources: [configmaps]
        verbs: [create]
      - apiGroups: [coordination.k8s.io]
        resources: [leases]
        verbs: [create]
      # To elect the replica that acts.
      - apiGroups: [coordination.k8s.io]
        resources: [leases]
        resourceNames: [tenon-leader]
        verbs: [get, patch]
      {{- end }}
  {{- if eq (toString (include "tenon.settings" . | fromYaml).KARPENTER_MODE) "instance" }}
  - suffix: cluster-info
    namespace: kube-public
    rules:
      - apiGroups: [""]
        resources: [configmaps]
        resourceNames: [cluster-info]
        verbs: [get]
  {{- if $writes }}
  - suffix: bootstrap-tokens
    namespace: kube-system
    rules:
      - apiGroups: [""]
        resources: [secrets]
        verbs: [create, delete]
  {{- end }}
  {{- end }}
{{- end -}}
