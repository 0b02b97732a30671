format: 1
latency_budget_ms: 400
trigger: {frames: 1, of: 1}
hold_s: 0.1
sources:
  front:
    topic: detections
    type: vision_msgs/msg/Detection2DArray
    threshold: 0.8
    timeout_s: 0.6
    band: {bottom: 0.3, clear_below: 0.3, hazard_from: 0.7, pending: stop}
    verifier:
      model:
        path: /tmp/amr_9/red.onnx
        image_topic: image
        size_px: [8, 8]
        outputs: classifier
        class_index: 0
        image_type: sensor_msgs/msg/Image
        crop: false
        crop_margin: 0.2
        letterbox: false
        layout: nchw
        channels: rgb
        divide_by: 255.0
        mean: [0.0, 0.0, 0.0]
        std: [1.0, 1.0, 1.0]
        activation: none
        providers: [CPUExecutionProvider]
        threads: 1
provenance: {}
