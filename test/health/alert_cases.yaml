# Unit tests of the alert rules, for `promtool test rules`. Robot "good" must never alert.
rule_files: [../../config/prometheus_alerts.yaml]
evaluation_interval: 30s
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="decision_node",instance="good"}', values: 1x40}
      - {series: 'up{job="another",instance="good"}', values: 0x40}
      - {series: 'decision_node_health_age_seconds{instance="good"}', values: 1x40}
      - {series: 'decision_node_cause{instance="good",cause="hazard"}', values: 1x40}
      - {series: 'decision_node_cause{instance="good",cause="stale"}', values: 0x32 1 0x6}
      - {series: 'decision_node_episodes_total{instance="good",kind="stop"}', values: 0+1x40}
      - {series: 'decision_node_episodes_total{instance="good",kind="missed_stop_mark"}', values: 0x5 1x35}
      - {series: 'decision_node_alarm{instance="good",kind="stop"}', values: 0x40}
      - {series: 'decision_node_frames_total{instance="good",source="front"}', values: 0+600x40}
      - {series: 'decision_node_overruns_total{instance="good",source="front"}', values: 0+3x40}
      - {series: 'decision_node_recorder_healthy{instance="good"}', values: 1x40}
      - {series: 'decision_node_drifting{instance="good",source="front"}', values: 0x20 1x20}

      - {series: 'up{job="decision_node",instance="bad"}', values: 0x40}
      - {series: 'decision_node_health_age_seconds{instance="bad"}', values: 0+60x40}
      - {series: 'decision_node_cause{instance="bad",cause="stale"}', values: 1x40}
      - {series: 'decision_node_episodes_total{instance="bad",kind="missed_stop_mark"}', values: 0x30 1x10}
      - {series: 'decision_node_alarm{instance="bad",kind="stop"}', values: 1x40}
      - {series: 'decision_node_frames_total{instance="bad",source="front"}', values: 0+600x40}
      - {series: 'decision_node_overruns_total{instance="bad",source="front"}', values: 0+12x40}
      - {series: 'decision_node_recorder_healthy{instance="bad"}', values: 0x40}
      - {series: 'decision_node_drifting{instance="bad",source="front"}', values: 1x40}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 33m30s
        exp_samples:
          - {labels: '{alertname="DecisionNodeDown",instance="bad"}', value: 1}
          - {labels: '{alertname="DecisionNodeStalled",instance="bad"}', value: 1}
          - {labels: '{alertname="DecisionNodeFault",instance="bad"}', value: 1}
          - {labels: '{alertname="DecisionNodeMissedStop",instance="bad"}', value: 1}
          - {labels: '{alertname="DecisionNodeOverBudget",instance="bad"}', value: 1}
          - {labels: '{alertname="DecisionNodeOverruns",instance="bad"}', value: 1}
          - {labels: '{alertname="DecisionNodeNotRecording",instance="bad"}', value: 1}
          - {labels: '{alertname="DecisionNodeScoreDrift",instance="bad"}', value: 1}
    alert_rule_test:
      - alertname: DecisionNodeFault
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: bad, cause: stale, severity: critical}
            exp_annotations: {summary: bad is held by the cause stale.}
