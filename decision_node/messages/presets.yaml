# Field paths for known detectors. A source takes the first entry that lists its type, or has the
# name in its `preset`, and whose paths all exist in the message's layout. `hints` are further
# paths, which a policy cannot give: they show where a driver did not fill a field as meant.

- name: vision_msgs  # Humble and later
  types: [vision_msgs/msg/Detection2DArray]
  fields: &vision_2d
    list: detections
    score: results[].hypothesis.score
    class: results[].hypothesis.class_id
    center_x_px: bbox.center.position.x
    center_y_px: bbox.center.position.y
    width_px: bbox.size_x
    height_px: bbox.size_y

- name: vision_msgs  # Galactic
  types: [vision_msgs/msg/Detection2DArray]
  fields: &galactic_2d
    <<: *vision_2d
    center_x_px: bbox.center.x
    center_y_px: bbox.center.y

- name: vision_msgs  # Foxy and ROS 1
  types: [vision_msgs/msg/Detection2DArray]
  fields:
    <<: *galactic_2d
    score: results[].score
    class: results[].id

- name: vision_msgs  # Galactic and later
  types: [vision_msgs/msg/Detection3DArray]
  fields: &vision_3d
    list: detections
    score: results[].hypothesis.score
    class: results[].hypothesis.class_id
    x_m: bbox.center.position.x
    y_m: bbox.center.position.y
    z_m: bbox.center.position.z
  hints: &box_size {size_y: bbox.size.y, size_z: bbox.size.z}

- name: vision_msgs  # Foxy and ROS 1
  types: [vision_msgs/msg/Detection3DArray]
  fields:
    <<: *vision_3d
    score: results[].score
    class: results[].id
  hints: *box_size

- name: vision_msgs  # Galactic and later
  types: &classifications
    - vision_msgs/msg/Classification
    - vision_msgs/msg/Classification2D
    - vision_msgs/msg/Classification3D
  fields: {list: results, score: score, class: class_id}

- name: vision_msgs  # Foxy and ROS 1
  types: *classifications
  fields: {list: results, score: score, class: id}

- name: std_msgs
  types: [std_msgs/msg/Float32, std_msgs/msg/Float64]
  fields: {score: data}

- name: std_msgs
  types: [std_msgs/msg/Float32MultiArray, std_msgs/msg/Float64MultiArray]
  fields: {score: "data[]"}

- name: isaac_ros
  fields: *vision_2d

- name: depthai
  fields: *vision_2d

- name: depthai  # Spatial detections keep pixels in the 3D box, and metres in the first result.
  optical: true
  fields:
    <<: *vision_2d
    width_px: bbox.size.x
    height_px: bbox.size.y
    x_m: results[0].pose.pose.position.x
    y_m: results[0].pose.pose.position.y
    z_m: results[0].pose.pose.position.z

- name: yolo_ros
  types: [yolo_msgs/msg/DetectionArray, yolov8_msgs/msg/DetectionArray]
  fields: &yolo
    list: detections
    score: score
    class: class_name
    class_id: class_id
    center_x_px: bbox.center.position.x
    center_y_px: bbox.center.position.y
    width_px: bbox.size.x
    height_px: bbox.size.y

# Only on request: the 2D topic has the same type, and there every position is zero.
- name: yolo_ros_3d
  fields:
    <<: *yolo
    x_m: bbox3d.center.position.x
    y_m: bbox3d.center.position.y
    z_m: bbox3d.center.position.z

- name: zed  # label_id identifies an object, not a class.
  types: [zed_msgs/msg/ObjectsStamped, zed_interfaces/msg/ObjectsStamped]
  scale: percent
  fields:
    list: objects
    score: confidence
    class: label
    left_px: bounding_box_2d.corners[0].kp[0]
    top_px: bounding_box_2d.corners[0].kp[1]
    right_px: bounding_box_2d.corners[2].kp[0]
    bottom_px: bounding_box_2d.corners[2].kp[1]
    x_m: position[0]
    y_m: position[1]
    z_m: position[2]

- name: darknet_ros
  types: [darknet_ros_msgs/msg/BoundingBoxes]
  liveness_type: darknet_ros_msgs/msg/ObjectCount
  fields: &darknet
    list: bounding_boxes
    score: probability
    class: class_id
    class_id: id
    stamp: image_header.stamp
    left_px: xmin
    top_px: ymin
    right_px: xmax
    bottom_px: ymax

- name: darknet_ros  # ROS 1
  types: [darknet_ros_msgs/msg/BoundingBoxes]
  liveness_type: darknet_ros_msgs/msg/ObjectCount
  fields:
    <<: *darknet
    class: Class

# Some detectors set every label's probability to 1; others fill only that, and no existence.
- name: autoware
  types:
    - autoware_perception_msgs/msg/DetectedObjects
    - autoware_auto_perception_msgs/msg/DetectedObjects
  fields:
    list: objects
    score: existence_probability
    class: classification[].label
    x_m: kinematics.pose_with_covariance.pose.position.x
    y_m: kinematics.pose_with_covariance.pose.position.y
    z_m: kinematics.pose_with_covariance.pose.position.z
  hints: {spare_score: "classification[].probability"}
