# Needs FEATURE_GATES=MachineTaintPropagation=true. Edits to these taints reach running nodes, and roll none.
apiVersion: karpenter.k8s.linode/v1alpha1
kind: LinodeNodeClass
metadata:
  name: tainted
spec:
  taints:
    - {key: example.com/team, value: shared, effect: NoSchedule}
    # Put on once, for an installer to lift.
    - {key: example.com/driver, effect: NoSchedule, propagation: OnInitialization}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: tainted
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.linode, kind: LinodeNodeClass, name: tainted}
      requirements: []
      # The pool's value wins over the class's.
      taints:
        - {key: example.com/team, value: ml, effect: NoSchedule, propagation: Always}
  disruption:
    consolidateAfter: 10m
