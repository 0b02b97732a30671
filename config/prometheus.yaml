# A Prometheus beside one node that was started with `-p metrics_port:=9464`:
#   prometheus --config.file config/prometheus.yaml --web.listen-address 127.0.0.1:9090
global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - prometheus_alerts.yaml

scrape_configs:
  - job_name: decision_node  # The rules and the dashboard select this name.
    static_configs:
      # One target for each robot. To be reached from another host, a node needs metrics_address.
      - targets: ["127.0.0.1:9464"]
