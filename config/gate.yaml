# The gate's parameters, at their defaults. Copy this file and pass it as gate_params:=FILE.
/**:
  ros__parameters:
    # TwistStamped in place of Twist, on both cmd_vel_in and cmd_vel_out.
    stamped: false
    # Where the two sides differ, as between Jazzy's Nav2 and its diff_drive_controller:
    # stamped_in: false
    # stamped_out: true

    # Brake after this long without a heartbeat. Allow for three or more of the node's heartbeats;
    # the robot can travel blind for this long.
    timeout_s: 0.2

    # With several publishers on the stop topic, a stop lasts this long after it was last heard.
    # Keep it above the period of the slowest publisher, and at least timeout_s.
    shared_hold_s: 1.2

    # A gate that has just started stays shut for this long and shared_hold_s more, so that it
    # hears a button that is already held. 0 will do where only the node publishes stops.
    discovery_s: 3.0

    # After a release, scale commands from zero to full over this long.
    ramp_s: 0.0

    # Above 0, the robot may back away, straight and at most this fast, while the only cause of
    # the stop is `hazard`. Leave it at 0 if any source looks backwards. It has no effect with a
    # stopping path, which itself lets the robot back away where that is clear.
    reverse_mps: 0.0
