# Stops every service, and leaves the workspace pod idle for `chancery restore`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: { kind: Deployment, labelSelector: app.kubernetes.io/component!=workspace }
    patch: |
      - { op: add, path: /spec/replicas, value: 0 }
  - target: { kind: Deployment, labelSelector: app.kubernetes.io/component=workspace }
    patch: |
      - { op: add, path: /spec/template/spec/containers/0/command, value: [sleep, infinity] }
      - { op: remove, path: /spec/template/spec/containers/0/args }
      - { op: remove, path: /spec/template/spec/containers/0/startupProbe }
      - { op: remove, path: /spec/template/spec/containers/0/livenessProbe }
      - { op: remove, path: /spec/template/spec/containers/0/readinessProbe }
