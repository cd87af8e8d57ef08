# Copy example.env to .env beside this file, fill it in, and run: docker compose up --detach --wait
name: screening

x-environment: &environment
  SCREENING_DATABASE_URL: postgresql://screening@postgres/screening
  PGPASSWORD: ${POSTGRES_PASSWORD:?choose one in .env}
  SCREENING_BROKER_URL: redis://:${REDIS_PASSWORD:?choose one in .env, of letters and digits}@redis:6379/0
  SCREENING_HOST: 0.0.0.0
  SCREENING_ALLOWED_SENDERS: ${SCREENING_ALLOWED_SENDERS:?name your PACS in .env}
  SCREENING_METRICS_HOST: 0.0.0.0
  SCREENING_METRICS_PORT: "9464"

x-service: &service
  image: screening
  pull_policy: never
  env_file: .env
  environment: *environment
  volumes: ["data:/data"]
  networks: [inside]
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  logging: {driver: local}
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-worker: &worker
  <<: *service
  command: [worker]
  healthcheck:
    test: [CMD, screening, doctor, database, broker]
    interval: 60s
    timeout: 30s
    start_period: 60s

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: screening
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose one in .env}
    volumes: ["database:/var/lib/postgresql/data"]
    networks: [inside]
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, screening]
      interval: 5s
      start_period: 60s

  redis:
    image: redis:7
    # It holds wake-up calls alone, so it keeps nothing.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?choose one in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?choose one in .env}
    networks: [inside]
    restart: unless-stopped
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s

  migrate:
    <<: *service
    build: {context: .., dockerfile: deploy/Dockerfile}
    pull_policy: build
    command: [db, upgrade, --count-only]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  listener:
    <<: *service
    command: [listen]
    networks: [inside, outside]
    ports: ["11112:11112", "127.0.0.1:9464:9464"]
    healthcheck:
      test: [CMD, screening, doctor, database, listener]
      interval: 60s
      timeout: 30s
      start_period: 60s

  web:
    <<: *service
    command: [web]
    environment:
      <<: *environment
      SCREENING_WEB_HOST: 0.0.0.0
      # What is sent to the published port arrives from this gateway, so it comes from the host itself.
      SCREENING_WEB_PROXIES: 172.31.84.1
    networks: [inside, browsers]
    ports: ["127.0.0.1:8480:8480"]
    cpu_shares: 512
    healthcheck:
      test: [CMD, screening, doctor, database, station]
      interval: 60s
      timeout: 30s
      start_period: 60s

  worker: *worker

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    image: screening:cuda
    build: {context: .., dockerfile: deploy/Dockerfile, args: {TORCH: cuda}}
    pull_policy: build
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

networks:
  # No route out, and no port published: the database, the broker and the workers cannot be reached or reach anyone.
  inside: {internal: true}
  outside: {}
  browsers:
    ipam:
      config: [{subnet: 172.31.84.0/29, gateway: 172.31.84.1}]

volumes:
  data: {}
  database: {}
