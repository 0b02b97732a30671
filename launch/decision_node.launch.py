"""The node, recording rollouts, and with gate:=true the gate.

With a `robot` block in the policy, commands go planner -> node -> ~/cmd_vel -> gate -> base.
"""

import os
import posixpath
from pathlib import Path

from launch.actions import (
    DeclareLaunchArgument,
    GroupAction,
    IncludeLaunchDescription,
    OpaqueFunction,
    SetLaunchConfiguration,
)
from launch.conditions import IfCondition
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from decision_node.errors import InputError
from decision_node.policy_file import load_policy
from launch import Action, LaunchContext, LaunchDescription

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
    ("namespaced_tf", "false", "Read tf and tf_static in that namespace, as Nav2 does."),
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
    # The group keeps the gate's cmd_vel_in from whatever is launched next.
    return LaunchDescription([*declared, GroupAction([OpaqueFunction(function=_wire), gate])])


def _wire(context: LaunchContext) -> list[Action]:
    """The node, and the gate's input where that is the node's output."""
    given = context.launch_configurations
    if not (command_topic := _command_topic(given["policy"])):
        return [_node(context, [])]
    checked = f"{given['node_name']}/cmd_vel"
    # cmd_vel_in still names the planner's topic, and overrides the policy's name for it.
    planner = given.get("cmd_vel_in", command_topic)
    if _full_name(context, planner) == _full_name(context, checked):
        planner = command_topic
    base = _full_name(context, given.get("cmd_vel_out", "cmd_vel_out"))
    if IfCondition(given["gate"]).evaluate(context) and _full_name(context, planner) == base:
        raise InputError(
            f"the planner and the base would both use {base}, past the gate; remap one of them"
        )
    remappings = [(command_topic, planner)] if planner != command_topic else []
    return [_node(context, remappings), SetLaunchConfiguration("cmd_vel_in", checked)]


def _command_topic(path: str) -> str | None:
    try:
        robot = load_policy(path).robot
    except InputError:
        return None  # The node says what is wrong, and the gate follows it once that is mended.
    return robot.command_topic if robot else None


def _full_name(context: LaunchContext, topic: str) -> str:
    given = context.launch_configurations
    return posixpath.join("/", given.get("ros_namespace", ""), given["namespace"], topic)


def _node(context: LaunchContext, remappings: list[tuple[str, str]]) -> Node:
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
    if IfCondition(given["namespaced_tf"]).evaluate(context):
        remappings = [*remappings, ("/tf", "tf"), ("/tf_static", "tf_static")]
    return Node(
        package="decision_node",
        executable="decision_node",
        name=given["node_name"],
        namespace=given["namespace"] or None,
        # launch_ros would only warn about a missing file, and start with the defaults.
        parameters=[Path(given["node_params"]).expanduser().resolve(strict=True), overrides],
        remappings=remappings,
        respawn=IfCondition(given["respawn"]).evaluate(context),
        respawn_delay=1.0,
        output="both",
    )
