"""The gate: cmd_vel_in reaches cmd_vel_out only while the node says continue."""

from pathlib import Path

from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchContext, LaunchDescription

ARGUMENTS = (
    ("cmd_vel_in", "cmd_vel_in", "Topic of the commands: the planner's, or the node's ~/cmd_vel."),
    ("cmd_vel_out", "cmd_vel_out", "Topic that the base listens to."),
    ("stamped", "", "true for TwistStamped; empty leaves it to gate_params."),
    ("stamped_in", "", "Overrides stamped for cmd_vel_in."),
    ("stamped_out", "", "Overrides stamped for cmd_vel_out."),
    ("gate_params", str(Path(__file__).parents[1] / "config/gate.yaml"), "Parameter file."),
    ("node_name", "decision_node", "The node to obey."),
    ("namespace", "", "Namespace of the gate and of that node."),
    ("use_sim_time", "false", "Stamp with /clock. The watchdog never follows it."),
    ("respawn", "true", "Start again after an exit."),
)


def generate_launch_description() -> LaunchDescription:
    declared = [DeclareLaunchArgument(n, default_value=v, description=d) for n, v, d in ARGUMENTS]
    return LaunchDescription([*declared, OpaqueFunction(function=_gate)])


def _gate(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    flags = {
        name: ParameterValue(LaunchConfiguration(name), value_type=bool)
        for name in ("stamped", "stamped_in", "stamped_out", "use_sim_time")
        if given[name]
    }
    gate = Node(
        package="decision_node",
        executable="gate",
        namespace=given["namespace"] or None,
        # launch_ros would only warn about a missing file, and start with the defaults.
        parameters=[Path(given["gate_params"]).expanduser().resolve(strict=True), flags],
        remappings=[
            *((topic, given[topic]) for topic in ("cmd_vel_in", "cmd_vel_out")),
            *((f"decision_node/{t}", f"{given['node_name']}/{t}") for t in ("stop", "decision")),
        ],
        respawn=IfCondition(given["respawn"]).evaluate(context),
        respawn_delay=0.5,
        output="both",
    )
    return [gate]
