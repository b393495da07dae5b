# TICKRELAY_ADMIN_TOKEN=... docker compose -f deploy/compose.yaml up -d
name: tickrelay

services:
  relay:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      TICKRELAY_ADMIN: ":7780"
      TICKRELAY_ADMIN_TOKEN: "${TICKRELAY_ADMIN_TOKEN:?set it, for example to the output of openssl rand -hex 24}"
      # With this, a restart or a new image keeps the running games.
      TICKRELAY_ROOMS_FILE: /data/rooms
      TICKRELAY_DRAIN_TIMEOUT: 10m
    ports:
      - "7777:7777/udp"
      - "127.0.0.1:7780:7780"
    volumes:
      - data:/data
    healthcheck:
      test: ["CMD", "/usr/local/bin/tickrelay", "admin", "ready"]
      interval: 10s
    # Longer than the drain, for which the relay waits if it cannot save its rooms.
    stop_grace_period: 10m30s
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  data:
