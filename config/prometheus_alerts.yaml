# Alert rules for the node's metrics. docs/monitoring.md lists the metrics.
groups:
  - name: decision_node
    rules:
      - alert: DecisionNodeDown
        expr: up{job="decision_node"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: DecisionNodeStalled
        expr: decision_node_health_age_seconds > 5
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} answers, but its decision loop has stopped reporting."

      - alert: DecisionNodeFault
        expr: decision_node_cause{cause=~"fault|clock|invalid|overload|stale"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is held by the cause {{ $labels.cause }}."

      - alert: DecisionNodeMissedStop
        expr: increase(decision_node_episodes_total{kind="missed_stop_mark"}[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "An operator marked a missed stop on {{ $labels.instance }}; review its rollout."

      # The node's own test stays valid however often it is read, so this needs no `for`.
      - alert: DecisionNodeOverBudget
        expr: decision_node_alarm == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is over its hourly budget for {{ $labels.kind }}."

      - alert: DecisionNodeOverruns
        expr: rate(decision_node_overruns_total[5m]) / rate(decision_node_frames_total[5m]) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of {{ $labels.source }}'s frames on {{ $labels.instance }} are late."

      - alert: DecisionNodeNotRecording
        expr: decision_node_recorder_healthy == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot write its rollout; check the disk."

      - alert: DecisionNodeScoreDrift
        expr: decision_node_drifting == 1
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.source }}'s scores on {{ $labels.instance }} differ from the tuning data's."
