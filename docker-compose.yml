# Postgres, Redis, the server and one GPU worker. docs/running.md says how to start it.
name: syncpoint

x-urls: &urls
  SYNCPOINT_DATABASE_URL: postgresql://syncpoint:${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}@postgres/syncpoint
  SYNCPOINT_BROKER_URL: redis://redis:6379/0

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: syncpoint
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=syncpoint]
      interval: 2s
      retries: 30
    restart: unless-stopped

  redis:
    image: redis:7
    command: [redis-server, --appendonly, "yes"]
    volumes: [redis:/data]
    restart: unless-stopped

  server:
    build: {context: ., target: server}
    environment:
      <<: *urls
      SYNCPOINT_TOKEN: ${SYNCPOINT_TOKEN:?set SYNCPOINT_TOKEN in .env}
      SYNCPOINT_ALLOWED_HOSTS: ${SYNCPOINT_ALLOWED_HOSTS:-}
    ports: ["127.0.0.1:8000:8000"]
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_started}
    restart: unless-stopped

  worker:
    build: {context: ., target: worker}
    environment: *urls
    depends_on: [server]
    # Data loaders pass tensors through shared memory, of which Docker gives 64 MB.
    shm_size: 2g
    # Time for the running job to finish.
    stop_grace_period: 10m
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]
    restart: unless-stopped

volumes:
  postgres:
  redis:
