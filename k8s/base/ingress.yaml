# The host is filled in from CHANCERY_PUBLIC_URL.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: chancery
spec:
  tls:
    - { hosts: [HOST], secretName: chancery-ingress }
  rules:
    - host: HOST
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: { name: chancery-gateway, port: { name: http } }
