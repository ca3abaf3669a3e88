# For a Postgres and a NATS that run elsewhere.
namespace: chancery
resources: [../base, network.yaml]
patches:
  # Named one by one, so that a pod does not start without them.
  - target: { kind: Deployment }
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: CHANCERY_DATABASE_URL
          valueFrom: { secretKeyRef: { name: chancery, key: CHANCERY_DATABASE_URL } }
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: CHANCERY_NATS_URL
          valueFrom: { secretKeyRef: { name: chancery, key: CHANCERY_NATS_URL } }
