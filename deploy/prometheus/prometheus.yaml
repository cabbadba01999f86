global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files: [rules.yaml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

scrape_configs:
  - job_name: vqmon
    authorization:
      credentials_file: /tmp/vqmon-token
    static_configs:
      - targets: [vqmon:8765]
