# A hub, a worker and Valkey on one machine. docs/deploying.md has the steps.
name: fleetstep

x-fleetstep: &fleetstep
  build: { context: .., dockerfile: deploy/Dockerfile }
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ['no-new-privileges:true']
  depends_on:
    valkey: { condition: service_healthy }
  healthcheck:
    test: [CMD, node, -e, 'fetch("http://127.0.0.1:7440/readyz").then(({ ok }) => process.exit(ok ? 0 : 1))']

x-store: &store
  FLEETSTEP_KEY: ${FLEETSTEP_KEY:?put 32 bytes in base64 in deploy/.env}
  FLEETSTEP_REDIS: redis://:${VALKEY_PASSWORD:?put letters and digits in deploy/.env}@valkey:6379

services:
  hub:
    <<: *fleetstep
    command: [hub, --no-worker, --host=0.0.0.0, --insecure-http]
    environment:
      <<: *store
      FLEETSTEP_ADMIN_TOKEN: ${FLEETSTEP_ADMIN_TOKEN:?put at least 16 characters in deploy/.env}
    # Plain HTTP, so on loopback only.
    ports: ['127.0.0.1:7440:7440']

  worker:
    <<: *fleetstep
    command: [worker, --port=7440]
    environment: *store

  valkey:
    image: valkey/valkey:9.1
    restart: unless-stopped
    command: valkey-server --requirepass ${VALKEY_PASSWORD} --appendonly yes --appendfsync always --maxmemory 1gb
    environment:
      REDISCLI_AUTH: ${VALKEY_PASSWORD}
    volumes: ['data:/data']
    healthcheck:
      test: valkey-cli ping | grep -q PONG
      interval: 5s

volumes:
  data:
