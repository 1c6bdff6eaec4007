# A pool for development that has no nodes at night, and replaces few at a time by day. See docs/guides/spend-less.md.
# It uses the class of nodepool.yaml.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: dev
  annotations:
    tenon/time-zone: Europe/Berlin
    tenon/sleep-schedule: "0 20 * * *"
    tenon/sleep-duration: 12h
    tenon/max-disruptions: "2/1h"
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
          values: [standard]
      # Whatever runs on the pool sleeps with it, so only pods that ask for it may.
      taints:
        - key: example.com/sleeps
          effect: NoSchedule
  disruption:
    consolidateAfter: 5m
    budgets:
      - nodes: "20%"
      # No rollout in the morning, by the clocks of Berlin.
      - nodes: "0"
        reasons: [Drifted]
        schedule: "0 8 * * mon-fri"
        duration: 4h
