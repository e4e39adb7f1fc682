# One node on http://localhost:8787:
#   docker compose up
# Two nodes and PostgreSQL behind nginx on http://localhost:8080:
#   docker/make-secrets.sh && docker compose --profile cluster up proxy

x-locked-down: &locked-down
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-node: &node
  <<: *locked-down
  build: .
  extra_hosts: ["host.docker.internal:host-gateway"]
  # Longer than limits.drain_timeout plus the time that runtimes get to stop.
  stop_grace_period: 40s

# A name with no value is passed on from your shell or a .env file, if it is set there.
x-model: &model
  TURNGATE_MODEL:
  OPENAI_API_KEY:
  OPENAI_BASE_URL:
  ANTHROPIC_API_KEY:
  ANTHROPIC_BASE_URL:
  GEMINI_API_KEY:
  MISTRAL_API_KEY:
  GROQ_API_KEY:
  DEEPSEEK_API_KEY:
  OPENROUTER_API_KEY:
  TOGETHER_API_KEY:
  XAI_API_KEY:
  # The host's Ollama. The container's own loopback has none.
  OLLAMA_HOST: host.docker.internal

x-cluster-node: &cluster-node
  <<: *node
  profiles: [cluster]
  secrets: [api_keys, database_url]
  depends_on:
    postgres: {condition: service_healthy}

x-cluster-settings: &cluster-settings
  <<: *model
  TURNGATE_AUTH__API_KEYS_FILE: /run/secrets/api_keys
  TURNGATE_DATABASE_URL_FILE: /run/secrets/database_url

services:
  turngate:
    <<: *node
    ports: ["127.0.0.1:8787:8787"]
    volumes:
      - data:/data
      # - ./turngate.toml:/etc/turngate/turngate.toml:ro
    environment:
      <<: *model
      TURNGATE_AUTH__API_KEYS:

  node-a:
    <<: *cluster-node
    volumes: ["node-a:/data"]
    environment:
      <<: *cluster-settings
      TURNGATE_NODE_URL: http://node-a:8787

  node-b:
    <<: *cluster-node
    volumes: ["node-b:/data"]
    environment:
      <<: *cluster-settings
      TURNGATE_NODE_URL: http://node-b:8787

  postgres:
    image: postgres:15-bookworm
    profiles: [cluster]
    restart: unless-stopped
    secrets: [postgres_password]
    volumes: ["postgres:/var/lib/postgresql/data"]
    environment:
      POSTGRES_USER: turngate
      POSTGRES_PASSWORD_FILE: /run/secrets/postgres_password
    healthcheck:
      # Over TCP, because the server that first sets up the database listens only on a socket file.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=turngate]
      interval: 5s
      retries: 12

  proxy:
    <<: *locked-down
    image: nginx:1.28
    profiles: [cluster]
    user: nginx
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["./docker/nginx.conf:/etc/nginx/nginx.conf:ro"]
    # Open sockets would hold up a graceful stop.
    stop_signal: SIGTERM
    depends_on:
      node-a: {condition: service_healthy}
      node-b: {condition: service_healthy}

volumes:
  data:
  node-a:
  node-b:
  postgres:

secrets:
  api_keys: {file: docker/secrets/api_keys}
  database_url: {file: docker/secrets/database_url}
  postgres_password: {file: docker/secrets/postgres_password}
