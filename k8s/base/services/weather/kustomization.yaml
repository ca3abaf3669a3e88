resources: [../../../parts/replicated]
nameSuffix: -weather
labels:
  - { pairs: { app.kubernetes.io/component: weather }, includeSelectors: true }
