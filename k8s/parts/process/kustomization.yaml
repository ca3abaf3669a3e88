# One Chancery process. Its component label says which service it runs.
resources: [process.yaml]
labels:
  - { pairs: { app.kubernetes.io/name: chancery }, includeSelectors: true }
