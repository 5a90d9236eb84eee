# Run with `promtool test rules`. Each test has instances that must stay quiet.
rule_files:
  - alerts.yml

tests:
  - name: a halt fires, and a restart or another job does not
    interval: 1m
    input_series:
      - series: 'up{job="rowferry", instance="halted"}'
        values: 1 1 0+0x10
      - series: 'up{job="rowferry", instance="restarted"}'
        values: 1 1 1 0 1+0x10
      - series: 'up{job="node", instance="other"}'
        values: 0+0x12
    alert_rule_test:
      - {eval_time: 3m, alertname: RowferryHalted, exp_alerts: []}
      - eval_time: 5m
        alertname: RowferryHalted
        exp_alerts:
          - exp_labels: {job: rowferry, instance: halted, severity: critical}
            exp_annotations:
              summary: rowferry on halted has halted or is not running
              runbook: docs/operations.md#rowferryhalted

  - name: lasting lag fires, unless the pipeline is paused
    interval: 1m
    input_series:
      - series: 'rowferry_lag_seconds{job="rowferry", instance="behind"}'
        values: 0+60x400
      - series: 'rowferry_state{job="rowferry", instance="behind", state="paused"}'
        values: 0+0x400
      - series: 'rowferry_lag_seconds{job="rowferry", instance="spike"}'
        values: 0 0 0 0 0 0 0 0 0 200 200 0+0x5
      - series: 'rowferry_lag_seconds{job="rowferry", instance="paused"}'
        values: 0+60x400
      - series: 'rowferry_state{job="rowferry", instance="paused", state="paused"}'
        values: 1+0x400
    alert_rule_test:
      - {eval_time: 6m, alertname: RowferryLagging, exp_alerts: []}
      - eval_time: 10m
        alertname: RowferryLagging
        exp_alerts:
          - exp_labels: {job: rowferry, instance: behind, severity: warning}
            exp_annotations:
              summary: The target of behind is 10m 0s behind
              runbook: docs/operations.md#rowferrylagging
      - {eval_time: 5h, alertname: RowferryLeftPaused, exp_alerts: []}
      - eval_time: 6h10m
        alertname: RowferryLeftPaused
        exp_alerts:
          - exp_labels: {job: rowferry, instance: paused, state: paused, severity: warning}
            exp_annotations:
              summary: rowferry on paused has been paused for hours
              runbook: docs/operations.md#rowferryleftpaused

  - name: a lasting outage fires
    interval: 1m
    input_series:
      - series: 'rowferry_state{job="rowferry", instance="down", state="retrying"}'
        values: 1+0x10
      - series: 'rowferry_state{job="rowferry", instance="blip", state="retrying"}'
        values: 0 0 0 0 0 1 1 0
    alert_rule_test:
      - eval_time: 6m
        alertname: RowferryOutage
        exp_alerts:
          - exp_labels: {job: rowferry, instance: down, state: retrying, severity: warning}
            exp_annotations:
              summary: rowferry on down cannot reach its source or its target
              runbook: docs/operations.md#rowferryoutage

  - name: a growing slot fires, and a growing binlog only with lag
    interval: 1m
    input_series:
      - series: 'rowferry_source_retained_log_bytes{job="rowferry", instance="slot"}'
        values: 2147483648+17895697x60
      - series: 'rowferry_info{job="rowferry", instance="slot", source="postgres"}'
        values: 1+0x60
      - series: 'rowferry_source_retained_log_bytes{job="rowferry", instance="steady-slot"}'
        values: 2147483648+0x60
      - series: 'rowferry_info{job="rowferry", instance="steady-slot", source="postgres"}'
        values: 1+0x60
      - series: 'rowferry_source_retained_log_bytes{job="rowferry", instance="small-slot"}'
        values: 0+1000x60
      - series: 'rowferry_info{job="rowferry", instance="small-slot", source="postgres"}'
        values: 1+0x60
      - series: 'rowferry_source_retained_log_bytes{job="rowferry", instance="binlog"}'
        values: 2147483648+17895697x60
      - series: 'rowferry_lag_seconds{job="rowferry", instance="binlog"}'
        values: 0+0x60
      - series: 'rowferry_source_retained_log_bytes{job="rowferry", instance="unread-binlog"}'
        values: 2147483648+17895697x60
      - series: 'rowferry_lag_seconds{job="rowferry", instance="unread-binlog"}'
        values: 0+60x60
    alert_rule_test:
      - {eval_time: 20m, alertname: RowferryRetainedLogGrowing, exp_alerts: []}
      - eval_time: 1h
        alertname: RowferryRetainedLogGrowing
        exp_alerts:
          - exp_labels: {job: rowferry, instance: slot, severity: warning}
            exp_annotations:
              summary: The source of slot keeps 3GiB of log, and that is growing
              runbook: docs/operations.md#rowferryretainedloggrowing
          - exp_labels: {job: rowferry, instance: unread-binlog, severity: warning}
            exp_annotations:
              summary: The source of unread-binlog keeps 3GiB of log, and that is growing
              runbook: docs/operations.md#rowferryretainedloggrowing

  - name: little headroom fires, in bytes or in time
    interval: 1m
    input_series:
      - series: 'rowferry_source_retained_log_bytes{job="rowferry", instance="slot"}'
        values: 0+10x10
      - series: 'rowferry_source_log_headroom_bytes{job="rowferry", instance="slot"}'
        values: 100-10x10
      - series: 'rowferry_lag_seconds{job="rowferry", instance="binlog"}'
        values: 0+60x10
      - series: 'rowferry_source_log_headroom_seconds{job="rowferry", instance="binlog"}'
        values: 600-60x10
      - series: 'rowferry_source_retained_log_bytes{job="rowferry", instance="lost"}'
        values: 0+0x10
      - series: 'rowferry_source_log_headroom_bytes{job="rowferry", instance="lost"}'
        values: 9+0x6 0+0x3
      - series: 'rowferry_lag_seconds{job="rowferry", instance="current"}'
        values: 0+0x10
      - series: 'rowferry_source_log_headroom_seconds{job="rowferry", instance="current"}'
        values: 600+0x10
    alert_rule_test:
      - {eval_time: 7m, alertname: RowferryLogAboutToBeLost, exp_alerts: []}
      - eval_time: 10m
        alertname: RowferryLogAboutToBeLost
        exp_alerts:
          - exp_labels: {job: rowferry, instance: slot, severity: critical}
            exp_annotations:
              summary: The source of slot will soon give up log that has not been read
              runbook: docs/operations.md#rowferrylogabouttobelost
          - exp_labels: {job: rowferry, instance: lost, severity: critical}
            exp_annotations:
              summary: The source of lost will soon give up log that has not been read
              runbook: docs/operations.md#rowferrylogabouttobelost
          - exp_labels: {job: rowferry, instance: binlog, severity: critical}
            exp_annotations:
              summary: The source of binlog will soon give up log that has not been read
              runbook: docs/operations.md#rowferrylogabouttobelost

  - name: parked rows fire until they are mended
    interval: 1m
    input_series:
      - series: 'rowferry_parked_rows{job="rowferry", instance="shop"}'
        values: 0 3+0x8 0 0
    alert_rule_test:
      - eval_time: 7m
        alertname: RowferryParkedRows
        exp_alerts:
          - exp_labels: {job: rowferry, instance: shop, severity: warning}
            exp_annotations:
              summary: 3 bad rows are missing from the target of shop
              runbook: docs/operations.md#rowferryparkedrows
      - {eval_time: 11m, alertname: RowferryParkedRows, exp_alerts: []}

  - name: differences fire until they are repaired
    interval: 1m
    input_series:
      - series: 'rowferry_verify_unrepaired_rows{job="rowferry", instance="shop", table="orders"}'
        values: 0 7 7 0
      - series: 'rowferry_verify_unrepaired_rows{job="rowferry", instance="shop", table="users"}'
        values: 0+0x3
    alert_rule_test:
      - eval_time: 2m
        alertname: RowferryVerifyDifferences
        exp_alerts:
          - exp_labels: {job: rowferry, instance: shop, table: orders, severity: critical}
            exp_annotations:
              summary: 7 rows of orders on shop differ from the source
              runbook: docs/operations.md#rowferryverifydifferences
      - {eval_time: 3m, alertname: RowferryVerifyDifferences, exp_alerts: []}

  - name: a refused reload fires unless the file is mended
    interval: 1m
    input_series:
      - series: 'rowferry_reload_failed{job="rowferry", instance="left"}'
        values: 1+0x10
      - series: 'rowferry_reload_failed{job="rowferry", instance="mended"}'
        values: 1 1 0+0x8
    alert_rule_test:
      - eval_time: 6m
        alertname: RowferryReloadRefused
        exp_alerts:
          - exp_labels: {job: rowferry, instance: left, severity: warning}
            exp_annotations:
              summary: rowferry on left runs on other settings than its file has
              runbook: docs/operations.md#rowferryreloadrefused
