# The hall's robot with the fixed zones that tools/best_zone.py chose. They count from each camera.
format: 1
latency_budget_ms: 150
hold_s: 0.5
robot:  # so that commands take the same way as under stopping_path.yaml
  footprint: [[0.35, 0.3], [0.35, -0.3], [-0.35, -0.3], [-0.35, 0.3]]
  braking_mps2: 1.0
  reaction_s: 0.4
  margin_m: 0.15
  odometry_topic: /odom
  command_topic: /sim/robot/cmd_vel_in
sources:
  front:
    topic: /front/detections
    type: vision_msgs/msg/Detection3DArray
    classes: [person]
    threshold: 0.355
    zone: {x_m: [0, 2.5], y_m: [-1.6, 1.6]}
    tracking: {memory_s: 1}
  rear:
    topic: /rear/detections
    type: vision_msgs/msg/Detection3DArray
    classes: [person]
    threshold: 0.355
    zone: {x_m: [0, 1.25], y_m: [-0.6, 0.6]}
    tracking: {memory_s: 1}
