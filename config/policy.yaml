# An example policy: stop for a person in the robot's path.
#
# `decision-node inspect --write-policy FILE` writes a starting policy for your own detector, and
# `decision-node calibrate` tunes it. An unknown key or a value out of range is refused.
format: 1

# The oldest that a frame may be, from its header stamp to the decision. A later frame can stop
# the robot but never release it.
latency_budget_ms: 100

# Stop when `frames` of a source's last `of` frames reach its threshold. 2 of 3 ignores a
# flicker, and stops one frame later.
trigger: {frames: 1, of: 1}

# Stay stopped this long after the last cause.
hold_s: 0.5

# The robot continues only while every source shows a clear scene.
sources:
  front:
    topic: /detections
    type: vision_msgs/msg/Detection2DArray

    # Names, or numbers if that is what the detector sends. Leave it out to count every class.
    classes: [person]

    # A box counts when it overlaps these columns and is this tall, which means this near. The
    # figures suit a 640x480 image. For 3D detections, bound x_m, y_m and z_m. For a zone that
    # follows the robot, see docs/policy.md#the-stopping-path.
    zone: {x_px: [160, 480], min_height_px: 120}

    # Stop after this long without a good frame: about three of the detector's periods.
    timeout_s: 0.3

    # A frame is positive when its highest score in the zone is at least this. 0.5 is a guess;
    # `calibrate` replaces it with a threshold measured on your own recordings.
    threshold: 0.5
