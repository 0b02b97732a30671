format: 1
latency_budget_ms: 120
trigger: {frames: 2, of: 3}
hold_s: 0.4
sources:
  front:
    topic: /detections
    type: vision_msgs/msg/Detection2DArray
    detector_id: small-2026-11
    classes: [person, 0]
    zone: {x_px: [940, null], min_height_px: 162}
    timeout_s: 0.25
    threshold: 0.6
    calibration: {method: platt, a: 1.2, b: -0.4}
    band: {bottom: 0.2, clear_below: 0.1, hazard_from: 0.7, pending: wait}
    verifier:
      model:
        path: detr.onnx
        image_topic: /camera/image_raw
        size_px: [320, 240]
        outputs: detr
        class_index: 1
  rear:
    topic: boxes
    type: darknet_ros_msgs/msg/BoundingBoxes
    fields: {score: "bounding_boxes[].probability", stamp: image_header.stamp}
    scale: unit
    liveness: {topic: found, type: darknet_ros_msgs/msg/ObjectCount, count: count}
    threshold: 3e-1
    calibration: {method: isotonic, scores: [0.2, 0.8], probabilities: [0.1, 0.9], empty: 0.01}
provenance: {certificate: uncertified, review_by: 2027-06-01}
