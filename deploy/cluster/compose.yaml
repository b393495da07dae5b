# Three relays and NATS on one host: docker compose -f deploy/cluster/compose.yaml up -d
# For clients on other hosts, set PUBLIC_HOST to this host's name or address.
name: tickrelay-cluster

x-relay: &relay
  build:
    context: ../..
    dockerfile: deploy/Dockerfile
  depends_on:
    nats:
      condition: service_healthy
  # Longer than the drain, or Docker kills the games that it is waiting for.
  stop_grace_period: 10m30s
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-settings: &settings
  TICKRELAY_CLUSTER: nats://nats:4222
  TICKRELAY_MOVE_ROOMS: "true"
  # For rooms that no other node takes.
  TICKRELAY_DRAIN_TIMEOUT: 10m

services:
  # It has no password, so it publishes no port.
  nats:
    image: nats:2.15.3-alpine
    command: [--jetstream, --store_dir, /data, --http_port, "8222"]
    volumes: [nats:/data]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 2s
    restart: unless-stopped

  relay1:
    <<: *relay
    environment:
      <<: *settings
      TICKRELAY_ADVERTISE: ${PUBLIC_HOST:-127.0.0.1}:7771
    ports: ["7771:7777/udp"]
    volumes: [relay1:/data]

  relay2:
    <<: *relay
    environment:
      <<: *settings
      TICKRELAY_ADVERTISE: ${PUBLIC_HOST:-127.0.0.1}:7772
    ports: ["7772:7777/udp"]
    volumes: [relay2:/data]

  relay3:
    <<: *relay
    environment:
      <<: *settings
      TICKRELAY_ADVERTISE: ${PUBLIC_HOST:-127.0.0.1}:7773
    ports: ["7773:7777/udp"]
    volumes: [relay3:/data]

volumes:
  nats:
  relay1:
  relay2:
  relay3:
