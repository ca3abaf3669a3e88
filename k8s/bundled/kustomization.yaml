# With one Postgres and one NATS in the cluster.
namespace: chancery
resources: [../base, postgres.yaml, nats.yaml, network.yaml]
configMapGenerator:
  - { name: postgres-init, files: [postgres-role.sql] }
patches:
  - target: { kind: Deployment }
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: { name: CHANCERY_DATABASE_URL, value: "postgres://chancery:$(POSTGRES_PASSWORD)@postgres-client:5432/chancery" }
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: { name: CHANCERY_NATS_URL, value: "nats://chancery:$(NATS_PASSWORD)@nats-client:4222" }
