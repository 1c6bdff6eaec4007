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
  annotations:
    # Linode bills whole hours, so an empty node stays usable until its hour is nearly over. See docs/guides/spend-less.md.
    tenon/billing: hourly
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
  # The pool's nodes never have more vCPUs than this in all.
  limits:
    cpu: 100
  disruption:
    consolidationPolicy: WhenEmptyOrUnderutilized
    consolidateAfter: 10s
