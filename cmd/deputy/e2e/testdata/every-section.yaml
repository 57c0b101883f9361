listen: 127.0.0.1:8080
public_url: https://deputy.example.com
database_url: ${DATABASE_URL}
model:
  base_url: http://localhost:11434/v1
  name: qwen3:8b
  api_key: ${DASHSCOPE_API_KEY}
  context_tokens: 4096
slack:
  bot_token: ${SLACK_BOT_TOKEN}
  app_token: ${SLACK_APP_TOKEN}
  channel: C0123456789
  api_url: https://slack.com/api/
discord:
  token: ${DISCORD_TOKEN}
  channel: "1100000000000000001"
  api_url: https://discord.com/api/
webhooks:
  pagerduty:
    secrets:
      - ${PAGERDUTY_SECRET}
  alertmanager:
    token: ${ALERTMANAGER_TOKEN}
  grafana:
    token: ${GRAFANA_TOKEN}
sources:
  prometheus: {url: "http://prometheus:9090"}
  loki: {url: "http://loki:3100"}
verify: {hold: 2m, timeout: 10m}
environments:
  staging: {sources: {prometheus: {url: "http://prometheus.staging:9090"}}}
services:
  checkout:
    depends_on: [payments]
    healthy: 'job:errors:ratio5m{service="checkout"} < 0.01'
    actions:
      restart:
        http: {url: "https://ops.example.com/checkout/restart"}
