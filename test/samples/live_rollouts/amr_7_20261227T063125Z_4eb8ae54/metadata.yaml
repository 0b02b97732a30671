rosbag2_bagfile_information:
  version: 5
  storage_identifier: mcap
  starting_time: {nanoseconds_since_epoch: 1798353085503054333}
  duration: {nanoseconds: 6000556106}
  message_count: 201
  topics_with_message_count:
  - topic_metadata: {name: /decision_node/rollout, type: std_msgs/msg/String, serialization_format: cdr,
      offered_qos_profiles: ''}
    message_count: 1
  - topic_metadata: {name: /decision_node/journal, type: std_msgs/msg/String, serialization_format: cdr,
      offered_qos_profiles: ''}
    message_count: 95
  - topic_metadata: {name: /test_amr/detections, type: vision_msgs/msg/Detection2DArray,
      serialization_format: cdr, offered_qos_profiles: '[{"history": 3, "depth": 0,
        "reliability": 1, "durability": 2, "deadline": {"sec": 9223372036, "nsec":
        854775807}, "lifespan": {"sec": 9223372036, "nsec": 854775807}, "liveliness":
        1, "liveliness_lease_duration": {"sec": 9223372036, "nsec": 854775807}, "avoid_ros_namespace_conventions":
        false}]'}
    message_count: 23
  - topic_metadata: {name: /test_amr/lidar, type: vision_msgs/msg/Detection2DArray,
      serialization_format: cdr, offered_qos_profiles: '[{"history": 3, "depth": 0,
        "reliability": 1, "durability": 2, "deadline": {"sec": 9223372036, "nsec":
        854775807}, "lifespan": {"sec": 9223372036, "nsec": 854775807}, "liveliness":
        1, "liveliness_lease_duration": {"sec": 9223372036, "nsec": 854775807}, "avoid_ros_namespace_conventions":
        false}]'}
    message_count: 13
  - topic_metadata: {name: /test_amr/rear, type: vision_msgs/msg/Detection2DArray,
      serialization_format: cdr, offered_qos_profiles: '[{"history": 3, "depth": 0,
        "reliability": 1, "durability": 2, "deadline": {"sec": 9223372036, "nsec":
        854775807}, "lifespan": {"sec": 9223372036, "nsec": 854775807}, "liveliness":
        1, "liveliness_lease_duration": {"sec": 9223372036, "nsec": 854775807}, "avoid_ros_namespace_conventions":
        false}]'}
    message_count: 0
  - topic_metadata: {name: /test_amr/rear_count, type: std_msgs/msg/Int32, serialization_format: cdr,
      offered_qos_profiles: '[{"history": 3, "depth": 0, "reliability": 1, "durability":
        2, "deadline": {"sec": 9223372036, "nsec": 854775807}, "lifespan": {"sec":
        9223372036, "nsec": 854775807}, "liveliness": 1, "liveliness_lease_duration":
        {"sec": 9223372036, "nsec": 854775807}, "avoid_ros_namespace_conventions":
        false}]'}
    message_count: 23
  - topic_metadata: {name: /test_amr/hazard, type: std_msgs/msg/Bool, serialization_format: cdr,
      offered_qos_profiles: '[{"history": 3, "depth": 0, "reliability": 1, "durability":
        2, "deadline": {"sec": 9223372036, "nsec": 854775807}, "lifespan": {"sec":
        9223372036, "nsec": 854775807}, "liveliness": 1, "liveliness_lease_duration":
        {"sec": 9223372036, "nsec": 854775807}, "avoid_ros_namespace_conventions":
        false}]'}
    message_count: 23
  - topic_metadata: {name: /test_amr/odom, type: nav_msgs/msg/Odometry, serialization_format: cdr,
      offered_qos_profiles: '[{"history": 3, "depth": 0, "reliability": 1, "durability":
        2, "deadline": {"sec": 9223372036, "nsec": 854775807}, "lifespan": {"sec":
        9223372036, "nsec": 854775807}, "liveliness": 1, "liveliness_lease_duration":
        {"sec": 9223372036, "nsec": 854775807}, "avoid_ros_namespace_conventions":
        false}]'}
    message_count: 23
  compression_format: ''
  compression_mode: ''
  relative_file_paths: [amr_7_20261227T063125Z_4eb8ae54_0.mcap]
  files:
  - path: amr_7_20261227T063125Z_4eb8ae54_0.mcap
    starting_time: {nanoseconds_since_epoch: 1798353085503054333}
    duration: {nanoseconds: 6000556106}
    message_count: 201
