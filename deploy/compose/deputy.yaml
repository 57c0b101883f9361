# Secrets stay in .env, since the container's user must be able to read this file.
listen: 0.0.0.0:8080
# public_url: https://deputy.example.com

slack:
  bot_token: ${SLACK_BOT_TOKEN}
  app_token: ${SLACK_APP_TOKEN}
  channel: ${SLACK_CHANNEL}

# For --profile ollama:
# model:
#   base_url: http://ollama:11434/v1
#   name: ${OLLAMA_MODEL}
#   context_tokens: 8192

webhooks:
  alertmanager:
    token: ${ALERTMANAGER_TOKEN}

sources:
  # prometheus: {url: "http://host.docker.internal:9090"}

policy:
  read_only: true # docs/setup.md says how to allow the first action
