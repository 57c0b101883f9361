rule_files: [../../../deploy/alerts.yaml]
tests:
  - name: one replica with a socket is enough
    interval: 1m
    input_series:
      - {series: 'up{job="deputy", instance="a"}', values: 1x20 0x10}
      - {series: 'deputy_chat_connected{platform="slack", instance="a"}', values: 0x30}
      - {series: 'deputy_chat_connected{platform="slack", instance="b"}', values: 1x10 0x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: DeputyChatDisconnected}
      - {eval_time: 20m, alertname: DeputyDown}
      - eval_time: 20m
        alertname: DeputyChatDisconnected
        exp_alerts:
          - exp_labels: {severity: critical, platform: slack}
            exp_annotations: {summary: "No replica has a socket to slack, so commands and clicks do not arrive."}
      - eval_time: 25m
        alertname: DeputyDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No replica of Deputy answers, so alerts open no incidents."}
  - name: a few failures among many calls are no alarm
    interval: 1m
    input_series:
      - {series: 'deputy_work_seconds_count{kind="sweep", name="loki", outcome="failed"}', values: 0+1x30}
      - {series: 'deputy_work_seconds_count{kind="sweep", name="loki", outcome="ok"}', values: 0+9x30}
      - {series: 'deputy_work_seconds_count{kind="model", name="qwen-plus", outcome="failed"}', values: 0+1x30}
    alert_rule_test:
      - eval_time: 30m
        alertname: DeputyCallsFailing
        exp_alerts:
          - exp_labels: {severity: warning, kind: model, name: qwen-plus}
            exp_annotations: {summary: Most of Deputy's calls fail (model qwen-plus).}
