# endcap on PostgreSQL, behind a proxy that gets its own TLS certificate. docs/deployment.md has the steps.
services:
  endcap:
    build: .
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    init: true
    environment:
      ENDCAP_DATABASE_URL: postgresql://endcap@postgres/endcap
      PGPASSWORD: ${POSTGRES_PASSWORD:?Choose a password for the database}
      ENDCAP_CORS_ORIGINS: ${ENDCAP_CORS_ORIGINS:-}
      FORWARDED_ALLOW_IPS: "*" # no port is published, so calls come only through the proxy
    volumes: [shop:/shop]
    depends_on:
      postgres:
        condition: service_healthy
    stop_grace_period: 30s
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: endcap
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Choose a password for the database}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      # Over TCP, which stays closed while a new database is being set up.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, endcap]
      interval: 2s
      retries: 30
    restart: unless-stopped

  proxy:
    image: caddy:2
    command:
      - caddy
      - reverse-proxy
      - --from=${DOMAIN:?Name the host that browsers will call}
      - --to=endcap:8000
    ports: ["80:80", "443:443"]
    volumes: [certificates:/data]
    depends_on: [endcap]
    restart: unless-stopped

volumes:
  shop:
  database:
  certificates:
