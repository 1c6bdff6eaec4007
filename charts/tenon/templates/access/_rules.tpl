{{/*
What people need to run the commands with their own kubeconfig, as `ClusterRole` and `Role` rules. Takes "viewer" or
"operator". The kinds of every feature gate are included, since the chart cannot see a gate that comes from envFrom.
*/}}
{{- define "tenon.accessRules" -}}
ClusterRole:
  - apiGroups: [karpenter.sh]
    resources: [nodepools, nodeclaims, nodeoverlays]
    verbs: [get, list, watch]
  - apiGroups: [karpenter.k8s.linode]
    resources: [linodenodeclasses]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events, namespaces, limitranges, services, persistentvolumeclaims, persistentvolumes, podtemplates]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers]
    verbs: [list, watch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers]
    verbs: [list, watch]
  # To find the namespace that Tenon runs in.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [tenon-worker]
    verbs: [list]
  {{- if eq . "operator" }}
  # For `tenon replace` and `tenon migrate`.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  # To pause one node.
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [patch]
  # To record who paused.
  - apiGroups: [authentication.k8s.io]
    resources: [selfsubjectreviews]
    verbs: [create]
  {{- end }}
Role:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [tenon-state, tenon-worker]
    verbs: [get, list, watch]
  # To see whether a worker leads.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [tenon-leader]
    verbs: [get]
  {{- if eq . "operator" }}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [tenon-state]
    verbs: [patch]
  # A pause can be the first thing to be stored, and Kubernetes cannot limit a create to a name.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  {{- end }}
{{- end -}}
