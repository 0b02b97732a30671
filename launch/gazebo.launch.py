"""The simulated aisle on Jazzy and Harmonic: Gazebo, ros_gz_bridge, a detector, node and gate.

It plays a campaign of encounters, prints the figures and ends.
"""

import sys
from pathlib import Path

from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    IncludeLaunchDescription,
    OpaqueFunction,
    SetEnvironmentVariable,
    Shutdown,
)
from launch.conditions import IfCondition
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_ros.actions import Node

from decision_node.errors import InputError
from decision_node.sim.campaign import detector_command, find_policy
from decision_node.sim.environment import WORLD_FOLDER, gazebo_environment
from decision_node.sim.topics import BASE_TOPIC, GATE_TOPIC, RECORDED_TOPICS
from launch import Action, LaunchContext, LaunchDescription

ARGUMENTS = (
    ("gui", "true", "Show Gazebo's window."),
    ("model", "", "The YAML file that export-detr prints; empty runs the synthetic detector."),
    ("policy", "default", "The policy file; default has the threshold 0.5."),
    ("encounters", "16", "Passes along the aisle."),
    ("seed", "0", "Seeds the encounters and the synthetic detector."),
    ("rollout_dir", "sim_rollouts", "Folder for the rollouts."),
)


def generate_launch_description() -> LaunchDescription:
    declared = [DeclareLaunchArgument(n, default_value=v, description=d) for n, v, d in ARGUMENTS]
    loopback = SetEnvironmentVariable("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
    world = [SetEnvironmentVariable(name, value) for name, value in gazebo_environment().items()]
    return LaunchDescription([*declared, loopback, *world, OpaqueFunction(function=_simulation)])


def _simulation(context: LaunchContext) -> list[Action]:
    given = context.launch_configurations
    model = Path(given["model"]).expanduser() if given["model"] else None
    if not (policy := find_policy(given["policy"], model)):
        raise InputError("this launch file always starts the node; give a policy file or default")
    window = [] if IfCondition(given["gui"]).evaluate(context) else ["-s", "--headless-rendering"]
    campaign = [
        *("decision_node", "sim", "--attach", f"--rollout-dir={given['rollout_dir']}"),
        *(f"--{name}={given[name]}" for name in ("policy", "seed", "encounters")),
        *([f"--model={model}"] if model else []),
    ]
    bridge = Node(
        package="ros_gz_bridge",
        executable="parameter_bridge",
        parameters=[{"config_file": str(WORLD_FOLDER / "bridge.yaml")}],
        on_exit=Shutdown(),
    )
    node_and_gate = IncludeLaunchDescription(
        PythonLaunchDescriptionSource(str(Path(__file__).with_name("decision_node.launch.py"))),
        launch_arguments={
            "policy": str(policy),
            "use_sim_time": "true",
            "record_topics": ",".join(RECORDED_TOPICS),
            "gate": "true",
            "cmd_vel_in": GATE_TOPIC,
            "cmd_vel_out": BASE_TOPIC,
        }.items(),
    )
    python = [sys.executable, "-m"]
    return [
        bridge,
        _process("gazebo", ["gz", "sim", "-r", *window, str(WORLD_FOLDER / "aisle.sdf")]),
        _process("detector", [*python, *detector_command(model, int(given["seed"]))]),
        node_and_gate,
        _process("director", [*python, *campaign]),
    ]


def _process(name: str, command: list[str]) -> ExecuteProcess:
    return ExecuteProcess(cmd=command, name=name, output="screen", on_exit=Shutdown())
