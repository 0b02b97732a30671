format: 1
latency_budget_ms: 400
trigger: {frames: 1, of: 1}
hold_s: 0.1
robot:
  footprint:
  - [0.4, 0.3]
  - [0.4, -0.3]
  - [-0.4, -0.3]
  - [-0.4, 0.3]
  braking_mps2: 2.0
  reaction_s: 0.7
  margin_m: 0.15
  object_radius_m: 0.25
  frame: base_link
  odometry_topic: odom
  command_topic: cmd_vel_in
  slow: true
sources:
  front:
    topic: detections
    type: vision_msgs/msg/Detection3DArray
    classes: [person]
    zone: stopping_path
    view_deg: 87
    mount:
      xyz_m: [0.0, 0.0, 0.5]
      rpy_deg: [0.0, 0.0, 0.0]
    tracking: {evidence_s: 0.0, memory_s: 0.5, blind_memory_s: 0.5}
    threshold: 0.5
    timeout_s: 0.6
provenance: {}
