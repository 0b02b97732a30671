"""A detector that times a node's answers, for the benchmarks of the node."""

from __future__ import annotations

import struct
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import psutil
from rclpy.serialization import serialize_message
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

from decision_node.core.policy import Policy, Reading, Source
from decision_node.core.units import NS_PER_MS, NS_PER_S
from decision_node.policy_file import save_policy
from decision_node.ros.loop import make_loop
from decision_node.ros.runtime import ros_arguments, ros_node
from decision_node.sim.environment import keep_to_loopback
from decision_node.sim.processes import Processes

# The timeout outlasts the other nodes' turns, during which this one hears nothing.
SOURCE = Source(Reading("detections", "vision_msgs/msg/Detection2DArray", ("person",)), 0.5, 60)
POLICY = Policy({"front": SOURCE}, hold_s=0)
PATIENCE_NS = 30 * NS_PER_S


def frame(count: int, last_score: float) -> bytes:
    """People with low scores, and then one with ``last_score``, so that all must be read."""
    message = Detection2DArray()
    for index in range(count):
        result = ObjectHypothesisWithPose()
        result.hypothesis.class_id = "person"
        result.hypothesis.score = last_score if index == count - 1 else 0.01 + index / 1000
        message.detections.append(Detection2D(results=[result]))
    return bytes(serialize_message(message))


def stamped(data: bytes, stamp_ns: int) -> bytes:
    return data[:4] + struct.pack("<iI", *divmod(stamp_ns, NS_PER_S)) + data[12:]


class Driver:
    def __init__(self, node: Any, loop: Any, processes: Processes, folder: Path) -> None:
        self.node, self._loop, self._processes, self._folder = node, loop, processes, folder

    def start_node(self, name: str, policy: Policy, **parameters: object) -> None:
        """The real node, recording, in the namespace ``name``."""
        path = self._folder / f"{name}.yaml"
        save_policy(policy, path)
        words = ros_arguments(
            [f"__ns:=/{name}"], policy=path, rollout_dir=self._folder / name, **parameters
        )
        self._processes.start(name, "decision_node", "run", *words)

    def start_baseline(self, name: str, kind: Any = Detection2DArray) -> None:
        self._processes.start(name, "bench.support.baselines", name, f"/{name}", kind.__name__)

    def family(self, name: str) -> list[psutil.Process]:
        """A node's process and its children."""
        parent = psutil.Process(self._processes.running[name].pid)
        return [parent, *parent.children(recursive=True)]

    def until(self, condition: Callable[[], object], patience_ns: int = PATIENCE_NS) -> None:
        deadline_ns = time.monotonic_ns() + patience_ns
        while not condition():
            if time.monotonic_ns() > deadline_ns:
                self._processes.check()
                raise TimeoutError("a node did not answer")
            self._loop.run_once(10 * NS_PER_MS)

    def idle_until(self, steady_ns: int) -> None:
        while (left_ns := steady_ns - time.monotonic_ns()) > 0:
            self._loop.run_once(left_ns)


class Line:
    """The way to one node and back."""

    def __init__(
        self,
        driver: Driver,
        name: str,
        answer_type: Any,
        answer_topic: str,
        kind: Any = Detection2DArray,
    ) -> None:
        self._driver = driver
        self._publisher = driver.node.create_publisher(kind, f"/{name}/detections", 10)
        self._answer_topic = f"/{name}/decision_node/{answer_topic}"
        self._wanted: Callable[[bytes], bool] = lambda _: False
        self._answered_ns = 0
        driver.node.create_subscription(answer_type, self._answer_topic, self._hear, 100, raw=True)

    def connected(self) -> bool:
        answering = self._driver.node.count_publishers(self._answer_topic)
        return bool(answering and self._publisher.get_subscription_count())

    def round_trip_ns(
        self, data: bytes, wanted: Callable[[bytes], bool], stamp_ns: int | None = None
    ) -> int:
        """From publishing a frame to the first answer that ``wanted`` takes for that frame's."""
        data = stamped(data, stamp_ns or time.time_ns())
        self._wanted, self._answered_ns = wanted, 0
        sent_ns = time.monotonic_ns()
        self._publisher.publish(data)
        self._driver.until(lambda: self._answered_ns)
        return self._answered_ns - sent_ns

    def _hear(self, data: bytes) -> None:
        if not self._answered_ns and self._wanted(data):
            self._answered_ns = time.monotonic_ns()


@contextmanager
def open_driver(folder: Path) -> Iterator[Driver]:
    keep_to_loopback()
    with (
        ros_node("bench") as (node, _),
        closing(make_loop(node)) as loop,
        Processes({"ROS_HOME": str(folder)}) as processes,
    ):
        yield Driver(node, loop, processes, folder)
