# The starting policy for the synthetic detector: 10 frames a second, each 50 ms old.
format: 1
latency_budget_ms: 100
hold_s: 0.5
sources:
  synthetic:
    topic: /detections
    type: vision_msgs/msg/Detection2DArray
    classes: [person]
    zone: {x_px: [122, 198], min_height_px: 114}  # the lane, up to 1.6 m from the bumper
    timeout_s: 0.3
    threshold: 0.5
