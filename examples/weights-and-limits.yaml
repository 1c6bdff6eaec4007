# Up to 8 dedicated vCPUs first, then shared ones. Weight comes before price, so the dearer pool fills to its limit.
# Apply nodepool.yaml first, for its LinodeNodeClass.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: preferred
spec:
  weight: 50
  limits:
    cpu: 8
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.linode, kind: LinodeNodeClass, name: default}
      requirements:
        - key: karpenter.k8s.linode/instance-class
          operator: In
          values: [dedicated]
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: overflow
spec:
  weight: 10
  limits:
    nodes: 10
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.linode, kind: LinodeNodeClass, name: default}
      requirements:
        - key: karpenter.k8s.linode/instance-class
          operator: In
          values: [standard]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: encoder
spec:
  replicas: 12
  selector:
    matchLabels: {app: encoder}
  template:
    metadata:
      labels: {app: encoder}
    spec:
      containers:
        - name: encoder
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 1, memory: 1Gi}
