apiVersion: v1
kind: Service
metadata:
  name: nats
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: nats }
  ports: [{ name: nats, port: 4222 }]
---
# A cluster IP outlives the pod, so clients depend on no DNS update when it is replaced.
apiVersion: v1
kind: Service
metadata:
  name: nats-client
spec:
  selector: { app.kubernetes.io/name: nats }
  ports: [{ name: nats, port: 4222 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: nats
spec:
  serviceName: nats
  selector:
    matchLabels: { app.kubernetes.io/name: nats }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 2Gi }
  template:
    metadata:
      labels: { app.kubernetes.io/name: nats }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: nats
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          image: nats:2.12.8-alpine
          args: [--jetstream, --store_dir, /data, --http_port, "8222", --user, chancery, --pass, $(NATS_PASSWORD)]
          env:
            - name: NATS_PASSWORD
              valueFrom:
                secretKeyRef: { name: chancery, key: NATS_PASSWORD }
          readinessProbe:
            httpGet: { path: /healthz, port: 8222 }
            periodSeconds: 5
          livenessProbe:
            httpGet: { path: "/healthz?js-enabled-only=true", port: 8222 }
          resources:
            requests: { cpu: 100m, memory: 64Mi }
            limits: { memory: 512Mi }
          volumeMounts:
            - { name: data, mountPath: /data }
