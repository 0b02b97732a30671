"""Generated scenes and Gazebo."""
