apiVersion: v1
kind: Service
metadata:
  name: postgres
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: postgres }
  ports: [{ name: postgres, port: 5432 }]
---
# A cluster IP outlives the pod, so clients depend on no DNS update when it is replaced.
apiVersion: v1
kind: Service
metadata:
  name: postgres-client
spec:
  selector: { app.kubernetes.io/name: postgres }
  ports: [{ name: postgres, port: 5432 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postgres
spec:
  serviceName: postgres
  selector:
    matchLabels: { app.kubernetes.io/name: postgres }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 50Gi }
  template:
    metadata:
      labels: { app.kubernetes.io/name: postgres }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 70
        runAsGroup: 70
        fsGroup: 70
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: postgres
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          image: postgres:17.9-alpine
          # Ten for each of Chancery's processes, at the most that the autoscalers allow.
          args: [-c, max_connections=550, -c, shared_buffers=512MB]
          env:
            - { name: PGDATA, value: /var/lib/postgresql/data/17 }
            - { name: POSTGRES_USER, value: postgres }
            - { name: POSTGRES_DB, value: chancery }
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: { name: chancery, key: POSTGRES_PASSWORD }
          readinessProbe:
            exec: { command: [pg_isready, -h, 127.0.0.1, -U, chancery] }
            periodSeconds: 1
            failureThreshold: 15
            timeoutSeconds: 5
          resources:
            requests: { cpu: 500m, memory: 1Gi }
            limits: { memory: 4Gi }
          volumeMounts:
            - { name: data, mountPath: /var/lib/postgresql/data }
            - { name: init, mountPath: /docker-entrypoint-initdb.d, readOnly: true }
            - { name: socket, mountPath: /var/run/postgresql }
            - { name: tmp, mountPath: /tmp }
            - { name: shm, mountPath: /dev/shm }
      volumes:
        - { name: init, configMap: { name: postgres-init } }
        - { name: socket, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
        - { name: shm, emptyDir: { medium: Memory, sizeLimit: 256Mi } }
