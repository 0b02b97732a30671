# Policies by their id, each as it is written. Together they use every key. Add one for a new key;
# never change one that is here, as its id is in users' rollouts.
c99e07496228:
  format: 1
  latency_budget_ms: 100.0
  trigger: {frames: 1, of: 1}
  hold_s: 0.5
  sources:
    front: {topic: /score, type: std_msgs/msg/Float32, threshold: 0.5, timeout_s: 0.3}
  provenance: {}
5705e9c0f334:
  format: 1
  latency_budget_ms: 100.0
  trigger: {frames: 1, of: 1}
  hold_s: 0
  sources:
    front:
      topic: /detections
      type: vision_msgs/msg/Detection2DArray
      threshold: 1
      timeout_s: 0.3
      calibration: {method: platt, a: 1, b: 0, empty: 0.0}
      band: {bottom: 0.2, clear_below: 0, hazard_from: 0.7, pending: stop}
      verifier:
        model:
          path: detr.onnx
          image_topic: /camera/image_raw
          size_px: [320, 240]
          outputs: detr
          class_index: 1
          image_type: sensor_msgs/msg/Image
          crop: false
          crop_margin: 0.2
          letterbox: false
          layout: nchw
          channels: rgb
          divide_by: 255.0
          mean: [0.0, 0.0, 0.0]
          std: [1.0, 1.0, 1.0]
          providers: [CPUExecutionProvider]
          threads: 1
  provenance: {}
adc46b54f5ac:
  format: 1
  latency_budget_ms: 120
  trigger: {frames: 2, of: 3}
  hold_s: 0.4
  sources:
    rear:
      topic: /boxes
      type: darknet_ros_msgs/msg/BoundingBoxes
      classes: [person, 0]
      zone:
        x_px: [940, null]
        y_px: [0, 700.5]
        min_height_px: 0
        x_m: [0, 20]
        y_m: [-4, 4]
        z_m: [null, 2]
      preset: darknet_ros
      fields: {bottom_px: 'boxes[].bottom_px', center_x_px: 'boxes[].center_x_px',
        center_y_px: 'boxes[].center_y_px', class: 'boxes[].class', class_id: 'boxes[].class_id',
        height_px: 'boxes[].height_px', left_px: 'boxes[].left_px', list: 'boxes[].list',
        right_px: 'boxes[].right_px', score: 'boxes[].score', stamp: 'boxes[].stamp',
        top_px: 'boxes[].top_px', width_px: 'boxes[].width_px', x_m: 'boxes[].x_m',
        y_m: 'boxes[].y_m', z_m: 'boxes[].z_m'}
      scale: percent
      liveness: {topic: found, type: darknet_ros_msgs/msg/ObjectCount, count: count,
        stamp: header.stamp, camera_topic: /camera/image, camera_type: sensor_msgs/msg/Image}
      threshold: 0.6
      timeout_s: 0.25
      detector_id: small-2026-11
      calibration: {method: platt, a: 1.2, b: -0.4, empty: 0.02}
      band: {bottom: 0.2, clear_below: 0.1, hazard_from: 0.7, pending: wait}
      verifier:
        model:
          path: models/yolo.onnx
          image_topic: /camera/image_raw
          size_px: [320, 240]
          outputs: yolo_nms
          class_index: 0
          sha256: abababababababababababababababababababababababababababababababab
          image_type: sensor_msgs/msg/CompressedImage
          crop: true
          crop_margin: 0
          letterbox: true
          layout: nhwc
          channels: bgr
          divide_by: 1
          mean: [0.485, 0.456, 0.406]
          std: [0.229, 0.224, 0.225]
          activation: none
          providers: [CUDAExecutionProvider, CPUExecutionProvider]
          threads: 2
    front:
      topic: ~/detections
      type: vision_msgs/msg/Detection2DArray
      scale: unit
      threshold: 0.3
      timeout_s: 0.3
      calibration:
        method: isotonic
        scores: [0.2, 0.8]
        probabilities: [0.1, 0.9]
        empty: 0.01
      verifier:
        detector:
          topic: /boxes
          type: darknet_ros_msgs/msg/BoundingBoxes
          classes: [person, 0]
          zone:
            x_px: [940, null]
            y_px: [0, 700.5]
            min_height_px: 0
            x_m: [0, 20]
            y_m: [-4, 4]
            z_m: [null, 2]
          preset: darknet_ros
          fields: {score: 'boxes[].p'}
          scale: logit
          liveness: {topic: found, type: darknet_ros_msgs/msg/ObjectCount, count: count,
            stamp: header.stamp}
  provenance: {certificate: uncertified, site: Zürich, empty: null}
ffae2dd79bca:
  format: 1
  latency_budget_ms: 100.0
  trigger: {frames: 1, of: 1}
  hold_s: 0.5
  robot:
    footprint:
    - [0.4, 0.3]
    - [0.4, -0.3]
    - [-0.4, 0.0]
    braking_mps2: 1.2
    acceleration_mps2: 0.6
    reaction_s: 0.6
    margin_m: 0.15
    object_radius_m: 0.3
    frame: base
    odometry_topic: wheels
    command_topic: planned
    slow: false
  sources:
    front:
      topic: boxes
      type: vision_msgs/msg/Detection2DArray
      zone: stopping_path
      view_deg: [-40, 45]
      camera_info_topic: info
      rectified: true
      mount:
        xyz_m: [0.3, 0, 0.5]
        rpy_deg: [0, 10, 0]
      tracking: {evidence_s: 0.2, memory_s: 2, blind_memory_s: 20}
      threshold: 0.4
      timeout_s: 0.3
  provenance: {}
e29263f2f9d4:
  format: 1
  latency_budget_ms: 100.0
  trigger: {frames: 1, of: 1}
  hold_s: 0.5
  robot: {radius_m: 0.3, braking_mps2: 1, reaction_s: 0.4, margin_m: 0, object_radius_m: 0.25,
    frame: base_link, odometry_topic: odom, command_topic: cmd_vel_in, slow: true}
  sources:
    front:
      topic: objects
      type: vision_msgs/msg/Detection3DArray
      zone: stopping_path
      view_deg: 87
      tracking: {evidence_s: 0.0, memory_s: 3.0, blind_memory_s: 30.0}
      threshold: 0.4
      timeout_s: 0.3
  provenance: {}
