# docs/operations.md says how to start this, and what goes in .env.
name: syncpoint

x-urls: &urls
  SYNCPOINT_DATABASE_URL: postgresql://syncpoint:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/syncpoint
  SYNCPOINT_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0

x-service: &service
  # Docker restarts a container that exits, and never one that is only unhealthy. So a worker that loses
  # its GPU exits, since a restart gives the GPU back.
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}

x-after-migrations: &after-migrations
  migrate: {condition: service_completed_successfully}
  redis: {condition: service_healthy}

x-worker: &worker
  <<: *service
  build:
    context: .
    target: worker
    args:
      TORCH: ${TORCH:-torch==2.13.0 torchvision==0.28.0}
      PACKAGES: ${PACKAGES:-}
  user: syncpoint
  # What it takes to run benchmarks as another user. They get none of these. See the Dockerfile.
  cap_add: [CHOWN, KILL, SETGID, SETUID]
  security_opt: []
  entrypoint:
    - /worker-only/setpriv
    - --inh-caps=+chown,+kill,+setgid,+setuid
    - --ambient-caps=+chown,+kill,+setgid,+setuid
  environment:
    <<: *urls
    SYNCPOINT_RUN_AS: measure
    SYNCPOINT_MEMORY_LIMIT_MB: ${SYNCPOINT_MEMORY_LIMIT_MB:-}
    SYNCPOINT_ALLOW_REQUIREMENTS: ${SYNCPOINT_ALLOW_REQUIREMENTS:-}
    SYNCPOINT_ALLOW_BUILD: ${SYNCPOINT_ALLOW_BUILD:-}
    SYNCPOINT_INDEX_URL: ${SYNCPOINT_INDEX_URL:-}
    SYNCPOINT_ENVIRONMENTS_DIR: ${SYNCPOINT_ENVIRONMENTS_DIR:-}
    SYNCPOINT_ENVIRONMENTS_MB: ${SYNCPOINT_ENVIRONMENTS_MB:-}
    SYNCPOINT_BUILD_SECONDS: ${SYNCPOINT_BUILD_SECONDS:-}
    SYNCPOINT_BUILD_MEMORY_MB: ${SYNCPOINT_BUILD_MEMORY_MB:-}
    SYNCPOINT_DATA_CACHE_MB: ${SYNCPOINT_DATA_CACHE_MB:-}
    HF_TOKEN: ${HF_TOKEN:-}
  depends_on: *after-migrations
  init: true
  # Results name their host, and a container's own name would change with each upgrade.
  uts: host
  volumes: [caches:/home/measure]
  # Data loaders pass tensors through shared memory, of which Docker gives 64 MB.
  shm_size: 8g
  # Time for the running job to finish.
  stop_grace_period: 1h

x-gpu-worker: &gpu-worker
  <<: *worker
  # The host's /tmp has each GPU's lock. Benchmarks cannot reach it there.
  volumes: [caches:/home/measure, /tmp:/worker-only/tmp]

# Seldom, since the check takes a core for a second beside the measurements.
x-worker-check: &worker-check {interval: 2m, timeout: 30s, retries: 2, start_period: 5m, start_interval: 5s}

