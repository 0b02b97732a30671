"""A robot's first week: decide in shadow mode, stop nothing, and record what tuning needs."""

from pathlib import Path

from launch.actions import DeclareLaunchArgument, GroupAction, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration

from launch import LaunchDescription

ARGUMENTS = (
    ("policy", None, "A starting policy, as from decision-node inspect --write-policy."),
    ("image_topic", "image_raw/compressed", "A sensor_msgs/CompressedImage topic, for labelling."),
    ("odom_topic", "odom", "A nav_msgs/Odometry topic, for time and distance driven."),
    ("record_topics", "", "Further topics to record, with commas."),
)


def generate_launch_description() -> LaunchDescription:
    declared = [DeclareLaunchArgument(n, default_value=v, description=d) for n, v, d in ARGUMENTS]
    policy, image, odometry, further = (LaunchConfiguration(name) for name, _, _ in ARGUMENTS)
    node = IncludeLaunchDescription(
        PythonLaunchDescriptionSource(str(Path(__file__).with_name("decision_node.launch.py"))),
        launch_arguments=[
            ("policy", policy),
            ("shadow", "true"),
            ("collect", "true"),
            ("record", "true"),
            ("gate", "false"),
            ("record_topics", [image, ",", odometry, ",", further]),
        ],
    )
    # Without the group, shadow:=true would leak into a live node that is launched after this one.
    return LaunchDescription([GroupAction([*declared, node])])
