# The node's parameters. Copy this file and pass it as node_params:=FILE. Values are the defaults,
# and commented lines are examples. The launch file sets `policy`, `rollout_dir` and `use_sim_time`.
/**:
  ros__parameters:
    # How often ~/stop is repeated. The gate's timeout_s must span several heartbeats.
    heartbeat_hz: 20.0

    # Written into every rollout. The robot's id is the host's name unless you set it.
    # robot_id: amr_7
    # tags: [site=north, shift=night]

    # The weights that each source's detector runs, checked against the policy's detector_id.
    # detector_ids: [front=yolo11s-2026-11]

    # Decide and record, but publish only ~/shadow_stop.
    shadow: false
    # Keep every stop until ~/reset is called.
    latch: false
    # Above 0, ~/bypass lets the robot drive through a hazard for this long, to dock.
    bypass_s: 0.0

    # Recorded beside the sources: all the time, or only in clips around stops and marks.
    # record_topics: [odom, hazard]
    # clip_topics: [image_raw/compressed]
    clip_s: 5.0
    random_clips_per_hour: 12.0

    # A rollout ends at this size or age. Past the quota, the oldest unlabelled ones are deleted.
    rotate_mb: 256.0
    rotate_s: 900.0
    quota_gb: 10.0

    # Budgets for the alarms on /diagnostics; 0 sets none.
    max_stops_per_hour: 0.0
    max_marks_per_hour: 0.0

    # Above 0, serve Prometheus metrics on this port.
    metrics_port: 0
    metrics_address: 127.0.0.1
