rosbag2_bagfile_information:
  version: 5
  storage_identifier: mcap
  starting_time: {nanoseconds_since_epoch: 1003975000000}
  duration: {nanoseconds: 650000000}
  message_count: 13
  topics_with_message_count:
  - topic_metadata: {name: /decision_node/rollout, type: std_msgs/msg/String, serialization_format: cdr,
      offered_qos_profiles: ''}
    message_count: 1
  - topic_metadata: {name: /decision_node/journal, type: std_msgs/msg/String, serialization_format: cdr,
      offered_qos_profiles: ''}
    message_count: 5
  - topic_metadata: {name: /test_amr/detections, type: vision_msgs/msg/Detection2DArray,
      serialization_format: cdr, offered_qos_profiles: '[{"history": 3, "depth": 0,
        "reliability": 1, "durability": 2, "deadline": {"sec": 9223372036, "nsec":
        854775807}, "lifespan": {"sec": 9223372036, "nsec": 854775807}, "liveliness":
        1, "liveliness_lease_duration": {"sec": 9223372036, "nsec": 854775807}, "avoid_ros_namespace_conventions":
        false}]'}
    message_count: 3
  - topic_metadata: {name: /test_amr/hazard, type: std_msgs/msg/Bool, serialization_format: cdr,
      offered_qos_profiles: '[{"history": 3, "depth": 0, "reliability": 1, "durability":
        2, "deadline": {"sec": 9223372036, "nsec": 854775807}, "lifespan": {"sec":
        9223372036, "nsec": 854775807}, "liveliness": 1, "liveliness_lease_duration":
        {"sec": 9223372036, "nsec": 854775807}, "avoid_ros_namespace_conventions":
        false}]'}
    message_count: 4
  compression_format: ''
  compression_mode: ''
  relative_file_paths: [amr_8_20261227T063156Z_3cc4d813_0.mcap]
  files:
  - path: amr_8_20261227T063156Z_3cc4d813_0.mcap
    starting_time: {nanoseconds_since_epoch: 1003975000000}
    duration: {nanoseconds: 650000000}
    message_count: 13
