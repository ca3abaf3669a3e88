# Whatever is not allowed here or by the overlay is denied.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-all
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
# gRPC among the services, DNS, and metrics and traces for the namespace `monitoring`.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: services
spec:
  podSelector: &chancery
    matchLabels: { app.kubernetes.io/name: chancery }
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{ podSelector: *chancery }]
      ports: [{ port: 7701 }]
    - from: &monitoring
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: monitoring }
      ports: [{ port: 7702 }]
  egress:
    - to: [{ podSelector: *chancery }]
      ports: [{ port: 7701 }]
    - to: *monitoring
      ports: [{ port: 4318 }]
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gateway
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/component: gateway }
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 7700 }]
---
# Identity providers and upstreams, S3 and models, forecasts, and S3 for backups.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: https
spec:
  podSelector:
    matchExpressions:
      - { key: app.kubernetes.io/component, operator: In, values: [gateway, intake, weather, workspace] }
  policyTypes: [Egress]
  egress:
    - ports: [{ port: 443 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sql-sources
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/component: query }
  policyTypes: [Egress]
  egress:
    - ports: [{ port: 5432 }]
---
# The EKS Pod Identity agent. The node's instance metadata service stays blocked.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: pod-identity
spec:
  podSelector:
    matchExpressions:
      - { key: app.kubernetes.io/component, operator: In, values: [intake, workspace] }
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock: { cidr: 169.254.170.23/32 }
        - ipBlock: { cidr: "fd00:ec2::23/128" }
      ports: [{ port: 80 }]
