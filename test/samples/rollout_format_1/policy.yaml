format: 1
latency_budget_ms: 100.0
trigger: {frames: 1, of: 1}
hold_s: 0.1
sources:
  front:
    topic: /score
    type: std_msgs/msg/Float64
    threshold: 0.6
    timeout_s: 0.3
    band: {bottom: 0.3, clear_below: 0.2, hazard_from: 0.8, pending: stop}
provenance: {}
