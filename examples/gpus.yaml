# Needs NVIDIA's DRA driver, which brings the DeviceClass, and IGNORE_DRA_REQUESTS=false. See docs/guides/gpus.md.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: gpu
spec:
  limits:
    nvidia.com/gpu: 4
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.linode, kind: LinodeNodeClass, name: default}
      requirements:
        - {key: karpenter.k8s.linode/instance-class, operator: In, values: [gpu]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: one-gpu
  namespace: default
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.nvidia.com
            selectors:
              - cel:
                  expression: device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('16Gi')) >= 0
---
# With no replicas, so that applying this file buys no GPU.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: inference
  namespace: default
spec:
  replicas: 0
  selector:
    matchLabels: {app: inference}
  template:
    metadata:
      labels: {app: inference}
    spec:
      resourceClaims:
        - {name: gpu, resourceClaimTemplateName: one-gpu}
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: "1", memory: 4Gi}
            claims:
              - name: gpu
