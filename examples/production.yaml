# A class and a NodePool to start from on a real cluster. Review the limits and the instance classes before you apply it.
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
    # Linode bills whole hours, so an empty node stays usable until its hour is nearly over.
    tenon/billing: hourly
    # An expired node is replaced within the budgets below, and its replacement is Ready first.
    tenon/expiry: graceful
spec:
  template:
    spec:
      nodeClassRef:
        group: karpenter.k8s.linode
        kind: LinodeNodeClass
        name: default
      requirements:
        # Tenon buys the cheapest that fits. Remove `standard` if your pods must not run on shared CPUs.
        - key: karpenter.k8s.linode/instance-class
          operator: In
          values: [standard, dedicated]
        # DaemonSets take much of a smaller node.
        - key: karpenter.k8s.linode/instance-cpu
          operator: Gte
          values: ["2"]
        # A larger node takes more pods with it when it fails.
        - key: karpenter.k8s.linode/instance-cpu
          operator: Lte
          values: ["32"]
      # There is no terminationGracePeriod, so Tenon never overrides a PodDisruptionBudget to finish a drain.
      expireAfter: 720h
  # The most that all of the NodePool's nodes may have together. At a limit, new pods stay pending.
  limits:
    cpu: 100
    memory: 400Gi
  disruption:
    consolidationPolicy: WhenEmptyOrUnderutilized
    # A node is consolidated only when no pod has come or gone for this long, so a rollout can finish first.
    consolidateAfter: 10m
    budgets:
      # At most a tenth of the nodes, rounded up, are disrupted at once.
      - nodes: "10%"
