# Dedicated CPUs for one team. The taint keeps other pods off these nodes; the selector keeps the team's pods on them.
# Apply nodepool.yaml first, for its LinodeNodeClass.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: payments
spec:
  template:
    metadata:
      labels:
        example.com/team: payments
    spec:
      nodeClassRef: {group: karpenter.k8s.linode, kind: LinodeNodeClass, name: default}
      requirements:
        - key: karpenter.k8s.linode/instance-class
          operator: In
          values: [dedicated]
      taints:
        - key: example.com/team
          value: payments
          effect: NoSchedule
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
spec:
  replicas: 3
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout}
    spec:
      nodeSelector:
        example.com/team: payments
      tolerations:
        - key: example.com/team
          value: payments
          effect: NoSchedule
      containers:
        - name: checkout
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 500m, memory: 1Gi}
