# docker compose up -d --wait
# docker compose run --rm admin dashboard    prints the link for the first sign-in
# See docs/deployment.md.
name: chancery

x-image: &image
  image: chancery:local
  pull_policy: never
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-daemon: &daemon
  restart: unless-stopped
  logging: { driver: local }

x-after-secrets: &after-secrets
  secrets: { condition: service_completed_successfully }

x-settings: &settings
  tmpfs: [/tmp]
  env_file: [{ path: .env, required: false }]
  environment:
    CHANCERY_CONFIG: /secrets/chancery/chancery.toml
    CHANCERY_PUBLIC_URL: &public-url ${CHANCERY_PUBLIC_URL:-http://localhost:7700}
    CHANCERY_SERVICES__DIRECTORY: http://directory:7701
    CHANCERY_SERVICES__AUDIT: http://audit:7701
    CHANCERY_SERVICES__CASES: http://cases:7701
    CHANCERY_SERVICES__TASKS: http://tasks:7701
    CHANCERY_SERVICES__QUERY: http://query:7701
    CHANCERY_SERVICES__WEATHER: http://weather:7701
    CHANCERY_SERVICES__WORKSPACE: http://workspace:7701
    CHANCERY_SERVICES__INTAKE: http://intake:7701

x-service: &service
  <<: [*image, *daemon, *settings]
  depends_on: *after-secrets
  volumes: [&secrets "chancery-secrets:/secrets/chancery:ro"]
  stop_grace_period: 30s
  healthcheck: { test: [CMD, chancery, ready], interval: 5s, timeout: 5s, start_period: 2m }

services:
  gateway:
    <<: *service
    command: [serve, gateway]
    ports: ["127.0.0.1:7700:7700"]
  directory: { <<: *service, command: [serve, directory] }
  audit: { <<: *service, command: [serve, audit] }
  cases: { <<: *service, command: [serve, cases] }
  tasks: { <<: *service, command: [serve, tasks] }
  query: { <<: *service, command: [serve, query] }
  weather: { <<: *service, command: [serve, weather] }
  workspace:
    <<: *service
    command: [serve, workspace]
    volumes: [*secrets, &workspaces "workspaces:/data/workspaces"]
  intake:
    <<: *service
    command: [serve, intake]
    volumes: [*secrets, &documents "documents:/data"]

  # The command line, as the owner: docker compose run --rm admin COMMAND
  admin:
    <<: [*image, *settings]
    profiles: [admin]
    command: [doctor]
    depends_on: { <<: *after-secrets, postgres: { condition: service_healthy } }
    volumes: [*secrets, *documents, *workspaces]

  # Runs before the rest, so it also builds the image, and fails `up` if the settings are invalid.
  secrets:
    <<: [*image, *settings]
    build:
      context: .
      args: { OCR_PACKAGES: "${OCR_PACKAGES:-}" }
    network_mode: none
    entrypoint: [chancery-secrets, /secrets, /deploy/chancery.toml]
    volumes:
      - ./deploy/chancery.toml:/deploy/chancery.toml:ro
      - chancery-secrets:/secrets/chancery
      - postgres-secrets:/secrets/postgres
      - nats-secrets:/secrets/nats

  postgres:
    <<: *daemon
    image: postgres:17.9-alpine
    command: [-c, max_connections=200]
    depends_on: *after-secrets
    environment:
      POSTGRES_USER: postgres
      POSTGRES_DB: chancery
      POSTGRES_PASSWORD_FILE: /secrets/postgres/password
    volumes:
      - ./deploy/postgres-role.sql:/docker-entrypoint-initdb.d/postgres-role.sql:ro
      - postgres-secrets:/secrets/postgres:ro
      - postgres:/var/lib/postgresql/data
    shm_size: 256mb
    healthcheck: { test: [CMD, pg_isready, -h, 127.0.0.1, -U, chancery], interval: 5s, start_period: 1m }

  nats:
    <<: *daemon
    image: nats:2.12.8-alpine
    command: [--jetstream, --store_dir, /data, --config, /secrets/nats/nats.conf, --http_port, "8222"]
    depends_on: *after-secrets
    volumes: ["nats-secrets:/secrets/nats:ro", "nats:/data"]
    healthcheck: { test: [CMD, wget, -qO-, "http://127.0.0.1:8222/healthz"], interval: 5s }

  caddy:
    <<: *daemon
    image: caddy:2.11.2-alpine
    profiles: [https]
    environment: { CHANCERY_PUBLIC_URL: *public-url }
    ports: ["80:80", "443:443"]
    volumes: ["./deploy/Caddyfile:/etc/caddy/Caddyfile:ro", "caddy:/data"]

volumes:
  chancery-secrets:
  postgres-secrets:
  nats-secrets:
  documents:
  workspaces:
  postgres:
  nats:
  caddy:
