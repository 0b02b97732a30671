"""The simulator's process: Gazebo's server, stepped one scene at a time, and the bridge."""

from __future__ import annotations

import signal
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from gz.sim9 import TestFixture

from decision_node.core.units import NS_PER_MS
from decision_node.documents import read_yaml
from decision_node.ros.loop import make_loop
from decision_node.ros.runtime import declare, ros_node
from decision_node.sim.bridge import Bridge
from decision_node.sim.environment import WORLD_FOLDER
from decision_node.sim.pacer import Pacer
from decision_node.sim.synthetic import PERIOD_NS

SCENE_NS = 50 * NS_PER_MS
STEPS_PER_SCENE = 5


def main(arguments: Sequence[str]) -> None:
    with ros_node("gazebo", arguments) as (node, ending):
        cameras = declare(node, "cameras", False, "Render cameras, and keep to real time.")
        synthetic = declare(node, "synthetic", False, "Wait for the synthetic detector's frames.")
        world = _load_world(cameras)
        loop = make_loop(node)
        bridge = Bridge(node, read_yaml(WORLD_FOLDER / "bridge.yaml", "bridge configuration"))
        pacer = Pacer(node, loop, synthetic)
        time_ns = 0
        while not ending.is_set():
            due_ns = time.monotonic_ns() + SCENE_NS
            pacer.expect(frame=synthetic and time_ns % PERIOD_NS == 0)
            time_ns += SCENE_NS
            # The clock goes first, so that no stamp reaches the node from its future.
            bridge.tell_time(time_ns)
            bridge.wake_cameras()
            world.server().run(True, STEPS_PER_SCENE, False)
            pacer.wait(due_ns, may_skip=not cameras)
        bridge.close()
        loop.close()


def _load_world(cameras: bool) -> Any:
    """The shipped world without its own pacing and, unless cameras need it, its renderer."""
    tree = ElementTree.parse(WORLD_FOLDER / "aisle.sdf")
    world = tree.getroot()[0]
    for factor in world.iter("real_time_factor"):
        factor.text = "0"
    if not cameras:
        world.remove(world.findall("plugin[@filename='gz-sim-sensors-system']")[0])
    with tempfile.NamedTemporaryFile(suffix=".sdf") as file:
        tree.write(Path(file.name))
        fixture = TestFixture(file.name)
        fixture.finalize()
    for number in (signal.SIGINT, signal.SIGTERM):  # Gazebo has put its own handlers over ours.
        signal.signal(number, signal.getsignal(number))
    return fixture


if __name__ == "__main__":
    main(sys.argv[1:])
