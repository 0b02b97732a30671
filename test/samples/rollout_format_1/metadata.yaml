rosbag2_bagfile_information:
  version: 5
  storage_identifier: mcap
  starting_time: {nanoseconds_since_epoch: 1760000000000000000}
  duration: {nanoseconds: 800000000}
  message_count: 25
  topics_with_message_count:
  - topic_metadata: {name: /decision_node/rollout, type: std_msgs/msg/String, serialization_format: cdr,
      offered_qos_profiles: ''}
    message_count: 1
  - topic_metadata: {name: /decision_node/journal, type: std_msgs/msg/String, serialization_format: cdr,
      offered_qos_profiles: ''}
    message_count: 14
  - topic_metadata: {name: /hazard, type: std_msgs/msg/Bool, serialization_format: cdr,
      offered_qos_profiles: ''}
    message_count: 3
  - topic_metadata: {name: /score, type: std_msgs/msg/Float64, serialization_format: cdr,
      offered_qos_profiles: ''}
    message_count: 7
  compression_format: ''
  compression_mode: ''
  relative_file_paths: [robot_20251009T085320Z_34ecfa14_0.mcap]
  files:
  - path: robot_20251009T085320Z_34ecfa14_0.mcap
    starting_time: {nanoseconds_since_epoch: 1760000000000000000}
    duration: {nanoseconds: 800000000}
    message_count: 25
