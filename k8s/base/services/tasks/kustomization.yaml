resources: [../../../parts/replicated]
nameSuffix: -tasks
labels:
  - { pairs: { app.kubernetes.io/component: tasks }, includeSelectors: true }
