"""Real rollouts, from the real state machine and writer, without ROS."""

import struct
import uuid

from decision_node.core.inputs import Command, Drive, Fault, Frame, Swap, Tick, Verdict
from decision_node.core.machine import Machine
from decision_node.core.output import OutputStage
from decision_node.core.units import to_ns
from decision_node.messages.definitions import definition_of
from decision_node.rollouts.journal import Entry, Header
from decision_node.rollouts.writer import RolloutWriter
from decision_node.scene.policy_scene import PolicyScene, needs_scene
from test.support.policies import make_policy

START_NS = 1_760_000_000 * 10**9
LITTLE_ENDIAN = b"\x00\x01\x00\x00"


class ScriptedRollout:
    """Plays the node's part. Times are seconds from the start, and must not decrease.

    with ScriptedRollout(tmp_path, policy, tags={"site": "north"}) as rollout:
        rollout.label(0.0, False)
        rollout.frame(0.0, 0.1)
    rollout.folder
    """

    def __init__(self, parent, policy=None, stage=None, start_ns=START_NS, **header):
        self.machine = header.pop("machine", None) or Machine(policy or make_policy())
        self.stage = stage or OutputStage()
        self.scene = header.pop("scene", None) or PolicyScene(self.machine.policy)
        self.start_ns = start_ns
        self.number = header.pop("first_number", 0)
        defaults = {"id": uuid.uuid4().hex, "robot_id": "robot", "wall_start_ns": start_ns}
        self.writer = RolloutWriter(
            parent,
            Header(
                start_ns=start_ns,
                first_number=self.number,
                policy=self.machine.policy,
                machine=self.machine.snapshot(),
                output_stage=self.stage.snapshot(),
                scene=self.scene.snapshot() if needs_scene(self.machine.policy) else None,
                **defaults | header,
            ),
        )
        self.folder = self.writer.folder
        self._declared = set()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.writer.close()

    def ns(self, time_s):
        return self.start_ns + to_ns(time_s)

    def message(self, time_s, topic, type_name, data):
        if topic not in self._declared:
            self._declared.add(topic)
            self.writer.declare(topic, type_name, definition_of(type_name))
        self.writer.write_message(topic, self.ns(time_s), data)

    def label(self, time_s, hazard, topic="/hazard"):
        self.message(time_s, topic, "std_msgs/msg/Bool", LITTLE_ENDIAN + bytes([hazard]))

    def frame(self, time_s, score, source="front", data=None, stamp_s=None, **options):
        """A frame; without ``data``, the source's type must be Float64."""
        reading = self.machine.policy.sources[source].reading
        data = data or LITTLE_ENDIAN + struct.pack("<d", score)
        self.message(time_s, reading.topic, reading.type, data)
        stamp_ns = None if stamp_s is None else self.ns(stamp_s)
        return self.step(Frame, time_s, source, stamp_ns, score, topic=reading.topic, **options)

    def tick(self, time_s, **options):
        return self.step(Tick, time_s, **options)

    def verdict(self, time_s, stamp_s, score, source="front", failure=None):
        return self.step(Verdict, time_s, source, self.ns(stamp_s), score, failure)

    def command(self, time_s, action):
        return self.step(Command, time_s, action)

    def swap(self, time_s, policy):
        self.scene = self.scene.swapped(policy)
        return self.step(Swap, time_s, policy)

    def fault(self, time_s, cause, source=None):
        return self.step(Fault, time_s, cause, source)

    def step(self, kind, time_s, *values, topic=None, lose=False, alter=None):
        return self.take(kind(self.ns(time_s), to_ns(time_s), *values), topic, lose, alter)

    def take(self, item, topic=None, lose=False, alter=None):
        """``lose`` leaves a gap; ``alter`` maps the true entry to the one that is written."""
        decision = self.machine.step(item)
        entry = Entry(self.number, item, decision, self.stage.step(item, decision))
        if isinstance(item, Drive):
            entry = entry._replace(passed=self.scene.pass_on(item, entry.output))
        else:
            self.scene.follow(item.ros_ns, entry.output)
        self.number += 1
        if not lose:
            self.writer.write_entry(alter(entry) if alter else entry, topic)
        return entry
