# Each ${NAME} is a key of the Secret "deputy". After an edit: kubectl -n deputy rollout restart deployment/deputy
apiVersion: v1
kind: ConfigMap
metadata: {name: deputy, namespace: deputy}
data:
  deputy.yaml: |
    listen: 0.0.0.0:8080
    database_url: ${DATABASE_URL}
    slack:
      bot_token: ${SLACK_BOT_TOKEN}
      app_token: ${SLACK_APP_TOKEN}
      channel: ${SLACK_CHANNEL}
    webhooks:
      alertmanager:
        token: ${ALERTMANAGER_TOKEN}
    sources:
      kubernetes: {namespaces: [shop]}
      # prometheus: {url: "http://prometheus-operated.monitoring:9090"}
    policy:
      read_only: true # docs/setup.md says how to allow the first action
