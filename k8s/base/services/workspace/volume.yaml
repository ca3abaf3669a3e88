apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: chancery
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 20Gi }
