resources: [../../../parts/replicated]
nameSuffix: -query
labels:
  - { pairs: { app.kubernetes.io/component: query }, includeSelectors: true }
