"""Reading rosbag2 and ROS 1 bags, whole or damaged."""
