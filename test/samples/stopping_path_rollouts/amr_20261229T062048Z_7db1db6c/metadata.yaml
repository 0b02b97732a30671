rosbag2_bagfile_information:
  version: 5
  storage_identifier: mcap
  starting_time: {nanoseconds_since_epoch: 1798525248101758120}
  duration: {nanoseconds: 2001480854}
  message_count: 270
  topics_with_message_count:
  - topic_metadata: {name: /decision_node/rollout, type: std_msgs/msg/String, serialization_format: cdr,
      offered_qos_profiles: ''}
    message_count: 1
  - topic_metadata: {name: /decision_node/journal, type: std_msgs/msg/String, serialization_format: cdr,
      offered_qos_profiles: ''}
    message_count: 143
  - topic_metadata: {name: /test_72cefdd0/detections, type: vision_msgs/msg/Detection3DArray,
      serialization_format: cdr, offered_qos_profiles: '[{"history": 3, "depth": 0,
        "reliability": 1, "durability": 2, "deadline": {"sec": 9223372036, "nsec":
        854775807}, "lifespan": {"sec": 9223372036, "nsec": 854775807}, "liveliness":
        1, "liveliness_lease_duration": {"sec": 9223372036, "nsec": 854775807}, "avoid_ros_namespace_conventions":
        false}]'}
    message_count: 30
  - topic_metadata: {name: /test_72cefdd0/odom, type: nav_msgs/msg/Odometry, serialization_format: cdr,
      offered_qos_profiles: '[{"history": 3, "depth": 0, "reliability": 1, "durability":
        2, "deadline": {"sec": 9223372036, "nsec": 854775807}, "lifespan": {"sec":
        9223372036, "nsec": 854775807}, "liveliness": 1, "liveliness_lease_duration":
        {"sec": 9223372036, "nsec": 854775807}, "avoid_ros_namespace_conventions":
        false}]'}
    message_count: 50
  - topic_metadata: {name: /test_72cefdd0/tf_static, type: tf2_msgs/msg/TFMessage,
      serialization_format: cdr, offered_qos_profiles: ''}
    message_count: 0
  - topic_metadata: {name: /test_72cefdd0/cmd_vel_in, type: geometry_msgs/msg/Twist,
      serialization_format: cdr, offered_qos_profiles: '[{"history": 3, "depth": 0,
        "reliability": 1, "durability": 2, "deadline": {"sec": 9223372036, "nsec":
        854775807}, "lifespan": {"sec": 9223372036, "nsec": 854775807}, "liveliness":
        1, "liveliness_lease_duration": {"sec": 9223372036, "nsec": 854775807}, "avoid_ros_namespace_conventions":
        false}]'}
    message_count: 20
  - topic_metadata: {name: /test_72cefdd0/hazard, type: std_msgs/msg/Bool, serialization_format: cdr,
      offered_qos_profiles: '[{"history": 3, "depth": 0, "reliability": 1, "durability":
        2, "deadline": {"sec": 9223372036, "nsec": 854775807}, "lifespan": {"sec":
        9223372036, "nsec": 854775807}, "liveliness": 1, "liveliness_lease_duration":
        {"sec": 9223372036, "nsec": 854775807}, "avoid_ros_namespace_conventions":
        false}]'}
    message_count: 26
  compression_format: ''
  compression_mode: ''
  relative_file_paths: [amr_20261229T062048Z_7db1db6c_0.mcap]
  files:
  - path: amr_20261229T062048Z_7db1db6c_0.mcap
    starting_time: {nanoseconds_since_epoch: 1798525248101758120}
    duration: {nanoseconds: 2001480854}
    message_count: 270
