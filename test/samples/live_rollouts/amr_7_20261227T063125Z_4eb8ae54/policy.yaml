format: 1
latency_budget_ms: 600
trigger: {frames: 1, of: 1}
hold_s: 0.5
sources:
  front:
    topic: detections
    type: vision_msgs/msg/Detection2DArray
    classes: [person]
    zone:
      x_px: [200, 440]
      min_height_px: 80
    threshold: 0.8
    timeout_s: 0.6
    detector_id: small
    calibration: {method: platt, a: 1.2, b: -0.4, empty: 0.0}
    band: {bottom: 0.3, clear_below: 0.3, hazard_from: 0.7, pending: stop}
    verifier:
      detector: {topic: lidar, type: vision_msgs/msg/Detection2DArray}
  rear:
    topic: rear
    type: vision_msgs/msg/Detection2DArray
    liveness: {topic: rear_count, type: std_msgs/msg/Int32, count: data}
    threshold: 0.5
    timeout_s: 0.6
provenance: {}
