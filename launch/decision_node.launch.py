"""The node, recording rollouts, and with gate:=true the gate."""

import os
from pathlib import Path

from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, OpaqueFunction
from launch.conditions import IfCondition
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchContext, LaunchDescription

HERE = Path(__file__).parent
ROLLOUTS = Path(os.environ.get("ROS_HOME") or "~/.ros", "decision_node", "rollouts")

# Not `params_file`: arguments leak between included launch files, and Nav2's has that name.
ARGUMENTS = (
    ("policy", None, "The policy file."),
    ("gate", "false", "Start the gate too."),
    ("record", "true", "Record rollouts."),
    ("rollout_dir", str(ROLLOUTS), "Folder for the rollouts."),
    ("record_topics", "", "Further topics to record, with commas; empty leaves it to node_params."),
    ("shadow", "", "true decides and records but stops nothing; empty leaves it to node_params."),
    ("collect", "", "true logs advice on collecting data; empty leaves it to node_params."),
    ("node_params", str(HERE.parent / "config/decision_node.yaml"), "Parameter file."),
    ("node_name", "decision_node", "Change it to run beside another decision node."),
    ("namespace", "", "Namespace of the node and the gate."),
    ("use_sim_time", "false", "Follow /clock."),
    ("respawn", "true", "Start again after an exit."),
)
OVERRIDES = {"record_topics": str, "shadow": bool, "collect": bool, "use_sim_time": bool}


def generate_launch_description() -> LaunchDescription:
    declared = [DeclareLaunchArgument(n, default_value=v, description=d) for n, v, d in ARGUMENTS]
    gate = IncludeLaunchDescription(
        PythonLaunchDescriptionSource(str(HERE / "gate.launch.py")),
        condition=IfCondition(LaunchConfiguration("gate")),
    )
    return LaunchDescription([*declared, OpaqueFunction(function=_node), gate])


def _node(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    record = IfCondition(given["record"]).evaluate(context)
    # A shell does not expand the ~ in policy:=~/policy.yaml.
    paths = {
        "policy": os.path.expanduser(given["policy"]),
        "rollout_dir": os.path.expanduser(given["rollout_dir"]) if record else "",
    }
    overrides = {name: ParameterValue(path, value_type=str) for name, path in paths.items()} | {
        name: ParameterValue(LaunchConfiguration(name), value_type=kind)
        for name, kind in OVERRIDES.items()
        if given[name]
    }
    node = Node(
        package="decision_node",
        executable="decision_node",
        name=given["node_name"],
        namespace=given["namespace"] or None,
        # launch_ros would only warn about a missing file, and start with the defaults.
        parameters=[Path(given["node_params"]).expanduser().resolve(strict=True), overrides],
        respawn=IfCondition(given["respawn"]).evaluate(context),
        respawn_delay=1.0,
        output="both",
    )
    return [node]
