# Narrow this with `to: [{ ipBlock: { cidr: … } }]`.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-stores
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: chancery }
  policyTypes: [Egress]
  egress:
    - ports: [{ port: 5432 }, { port: 4222 }]
