# The least that Prometheus needs. The alerts and the dashboard know a daemon by its job's name.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: rowferry
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:9464"]
