# Values come from the environment, or from a file named .env beside this one. See docs/deploy.md.
name: lockstep

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: lockstep
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose one, as with `openssl rand -hex 24`}
    healthcheck:
      # Over TCP: while it first fills its folder, Postgres answers on its socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=lockstep]
      interval: 2s
      retries: 30
    networks: [database]
    volumes: [postgres:/var/lib/postgresql/data]

  server:
    build: { context: ., target: server }
    command: [serve]
    init: true
    restart: unless-stopped
    stop_grace_period: 90s # it drains first
    depends_on:
      postgres: { condition: service_healthy }
    environment:
      LOCKSTEP_DATABASE_URL: postgresql://lockstep@postgres/lockstep
      PGPASSWORD: ${POSTGRES_PASSWORD:-}
      LOCKSTEP_PUBLIC_URL: ${LOCKSTEP_PUBLIC_URL:-}
      LOCKSTEP_WEBHOOK_SECRET: ${LOCKSTEP_WEBHOOK_SECRET:-}
      LOCKSTEP_GITHUB_TOKEN: ${LOCKSTEP_GITHUB_TOKEN:-}
      LOCKSTEP_GITHUB_APP_ID: ${LOCKSTEP_GITHUB_APP_ID:-}
      LOCKSTEP_GITHUB_APP_KEY: ${LOCKSTEP_GITHUB_APP_KEY:-}
      LOCKSTEP_GITHUB_URL: ${LOCKSTEP_GITHUB_URL:-}
    networks: [database, jobs]
    ports: ["127.0.0.1:${LOCKSTEP_PORT:-8000}:8000"]
    volumes: [data:/var/lib/lockstep]

  runner:
    profiles: [gpu]
    build:
      context: .
      target: runner
      args: { CUDA: "${CUDA:-cuda12}" }
    command: [runner]
    init: true
    restart: unless-stopped
    stop_grace_period: 1h # it finishes its jobs first
    depends_on: [server]
    environment:
      LOCKSTEP_URL: http://server:8000
      LOCKSTEP_RUNNER_TOKEN: ${LOCKSTEP_RUNNER_TOKEN:-}
      LOCKSTEP_RUNNER_NAME: ${LOCKSTEP_RUNNER_NAME:-compose}
      LOCKSTEP_RUNNER_TAGS: ${LOCKSTEP_RUNNER_TAGS:-}
    # Docker's default filters deny the namespaces and the /proc that bubblewrap makes for a job.
    security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: all, capabilities: [gpu] }]
    networks: [jobs]
    volumes: [cache:/var/cache/lockstep]

networks:
  database: { internal: true }
  jobs:

volumes:
  postgres:
  data:
  cache:
