# Keeps room for more pods of workload.yaml, so that they need not wait for a machine.
# Needs FEATURE_GATES=CapacityBuffer=true.
apiVersion: autoscaling.x-k8s.io/v1beta1
kind: CapacityBuffer
metadata:
  name: web
  namespace: default
spec:
  scalableRef:
    apiGroup: apps
    kind: Deployment
    name: web
  # A fifth of its replicas, and at least two.
  percentage: 20
  replicas: 2
