# Deputy and Postgres on one machine. Copy .env.example to .env and fill it in. docs/deploy.md has the steps.
name: deputy

services:
  deputy:
    build: ../..
    restart: unless-stopped
    env_file: .env
    environment:
      DATABASE_URL: postgres://deputy@postgres/deputy?sslmode=disable
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - ./deputy.yaml:/etc/deputy/deputy.yaml:ro
    ports:
      - ${DEPUTY_ADDRESS:-127.0.0.1}:8080:8080
    extra_hosts:
      - host.docker.internal:host-gateway
    depends_on:
      postgres: {condition: service_healthy}
    stop_grace_period: 1m
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  postgres:
    image: pgvector/pgvector:pg17
    restart: unless-stopped
    environment:
      POSTGRES_USER: deputy
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that the image first sets up listens on a socket only.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=deputy]
      interval: 3s
      retries: 20

  ollama:
    profiles: [ollama]
    image: ollama/ollama
    restart: unless-stopped
    environment:
      OLLAMA_CONTEXT_LENGTH: "8192"
      OLLAMA_KEEP_ALIVE: "-1" # so that an incident never waits for the model to load
    volumes:
      - ollama:/root/.ollama
    healthcheck:
      test: [CMD, ollama, list]
      interval: 5s
      retries: 20

  ollama-pull:
    profiles: [ollama]
    image: ollama/ollama
    environment:
      OLLAMA_HOST: http://ollama:11434
    command: [pull, "${OLLAMA_MODEL:-qwen3:8b}"]
    depends_on:
      ollama: {condition: service_healthy}

volumes:
  postgres:
  ollama:
