resources: [../../../parts/replicated]
nameSuffix: -directory
labels:
  - { pairs: { app.kubernetes.io/component: directory }, includeSelectors: true }
