# The starting policy for DETR on a CPU: at most 5 frames a second, each 200 ms old or more.
format: 1
latency_budget_ms: 600
hold_s: 0.5
sources:
  onnx:
    topic: /detections
    type: vision_msgs/msg/Detection2DArray
    classes: [person]
    zone: {x_px: [122, 198], min_height_px: 114}  # the lane, up to 1.6 m from the bumper
    timeout_s: 0.6
    threshold: 0.5
