resources:
  - namespace.yaml
  - ingress.yaml
  - network.yaml
  - service-account.yaml
  - services/gateway
  - services/directory
  - services/audit
  - services/cases
  - services/tasks
  - services/query
  - services/weather
  - services/workspace
  - services/intake

patches:
  - target: { kind: Deployment, labelSelector: "app.kubernetes.io/component in (intake, workspace)" }
    patch: |
      - { op: add, path: /spec/template/spec/serviceAccountName, value: chancery-storage }

# Set newName to where you pushed the image.
images:
  - { name: chancery, newName: chancery, newTag: 0.1.0 }

configMapGenerator:
  - name: chancery-settings
    files: [chancery.toml]
  - name: chancery-environment
    literals:
      # Set these three.
      - CHANCERY_PUBLIC_URL=https://desk.example.com
      - CHANCERY_STORAGE_URL=s3://example-bucket/chancery
      - AWS_REGION=us-east-1
      - CHANCERY_CONFIG=/etc/chancery/chancery.toml

replacements:
  - source:
      kind: ConfigMap
      name: chancery-environment
      fieldPath: data.CHANCERY_PUBLIC_URL
      options: { delimiter: /, index: 2 }
    targets:
      - select: { kind: Ingress }
        fieldPaths: [spec.rules.0.host, spec.tls.0.hosts.0]
