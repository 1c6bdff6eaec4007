# A class that tags its machines and keeps room free on each, and a pool that uses it.
apiVersion: karpenter.k8s.linode/v1alpha1
kind: LinodeNodeClass
metadata:
  name: reserved
spec:
  tags: [karpenter-node, "env:production"]
  kubelet:
    systemReserved: {cpu: 500m, memory: 256Mi}
    evictionHard: {memory.available: 200Mi, nodefs.available: 10%}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: reserved
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.linode, kind: LinodeNodeClass, name: reserved}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: karpenter.k8s.linode/instance-class, operator: In, values: [standard]}
  disruption:
    consolidateAfter: 10m