services:
  postgres:
    <<: *service
    image: postgres:17
    user: postgres
    environment:
      POSTGRES_USER: syncpoint
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    # Each server may open 20 connections, and each worker a few.
    command: [postgres, -c, max_connections=200]
    shm_size: 256m
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=syncpoint]
      interval: 30s
      start_period: 2m
      start_interval: 1s

  redis:
    <<: *service
    image: redis:7
    user: redis
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    command: [redis-server, --appendonly, "yes", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    volumes: [redis:/data]
    healthcheck:
      test: [CMD, redis-cli, -e, -p, "6379", ping]
      interval: 30s
      start_period: 1m
      start_interval: 1s

  migrate:
    <<: *service
    build: {context: ., target: server}
    user: syncpoint
    environment: *urls
    command: [syncpoint, migrate]
    depends_on:
      postgres: {condition: service_healthy}
    restart: "no"

  server:
    <<: *service
    build: {context: ., target: server}
    user: syncpoint
    environment:
      <<: *urls
      SYNCPOINT_URL: ${SYNCPOINT_URL:-}
      SYNCPOINT_TOKEN: ${SYNCPOINT_TOKEN:-}
      SYNCPOINT_ALLOWED_HOSTS: ${SYNCPOINT_ALLOWED_HOSTS:-}
      SYNCPOINT_TRUSTED_PROXIES: ${SYNCPOINT_TRUSTED_PROXIES:-}
      SYNCPOINT_LEASE_SECONDS: ${SYNCPOINT_LEASE_SECONDS:-}
      SYNCPOINT_QUEUE_LIMIT: ${SYNCPOINT_QUEUE_LIMIT:-}
      SYNCPOINT_REQUESTS_A_MINUTE: ${SYNCPOINT_REQUESTS_A_MINUTE:-}
      SYNCPOINT_NOTIFY_AFTER_SECONDS: ${SYNCPOINT_NOTIFY_AFTER_SECONDS:-}
      SYNCPOINT_KEEP_TRACES_DAYS: ${SYNCPOINT_KEEP_TRACES_DAYS:-}
      SYNCPOINT_KEEP_SOURCES_DAYS: ${SYNCPOINT_KEEP_SOURCES_DAYS:-}
    command: [syncpoint, server, --host, 0.0.0.0, --port, "8000"]
    ports: ["${SERVER_ADDRESS:-127.0.0.1:8000}:8000"]
    volumes: [server:/home/syncpoint]
    depends_on: *after-migrations
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 30s
      start_period: 1m
      start_interval: 1s

  cpu:
    <<: *worker
    profiles: [cpu]
    command: [syncpoint, worker, --cpu, --name, "${WORKER_PREFIX:-}cpu"]
    healthcheck: {<<: *worker-check, test: [CMD, syncpoint, check-worker, "${WORKER_PREFIX:-}cpu"]}

  # Each container is given one GPU, which is then its GPU 0.
  gpu0:
    <<: *gpu-worker
    profiles: [gpu0]
    command: [syncpoint, worker, --gpu=0, --lock-folder=/worker-only/tmp, --name, "${WORKER_PREFIX:-}gpu0"]
    healthcheck: {<<: *worker-check, test: [CMD, syncpoint, check-worker, "${WORKER_PREFIX:-}gpu0"]}
    deploy: {resources: {reservations: {devices: [{driver: nvidia, device_ids: ["0"], capabilities: [gpu]}]}}}

  gpu1:
    <<: *gpu-worker
    profiles: [gpu1]
    command: [syncpoint, worker, --gpu=0, --lock-folder=/worker-only/tmp, --name, "${WORKER_PREFIX:-}gpu1"]
    healthcheck: {<<: *worker-check, test: [CMD, syncpoint, check-worker, "${WORKER_PREFIX:-}gpu1"]}
    deploy: {resources: {reservations: {devices: [{driver: nvidia, device_ids: ["1"], capabilities: [gpu]}]}}}

  gpu2:
    <<: *gpu-worker
    profiles: [gpu2]
    command: [syncpoint, worker, --gpu=0, --lock-folder=/worker-only/tmp, --name, "${WORKER_PREFIX:-}gpu2"]
    healthcheck: {<<: *worker-check, test: [CMD, syncpoint, check-worker, "${WORKER_PREFIX:-}gpu2"]}
    deploy: {resources: {reservations: {devices: [{driver: nvidia, device_ids: ["2"], capabilities: [gpu]}]}}}

  gpu3:
    <<: *gpu-worker
    profiles: [gpu3]
    command: [syncpoint, worker, --gpu=0, --lock-folder=/worker-only/tmp, --name, "${WORKER_PREFIX:-}gpu3"]
    healthcheck: {<<: *worker-check, test: [CMD, syncpoint, check-worker, "${WORKER_PREFIX:-}gpu3"]}
    deploy: {resources: {reservations: {devices: [{driver: nvidia, device_ids: ["3"], capabilities: [gpu]}]}}}

  gpu4:
    <<: *gpu-worker
    profiles: [gpu4]
    command: [syncpoint, worker, --gpu=0, --lock-folder=/worker-only/tmp, --name, "${WORKER_PREFIX:-}gpu4"]
    healthcheck: {<<: *worker-check, test: [CMD, syncpoint, check-worker, "${WORKER_PREFIX:-}gpu4"]}
    deploy: {resources: {reservations: {devices: [{driver: nvidia, device_ids: ["4"], capabilities: [gpu]}]}}}

  gpu5:
    <<: *gpu-worker
    profiles: [gpu5]
    command: [syncpoint, worker, --gpu=0, --lock-folder=/worker-only/tmp, --name, "${WORKER_PREFIX:-}gpu5"]
    healthcheck: {<<: *worker-check, test: [CMD, syncpoint, check-worker, "${WORKER_PREFIX:-}gpu5"]}
    deploy: {resources: {reservations: {devices: [{driver: nvidia, device_ids: ["5"], capabilities: [gpu]}]}}}

  gpu6:
    <<: *gpu-worker
    profiles: [gpu6]
    command: [syncpoint, worker, --gpu=0, --lock-folder=/worker-only/tmp, --name, "${WORKER_PREFIX:-}gpu6"]
    healthcheck: {<<: *worker-check, test: [CMD, syncpoint, check-worker, "${WORKER_PREFIX:-}gpu6"]}
    deploy: {resources: {reservations: {devices: [{driver: nvidia, device_ids: ["6"], capabilities: [gpu]}]}}}

  gpu7:
    <<: *gpu-worker
    profiles: [gpu7]
    command: [syncpoint, worker, --gpu=0, --lock-folder=/worker-only/tmp, --name, "${WORKER_PREFIX:-}gpu7"]
    healthcheck: {<<: *worker-check, test: [CMD, syncpoint, check-worker, "${WORKER_PREFIX:-}gpu7"]}
    deploy: {resources: {reservations: {devices: [{driver: nvidia, device_ids: ["7"], capabilities: [gpu]}]}}}

volumes:
  postgres:
  redis:
  server:
  caches:
