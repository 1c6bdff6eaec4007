# Needs VPA, and FEATURE_GATES=PredictionEnabled=true. See docs/guides/keep-room-ready.md.
# When the pods of examples/workload.yaml move, their new nodes are sized for VPA's recommendation, up to maxAllowed.
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata:
  name: web
  namespace: default
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  updatePolicy: {updateMode: Initial}
  resourcePolicy:
    containerPolicies:
      - containerName: "*"
        maxAllowed: {cpu: "3", memory: 4Gi}
