resources: [../../../parts/replicated]
nameSuffix: -gateway
labels:
  - { pairs: { app.kubernetes.io/component: gateway }, includeSelectors: true }
patches:
  - target: { kind: Service }
    patch: |
      - { op: remove, path: /spec/clusterIP }
      - { op: remove, path: /spec/publishNotReadyAddresses }
      - { op: replace, path: /spec/ports, value: [{ name: http, port: 7700, targetPort: http }] }
