# For KARPENTER_MODE=instance: plain Linodes that join by themselves. Put in your own firewall and Linode user.
apiVersion: karpenter.k8s.linode/v1alpha1
kind: LinodeNodeClass
metadata:
  name: custom-instance
spec:
  tags: [custom-workload]
  firewallID: 12345
  image: linode/ubuntu22.04
  authorizedUsers: [my-user]
  backupsEnabled: true
  swapSize: 512
  diskEncryption: enabled
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: instances
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.linode, kind: LinodeNodeClass, name: custom-instance}
      requirements:
        - {key: karpenter.k8s.linode/instance-class, operator: In, values: [standard, dedicated]}
  limits:
    cpu: 100
  disruption:
    consolidationPolicy: WhenEmptyOrUnderutilized
    consolidateAfter: 10s
