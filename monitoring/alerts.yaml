# Prometheus alert rules for Turngate. They expect the scrape job to be named "turngate".
groups:
  - name: turngate
    rules:
      - alert: TurngateDown
        expr: up{job="turngate"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer, or refuses Prometheus's key."

      - alert: TurngateStoreFailing
        expr: turngate_store_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot write to its store, so it refuses new turns."

      - alert: TurngateStoreSlow
        expr: histogram_quantile(0.99, sum by (job, instance, le) (rate(turngate_store_lag_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Commits on {{ $labels.instance }} take {{ $value | humanizeDuration }}, and every event waits for one."

      - alert: TurngateTurnsFailing
        expr: |
          sum by (job, runtime) (increase(turngate_turns_total{stop_reason="error"}[10m]))
            / sum by (job, runtime) (increase(turngate_turns_total[10m])) > 0.1
          and sum by (job, runtime) (increase(turngate_turns_total{stop_reason="error"}[10m])) >= 3
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the turns on runtime {{ $labels.runtime }} end with an error."

      - alert: TurngateTurnsWaiting
        expr: turngate_pool_waiting > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Turns on {{ $labels.instance }} wait for a process. Raise max_processes of runtime {{ $labels.runtime }}."

      - alert: TurngateRuntimeCrashing
        expr: increase(turngate_pool_restarts_total[15m]) >= 3
        labels: { severity: warning }
        annotations:
          summary: "Runtime {{ $labels.runtime }} on {{ $labels.instance }} keeps crashing. The gateway's log says why."

      - alert: TurngateFewDescriptors
        expr: process_open_fds{job="turngate"} / process_max_fds > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its file descriptors."

      - alert: TurngateWebhooksLate
        expr: max by (job, receiver) (turngate_webhook_oldest_seconds) > 900
        labels: { severity: warning }
        annotations:
          summary: "A webhook has waited {{ $value | humanizeDuration }} for webhooks[{{ $labels.receiver }}]."

      - alert: TurngateWebhooksDropped
        expr: sum by (job, receiver) (increase(turngate_webhooks_total{outcome="dropped"}[15m])) > 0
        labels: { severity: critical }
        annotations:
          summary: "Webhooks for webhooks[{{ $labels.receiver }}] were given up, and will never be sent."
