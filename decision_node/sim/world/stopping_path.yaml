# The hall's robot with a stopping path. Each camera gives 10 frames a second, each 50 ms old.
# blind_memory_s is cut from 30 s to the 3 s of memory_s, which suits people who soon walk on. The
# robot then forgets someone who stands for longer where neither camera looks.
format: 1
latency_budget_ms: 150
hold_s: 0.5
robot:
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
    threshold: 0.355  # as tuned in the aisle, whose detector makes the same errors
    zone: stopping_path
    view_deg: 90
    mount: {xyz_m: [-0.25, 0, 0.9]}
    tracking: {blind_memory_s: 3}
  rear:
    topic: /rear/detections
    type: vision_msgs/msg/Detection3DArray
    classes: [person]
    threshold: 0.355
    zone: stopping_path
    view_deg: 90
    mount: {xyz_m: [0.25, 0, 0.9], rpy_deg: [0, 0, 180]}
    tracking: {blind_memory_s: 3}
