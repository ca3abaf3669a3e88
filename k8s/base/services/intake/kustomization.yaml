resources: [../../../parts/replicated]
nameSuffix: -intake
labels:
  - { pairs: { app.kubernetes.io/component: intake }, includeSelectors: true }
patches:
  # A process that reads a file may take 3 GiB.
  - target: { kind: Deployment }
    patch: |
      - op: replace
        path: /spec/template/spec/containers/0/resources
        value: { requests: { cpu: 500m, memory: 1Gi }, limits: { memory: 6Gi } }
