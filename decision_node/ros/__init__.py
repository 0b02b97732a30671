"""The robot's nodes. Only this package and the simulator's nodes import ROS."""
