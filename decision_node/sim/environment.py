"""What a simulation needs from the machine, and how it keeps to that machine."""

from __future__ import annotations

import os
from importlib.util import find_spec
from pathlib import Path

from decision_node.errors import InputError

WORLD_FOLDER = Path(__file__).with_name("world")
HALL_POLICIES = {name: WORLD_FOLDER / f"{name}.yaml" for name in ("fixed_zone", "stopping_path")}

_BINDINGS = ("gz", "gz.sim9", "gz.transport14", "gz.msgs11")


def detector_name(model: Path | None) -> str:
    return "onnx" if model else "synthetic"


def default_policy(model: Path | None) -> Path:
    return WORLD_FOLDER / f"{detector_name(model)}.yaml"


def require_gazebo() -> None:
    if not all(map(find_spec, _BINDINGS)):
        raise InputError(
            "sim needs Gazebo Ionic's Python bindings (gz.sim9); run `make sim` in a clone of "
            "decision_node to get them from conda-forge, or, with Jazzy and Harmonic installed, "
            "`ros2 launch decision_node gazebo.launch.py`"
        )


def keep_to_loopback() -> None:
    """Set the environment so that no other machine hears this process or its children."""
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
        os.environ.pop(name, None)
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    os.environ.setdefault("ROS_DOMAIN_ID", str(1 + os.getpid() % 100))


def gazebo_environment() -> dict[str, str]:
    return {
        "GZ_IP": "127.0.0.1",
        "GZ_PARTITION": f"decision_node_{os.getpid()}",
        "GZ_SIM_RESOURCE_PATH": str(WORLD_FOLDER),
    }
