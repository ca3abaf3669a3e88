resources: [../../../parts/replicated]
nameSuffix: -audit
labels:
  - { pairs: { app.kubernetes.io/component: audit }, includeSelectors: true }
