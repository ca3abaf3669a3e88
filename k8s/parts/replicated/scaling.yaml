apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: chancery
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: chancery }
  minReplicas: 2
  maxReplicas: 6
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: AverageValue, averageValue: 500m }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: chancery
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: chancery }
