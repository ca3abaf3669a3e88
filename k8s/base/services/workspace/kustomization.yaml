resources: [../../../parts/process, volume.yaml]
nameSuffix: -workspace
labels:
  - { pairs: { app.kubernetes.io/component: workspace }, includeSelectors: true }
patches:
  # One process at a time has the files.
  - target: { kind: Deployment }
    patch: |
      - { op: replace, path: /spec/strategy, value: { type: Recreate } }
      - { op: remove, path: /spec/template/spec/containers/0/lifecycle }
      - op: replace
        path: /spec/template/spec/volumes/1
        value: { name: data, persistentVolumeClaim: { claimName: chancery } }
