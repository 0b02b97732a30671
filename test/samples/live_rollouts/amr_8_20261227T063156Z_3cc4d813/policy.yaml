format: 1
latency_budget_ms: 400
trigger: {frames: 1, of: 1}
hold_s: 0.2
sources:
  front:
    topic: detections
    type: vision_msgs/msg/Detection2DArray
    classes: [person]
    threshold: 0.5
    timeout_s: 0.6
    detector_id: small
provenance: {}
