# An example policy with a second opinion. Tune the band with `calibrate --max-escalation`,
# because a wrong clear is a missed person.
format: 1

# A verdict must arrive within this of the frame's stamp. A late one stops the robot.
latency_budget_ms: 400

sources:
  front:
    topic: /detections
    type: vision_msgs/msg/Detection2DArray
    classes: [person]

    # The band's top. From here up, the robot stops without asking.
    threshold: 0.9
    band:
      # Frames that score from here up to the threshold go to the verifier.
      bottom: 0.1
      # A verdict under clear_below clears that frame, and one from hazard_from is a hazard. In
      # between it is unsure, which stops the robot too and skips the trigger. So does an object in
      # the band that is only remembered, because no image can show it.
      clear_below: 0.5
      hazard_from: 0.9
      # `stop` halts until the verdict. `wait` keeps the last decision, for the budget at most.
      pending: stop

    verifier:
      # In place of `model`, a second detector is read like a source. Its verdict is its frame with
      # exactly the same stamp, and a liveness topic must have a count.
      # detector: {topic: /lidar/detections, type: vision_msgs/msg/Detection3DArray}

      # These values suit `decision-node export-detr`.
      model:
        # Relative to this file. The model has one input.
        path: detr.onnx
        # With `sha256`, the node refuses any other file. External weights are not covered.

        # The images that the detector saw, with the same stamps: RGB, BGR, mono, Bayer or YUV
        # 4:2:2, or as sensor_msgs/msg/CompressedImage, JPEG or PNG. Up to 50 megapixels.
        image_topic: /camera/image_raw
        image_type: sensor_msgs/msg/Image

        # The input's width and height. With `letterbox` the image keeps its proportions between
        # grey bars, as YOLO expects; otherwise it is stretched.
        size_px: [320, 240]
        letterbox: false

        # Without `crop`, an object anywhere in the image counts, also outside the zone. With it,
        # the model runs on each detection's box, widened by crop_margin, and the highest score
        # wins. Allow for four runs in the budget. Boxes must be in the image's own pixels.
        crop: false
        crop_margin: 0.2

        # The input is (pixel / divide_by - mean) / std. The others are nhwc and bgr.
        layout: nchw
        channels: rgb
        divide_by: 255
        mean: [0.485, 0.456, 0.406]
        std: [0.229, 0.224, 0.225]

        # yolo             any Ultralytics export but rotated boxes: whichever layout below fits
        # yolo_raw         [1, 4 + classes, boxes]
        # yolo_transposed  [1, boxes, 4 + classes]
        # yolo_nms         [1, boxes, 6]: corners, score and class
        # yolov5           [1, boxes, 5 + classes]
        # rtdetr           Ultralytics' RT-DETR, or the tensors of detr
        # detr             logits [1, queries, classes] and pred_boxes [1, queries, 4]
        # classifier       [1, classes]
        #
        # Keep an export's metadata: without it a wrong class_index can go unnoticed, and scores 0.
        # An export with NMS also scores 0 under its own `conf`, so export it with conf=0.01.
        outputs: detr
        class_index: 1

        # Or sigmoid, or none if the model already gives probabilities. The default is none for
        # Ultralytics' layouts. Otherwise it is softmax, or sigmoid for one class and for rtdetr.
        activation: softmax

        # onnxruntime's providers, each of which must start, and the threads for one run.
        providers: [CPUExecutionProvider]
        threads: 1
