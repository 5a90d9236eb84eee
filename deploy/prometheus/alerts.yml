groups:
  - name: rowferry
    rules:
      # A daemon that halts exits, and systemd leaves it so.
      - alert: RowferryHalted
        expr: up{job=~"rowferry.*"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "rowferry on {{ $labels.instance }} has halted or is not running"
          runbook: docs/operations.md#rowferryhalted

      - alert: RowferryLagging
        expr: |
          rowferry_lag_seconds > 60
          unless on (job, instance) rowferry_state{state="paused"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The target of {{ $labels.instance }} is {{ $value | humanizeDuration }} behind"
          runbook: docs/operations.md#rowferrylagging

      - alert: RowferryOutage
        expr: rowferry_state{state="retrying"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "rowferry on {{ $labels.instance }} cannot reach its source or its target"
          runbook: docs/operations.md#rowferryoutage

      - alert: RowferryLeftPaused
        expr: rowferry_state{state="paused"} == 1
        for: 6h
        labels:
          severity: warning
        annotations:
          summary: "rowferry on {{ $labels.instance }} has been paused for hours"
          runbook: docs/operations.md#rowferryleftpaused

      # A slot holds only what we need. A binlog grows anyway, which matters only if we are behind.
      - alert: RowferryRetainedLogGrowing
        expr: |
          rowferry_source_retained_log_bytes > 2^30
          and delta(rowferry_source_retained_log_bytes[15m]) > 0
          and on (job, instance) (rowferry_info{source="postgres"} or rowferry_lag_seconds > 300)
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "The source of {{ $labels.instance }} keeps {{ $value | humanize1024 }}B of log, and that is growing"
          runbook: docs/operations.md#rowferryretainedloggrowing

      # Three quarters of the source's limit is used.
      - alert: RowferryLogAboutToBeLost
        expr: |
          rowferry_source_log_headroom_bytes <= rowferry_source_retained_log_bytes / 3
          or rowferry_source_log_headroom_seconds < rowferry_lag_seconds / 3
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The source of {{ $labels.instance }} will soon give up log that has not been read"
          runbook: docs/operations.md#rowferrylogabouttobelost

      - alert: RowferryParkedRows
        expr: rowferry_parked_rows > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} bad rows are missing from the target of {{ $labels.instance }}"
          runbook: docs/operations.md#rowferryparkedrows

      - alert: RowferryVerifyDifferences
        expr: rowferry_verify_unrepaired_rows > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $value }} rows of {{ $labels.table }} on {{ $labels.instance }} differ from the source"
          runbook: docs/operations.md#rowferryverifydifferences

      - alert: RowferryReloadRefused
        expr: rowferry_reload_failed == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "rowferry on {{ $labels.instance }} runs on other settings than its file has"
          runbook: docs/operations.md#rowferryreloadrefused
