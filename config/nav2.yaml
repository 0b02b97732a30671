# Changes to merge into your Nav2 parameter file.
#
# The gate goes last, so that nothing can smooth its zero or drive past it. Nav2's last publishers
# all write to cmd_vel (the smoother and the behaviours on Humble; the collision monitor and the
# docking server from Jazzy), so leave Nav2's topics alone and move the base to the gate's output:
#
#   Nav2 -> cmd_vel -> gate -> cmd_vel_out -> base
#   ros2 launch decision_node decision_node.launch.py policy:=FILE gate:=true cmd_vel_in:=cmd_vel
#
# With a `robot` block in the policy, the same command puts the node between cmd_vel and the gate.
#
# Up to Jazzy, Nav2 sends Twist. ros2_control's diff_drive_controller takes TwistStamped (on Humble
# by default, on Jazzy always), so add stamped_out:=true for it. From Kilted, Nav2 sends
# TwistStamped too: add stamped:=true.

controller_server:
  ros__parameters:
    progress_checker:
      plugin: nav2_controller::SimpleProgressChecker
      required_movement_radius: 0.5
      # Nav2 cannot tell a stop from being stuck. After this many seconds (10 by default) it would
      # start to spin and back up, and do so next to the person once the gate opens. The price of a
      # day's patience is that a robot which really is stuck waits as well.
      movement_time_allowance: 86400.0

velocity_smoother:
  ros__parameters:
    # In open loop the smoother believes that the robot kept its speed through a stop, and resumes
    # with a jump. Closed loop starts from the odometry, which must be fast and fresh; if yours is
    # not, keep OPEN_LOOP and set the gate's ramp_s.
    feedback: CLOSED_LOOP
    odom_topic: odom
