# The least that Tenon needs: a class for the Linode side, and a pool that says what may be bought.
apiVersion: karpenter.k8s.linode/v1alpha1
kind: LinodeNodeClass
metadata:
  name: default
spec: {}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: default
spec:
  template:
    spec:
      nodeClassRef:
        group: karpenter.k8s.linode
        kind: LinodeNodeClass
        name: default
      requirements:
        - key: karpenter.k8s.linode/instance-class
          operator: In
          values: [standard, dedicated]
        - key: karpenter.k8s.linode/instance-cpu
          operator: Lte
          values: ["32"]
  # A cap on the bill: the pool's nodes never have more vCPUs than this in all.
  limits:
    cpu: 100
  disruption:
    consolidationPolicy: WhenEmptyOrUnderutilized
    consolidateAfter: 10s
