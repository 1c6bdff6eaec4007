# Needs FEATURE_GATES=NodeOverlay=true. See docs/guides/spend-less.md.
# A fee for every node, such as a monitoring agent's licence, makes fewer and larger nodes the cheaper choice.
apiVersion: karpenter.sh/v1alpha1
kind: NodeOverlay
metadata:
  name: per-node-fee
spec:
  priceAdjustment: "+0.02"
---
# Something on the node, such as a device plugin, must really advertise the resource.
apiVersion: karpenter.sh/v1alpha1
kind: NodeOverlay
metadata:
  name: fuse
spec:
  requirements:
    - {key: karpenter.k8s.linode/instance-class, operator: In, values: [dedicated]}
  capacity:
    smarter-devices/fuse: 20
