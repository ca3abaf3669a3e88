apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-stores
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: chancery }
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchExpressions: [{ key: app.kubernetes.io/name, operator: In, values: [postgres, nats] }]
      ports: [{ port: 5432 }, { port: 4222 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: stores
spec:
  podSelector:
    matchExpressions: [{ key: app.kubernetes.io/name, operator: In, values: [postgres, nats] }]
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: chancery }
      ports: [{ port: 5432 }, { port: 4222 }]
