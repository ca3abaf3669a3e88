resources: [../../../parts/replicated]
nameSuffix: -cases
labels:
  - { pairs: { app.kubernetes.io/component: cases }, includeSelectors: true }
