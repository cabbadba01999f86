# vqmon raises its own alerts. These cover what it cannot say of itself, or does not alert on.
groups:
  - name: vqmon
    rules:
      - alert: VqmonDown
        expr: up{job="vqmon"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: vqmon does not answer, so none of its alerts can fire.
      - alert: VqmonStoreDown
        expr: vqmon_store_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: vqmon cannot reach ClickHouse. Events wait in Kafka and the spools.
      - alert: VqmonStoreDamaged
        expr: sum(vqmon_store_damage) > 0
        labels: {severity: critical}
        annotations:
          summary: vqmon's store is damaged, which may keep its own alerts from firing. Run vqmon doctor.
      - alert: VqmonIngestLags
        expr: vqmon_ingest_lag_seconds > 300
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Calls reach the store over five minutes late.
      - alert: VqmonDropsEvents
        expr: vqmon_last_day_dropped_events > 0
        labels: {severity: warning}
        annotations:
          summary: "Senders gave up events in the last day: {{ $labels.reason }}."
