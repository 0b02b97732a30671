"""The policy and the state machine: no ROS, no I/O, no clock."""
