resources: [../process, scaling.yaml]
