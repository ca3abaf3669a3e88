apiVersion: apps/v1
kind: Deployment
metadata:
  name: chancery
spec:
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    spec:
      automountServiceAccountToken: false
      # Their variables would start with CHANCERY_, and be read as settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: { app.kubernetes.io/name: chancery } }
      containers:
        - name: chancery
          image: chancery
          args: [serve, $(SERVICE)]
          envFrom:
            - configMapRef: { name: chancery-environment }
            - secretRef: { name: chancery }
          env:
            - name: SERVICE
              valueFrom:
                fieldRef: { fieldPath: "metadata.labels['app.kubernetes.io/component']" }
            - name: CHANCERY_INTERNAL_KEY
              valueFrom:
                secretKeyRef: { name: chancery, key: CHANCERY_INTERNAL_KEY }
          ports:
            - { name: http, containerPort: 7700 }
            - { name: grpc, containerPort: 7701 }
            - { name: metrics, containerPort: 7702 }
          # Nothing answers until Postgres does.
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 5
          # Callers get time to learn that this address is going.
          lifecycle:
            preStop: { sleep: { seconds: 10 } }
          resources:
            requests: { cpu: 100m, memory: 128Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/chancery, readOnly: true }
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: settings
          projected:
            sources:
              - configMap: { name: chancery-settings }
              - secret: { name: chancery-files, optional: true }
        - { name: data, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
---
# Headless: callers look up every replica, and spread their calls themselves. They probe each
# address, so it stays in DNS while unready: a name that leaves DNS is cached as missing.
apiVersion: v1
kind: Service
metadata:
  name: chancery
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  ports:
    - { name: grpc, port: 7701, targetPort: grpc }
