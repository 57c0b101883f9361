# Prometheus rules that watch Deputy. They expect a scrape job named deputy.
# Route them somewhere other than Deputy, which cannot report its own absence.
groups:
  - name: deputy
    rules:
      - alert: DeputyDown
        expr: absent(up{job="deputy"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of Deputy answers, so alerts open no incidents.
      - alert: DeputyDatabaseDown
        expr: deputy_database_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Deputy cannot reach Postgres, and refuses alerts and decisions until it can.
      - alert: DeputyChatDisconnected
        expr: max by (platform) (deputy_chat_connected) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica has a socket to {{ $labels.platform }}, so commands and clicks do not arrive.
      - alert: DeputyJobsOverdue
        expr: max(deputy_jobs_overdue_seconds) > 120
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Deputy's work is over two minutes behind.
      - alert: DeputyJobsFailing
        expr: max(deputy_jobs_failing) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A job keeps failing. Deputy's log names it and the cause.
      - alert: DeputyDeliveriesParked
        expr: max(deputy_inbox_parked) > 0
        labels: {severity: warning}
        annotations:
          summary: Deputy stored deliveries that it could not correlate. Its log has the cause.
      - alert: DeputyAuditBehind
        expr: max(deputy_events_unsealed) > 1000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Events are not being sealed into the audit chain.
      - alert: DeputyCallsFailing
        expr: |
          sum by (kind, name) (increase(deputy_work_seconds_count{kind=~"model|sweep|heartbeat", outcome="failed"}[30m])) >= 3
          and
          sum by (kind, name) (increase(deputy_work_seconds_count{outcome="failed"}[30m]))
            / sum by (kind, name) (increase(deputy_work_seconds_count[30m])) > 0.5
        labels: {severity: warning}
        annotations:
          summary: Most of Deputy's calls fail ({{ $labels.kind }} {{ $labels.name }}).
