"""When the node begins a rollout, and what it puts into one."""

from __future__ import annotations

import dataclasses
import json
import os
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from rclpy.qos import DurabilityPolicy, ReliabilityPolicy

from decision_node.core.inputs import Frame
from decision_node.core.machine import Machine
from decision_node.core.output import OutputStage
from decision_node.core.policy import Policy
from decision_node.core.units import NS_PER_HOUR, NS_PER_S, to_ns
from decision_node.errors import InputError, require
from decision_node.health.status import RecorderHealth
from decision_node.messages.context import MOVING_TOPIC, STATIC_TOPIC
from decision_node.messages.definitions import definition_of
from decision_node.messages.layout import layout_of_class
from decision_node.rollouts.journal import LABEL_TYPE, Entry, Header
from decision_node.rollouts.latched import Latched, Publishers
from decision_node.rollouts.mark_sharing import MarkSharing
from decision_node.rollouts.recorder import Begin, Declare, DiskLimits, Message, Recorder
from decision_node.ros.settings import Settings, pairs
from decision_node.ros.subscriptions import Keep, Listener, Topic, message_class
from decision_node.scene.policy_scene import PolicyScene, needs_scene

JUMP_NS = 60 * NS_PER_S
RETRY_NS = 2 * NS_PER_S
TRANSIT_NS = NS_PER_S // 10
"""A time of sending further back than this is on another clock, such as under sim time."""
LONGEST_LEAD_NS = NS_PER_S


@dataclasses.dataclass
class _Kept:
    """A topic that is being recorded."""

    given: str
    """Its name before remapping, which rclpy would apply again to the resolved one."""
    keep: Keep
    declared: Declare
    publishers: Publishers = dataclasses.field(default_factory=Publishers)
    other_type: str | None = None
    """A type that it is published with, besides the one that the node hears."""
    heard: bool = False


class Rollouts:
    """Adding a message or an entry costs next to nothing: ``record`` does the work, later.

    A rollout begins only before a message or input, never between a message and its entries.
    """

    def __init__(self, node: Any, settings: Settings) -> None:
        require("mcap", "recording", 'pip install "mcap>=1.5", or set rollout_dir to ""')
        self._node, self._settings = node, settings
        self._tags = pairs("tags", settings.tags)
        self._sim_time: bool = node.get_parameter("use_sim_time").value
        self._extras = dict.fromkeys(settings.clip_topics, Keep.CLIPS)
        self._extras |= dict.fromkeys(settings.record_topics, Keep.ALL)
        for topic in self._extras:
            try:
                node.resolve_topic_name(topic)
            except RuntimeError as error:
                raise InputError(f"cannot record {topic!r:.60}; use a shorter name") from error
        self.extra_listeners: list[Listener] = []
        self._unavailable: dict[str, str] = {}
        self._overflowed: set[str] = set()
        self._kept: dict[str, _Kept] = {}
        self._latched, self._marks = Latched(), MarkSharing()
        self._header: Header | None = None
        self._message: tuple[str, int, int, bytes] | None = None
        self._entries: list[Entry] = []
        self._due, self._latched_dropped = True, False
        self._ros_ns = self._jump_ns = self._begun_steady_ns = 0
        self._first_steady_ns = time.monotonic_ns()

        quota_bytes = round(settings.quota_gb * 1e9)
        # Room for a whole rollout is made before each begins, so one must be a part of the quota.
        rotate_bytes = min(round(settings.rotate_mb * 1e6), quota_bytes // 4)
        folder = Path(os.path.expanduser(settings.rollout_dir)).absolute()
        self._storage = DiskLimits(folder, rotate_bytes, quota_bytes)
        self._recorder = Recorder(self._storage)

    def advance(self, ros_ns: int) -> bool:
        """Call before each message or input. True when ``begin`` must be called first."""
        if self._message or self._entries:
            self.record()
        step_ns = ros_ns - self._ros_ns
        if step_ns and not (self._ros_ns and 0 < step_ns <= JUMP_NS):
            self._latched.jump(ros_ns, reset=self._sim_time and step_ns < 0)
            self._jump_ns, self._due = self._jump_ns + step_ns, True
        self._ros_ns = ros_ns
        if ros_ns == 0:  # Sim time before the first /clock is no time at all.
            self._header = None
            return False
        return self._due

    def begin(
        self,
        number: int,
        scene: PolicyScene,
        machine: Machine,
        stage: OutputStage,
        running_ids: Mapping[str, str],
    ) -> None:
        """Given the number of the rollout's first entry, and the state before that entry."""
        for kept in self._kept.values():
            self._look(kept)
        policy, settings, ros_ns = machine.policy, self._settings, self._ros_ns
        given = [*settings.record_topics, *settings.clip_topics]
        for source in policy.sources.values():
            given += source.reading.liveness.camera if source.reading.liveness else ()
            given += [*source.reading.topics, *(source.verifier.topics if source.verifier else ())]
            given += filter(None, [source.camera_info_topic])
        if robot := policy.robot:
            given += [robot.odometry_topic, robot.command_topic, STATIC_TOPIC, MOVING_TOPIC]
        resolved = {topic: self._node.resolve_topic_name(topic) for topic in given}
        self._header = Header(
            id=uuid.uuid4().hex,
            robot_id=settings.robot_id,
            start_ns=ros_ns,
            wall_start_ns=time.time_ns(),
            first_number=number,
            policy=policy,
            machine=machine.snapshot(),
            output_stage=stage.snapshot(),
            sim_time=self._sim_time,
            clip_s=settings.clip_s if settings.clip_topics else 0.0,
            tags=self._tags,
            detector_ids=_detector_ids(policy, running_ids),
            topics={topic: name for topic, name in resolved.items() if name != topic},
            scene=scene.snapshot() if needs_scene(policy) else None,
        )
        spare = self._marks.markable
        shares = self._marks.begin(self._header, jumped=bool(self._jump_ns))
        topics = tuple(kept.declared for kept in self._kept.values())
        latched = self._latched.opening(ros_ns, min(policy.latency_budget_ns, LONGEST_LEAD_NS))
        self._recorder.order(Begin(self._header, topics, latched, self._jump_ns, spare))
        for share in shares:
            self._recorder.order(share)
        self._due = self._latched_dropped = False
        self._jump_ns, self._begun_steady_ns = 0, time.monotonic_ns()

    def add_message(self, topic: str, ros_ns: int, sent_ns: int, data: bytes) -> None:
        self._message = topic, ros_ns, sent_ns, data

    def add_entry(self, entry: Entry) -> None:
        """A frame's entry names the message that was added since ``advance``."""
        self._entries.append(entry)

    def record(self) -> None:
        """Hand over what was added. Should the message fail, its entries are left as a gap."""
        message, entries, self._message, self._entries = self._message, self._entries, None, []
        if message and (kept := self._kept.get(message[0])):
            self._record_message(kept, *message[1:])
        for entry in entries if self._header else ():
            topic = message[0] if message and isinstance(entry.input, Frame) else None
            self._recorder.entry(entry, topic)
            for share in self._marks.entry(entry, not self._recorder.failing):
                self._recorder.order(share)

    def overflow(self, topic: Topic) -> None:
        self._overflowed |= {each.topic for each in topic.listeners if each.only_recorded}

    def maintain(self, policy: Policy, running_ids: Mapping[str, str]) -> None:
        """Ask for a new rollout when this one is full, old, failed or of another detector."""
        self.record()
        for kept in self._kept.values():
            if kept.keep is not Keep.FRAMES or not kept.heard:
                self._look(kept)
        header, status = self._header, self._recorder.status
        if header is None or self._recorder.slow:
            return
        self._due |= (
            (status.rollout_id == header.id and status.rollout_bytes >= self._storage.rotate_bytes)
            or self._ros_ns - header.start_ns >= to_ns(self._settings.rotate_s)
            or (bool(status.problem) and time.monotonic_ns() - self._begun_steady_ns > RETRY_NS)
            or header.detector_ids != _detector_ids(policy, running_ids)
            # The value before it would be read as holding to the end of this one.
            or (self._latched_dropped and time.monotonic_ns() - self._begun_steady_ns > RETRY_NS)
        )

    def discover(self) -> bool:
        """Look for the listed topics whose type is not yet known. True when one was found."""
        found = len(self.extra_listeners)
        for topic, keep in list(self._extras.items()):
            types = {each.topic_type for each in self._node.get_publishers_info_by_topic(topic)}
            self._unavailable.pop(topic, None)
            for type_name in sorted(types):
                try:
                    self._check_listed(topic, type_name)
                except InputError as error:
                    self._unavailable[topic] = str(error)
                    continue
                del self._extras[topic]
                self.extra_listeners.append(Listener(topic, type_name, keep, only_recorded=True))
                break
        return len(self.extra_listeners) > found

    def check(self, listeners: Sequence[Listener]) -> None:
        """Refuse a topic whose definition, which a rollout must embed, cannot be found."""
        for listener in listeners:
            if listener.keep:
                _definition(listener.type)

    def declare_topics(self, topics: Mapping[str, Topic]) -> None:
        """Call whenever the node's topics have changed."""
        self.record()
        before, self._kept = self._kept, {}
        for name, topic in topics.items():
            old = before.get(name)
            if old and (old.declared.type, old.keep) == (topic.type, topic.keep):
                self._kept[name] = before.pop(name)
            elif topic.keep:
                clipped = topic.keep is Keep.CLIPS
                declared = Declare(name, topic.type, _definition(topic.type), clipped)
                self._kept[name] = _Kept(topic.listeners[0].topic, topic.keep, declared)
                self._recorder.order(declared)
                self._look(self._kept[name])
                # The header names the sources' topics, and a channel keeps its type.
                self._due |= topic.keep is Keep.FRAMES or old is not None
        for name in before:
            self._latched.forget(name)

    def health(self) -> RecorderHealth:
        status, dropped = self._recorder.status, self._recorder.dropped
        slow = "the disk is slow, so recording is behind" if self._recorder.slow else None
        hours = (time.monotonic_ns() - self._first_steady_ns) / NS_PER_HOUR
        return RecorderHealth(
            status.problem or slow,
            status.lost_entries,
            dropped.total(),
            status.total_bytes / 1e9 / hours,
            (*self._missing(dropped), *status.warnings),
        )

    def close(self) -> None:
        self._recorder.close()

    def _record_message(self, kept: _Kept, ros_ns: int, sent_ns: int, data: bytes) -> None:
        name, type_name, held = kept.declared.topic, kept.declared.type, False
        # Ground truth has no stamp. Dated on arrival, it would miss the frame sent with it.
        if self._header and type_name == LABEL_TYPE and 0 <= ros_ns - sent_ns <= TRANSIT_NS:
            ros_ns = max(sent_ns, self._header.start_ns)
        if not kept.heard:
            kept.heard = True
            self._look(kept)
        if kept.keep is Keep.ALL:
            message = Message(name, ros_ns, data)
            if self._latched.is_news(message, type_name, kept.publishers):
                self._look(kept)
            held = self._latched.hear(message, type_name, kept.publishers)
        if self._header:
            queued = self._recorder.message(name, ros_ns, data, kept.keep is Keep.FRAMES)
            self._latched_dropped |= held and not queued

    def _missing(self, dropped: Mapping[str, int]) -> Iterator[str]:
        for topic in self._extras:
            yield f"{topic} is not recorded: {self._unavailable.get(topic, 'nothing publishes it')}"
        for name, kept in self._kept.items():
            if kept.keep is Keep.FRAMES:
                continue  # Its source says why it hears nothing.
            if kept.other_type:
                yield f"{name} is recorded as {kept.declared.type}, and not as {kept.other_type}"
            elif kept.publishers.best_effort and not kept.heard:
                yield f"nothing has arrived on {name}; if its messages are large, publish reliably"
        for topic in sorted(self._overflowed):
            yield f"{topic} came faster than the node could take it, so messages may be missing"
        for name, count in dropped.items():
            yield f"{count:,} message(s) on {name} were dropped for lack of memory"

    def _check_listed(self, topic: str, type_name: str) -> None:
        """The middleware refuses a node two types on one topic, whatever it does with them."""
        _definition(type_name)
        node, wanted = self._node, message_class(type_name)
        name = node.resolve_topic_name(topic)
        for own in (*node.publishers, *node.subscriptions):
            if own.msg_type is not wanted and own.topic_name == name:
                raise InputError(
                    f"it is published as {type_name}, but this node uses it as "
                    f"{layout_of_class(own.msg_type).name}"
                )

    def _look(self, kept: _Kept) -> None:
        """Follow a topic's publishers. What the last ones offered stands while there is none."""
        name, type_name = kept.declared.topic, kept.declared.type
        found = self._node.get_publishers_info_by_topic(kept.given)
        kept.other_type = min({each.topic_type for each in found} - {type_name}, default=None)
        offers = {bytes(p.endpoint_gid): p.qos_profile for p in found if p.topic_type == type_name}
        if not offers:
            kept.publishers = kept.publishers._replace(ids=frozenset())
        elif offers.keys() != kept.publishers.ids:
            kept.publishers = _publishers(offers)
            if (qos := _as_rosbag2(offers.values())) != kept.declared.qos:
                kept.declared = kept.declared._replace(qos=qos)
                self._recorder.order(kept.declared)
        self._latched.follow(name, kept.publishers)


def _detector_ids(policy: Policy, running: Mapping[str, str]) -> dict[str, str]:
    return {n: s.detector_id for n, s in policy.sources.items() if s.detector_id} | dict(running)


@cache
def _definition(type_name: str) -> str:
    try:
        return definition_of(type_name)
    except OSError as error:
        raise InputError(
            f"cannot read the definition of {type_name:.80}: {error.strerror}; install it again"
        ) from error


def _publishers(offers: Mapping[bytes, Any]) -> Publishers:
    profiles = offers.values()
    return Publishers(
        frozenset(offers),
        tuple(qos.depth for qos in profiles if qos.durability == DurabilityPolicy.TRANSIENT_LOCAL),
        any(qos.reliability == ReliabilityPolicy.BEST_EFFORT for qos in profiles),
    )


def _as_rosbag2(profiles: Iterable[Any]) -> str:
    """With numbers for the policies: Humble reads nothing else, and later releases read both."""

    def span(duration: Any) -> dict[str, int]:
        return dict(zip(("sec", "nsec"), divmod(duration.nanoseconds, NS_PER_S), strict=True))

    documents = [
        {
            "history": int(qos.history),
            "depth": qos.depth,
            "reliability": int(qos.reliability),
            "durability": int(qos.durability),
            "deadline": span(qos.deadline),
            "lifespan": span(qos.lifespan),
            "liveliness": int(qos.liveliness),
            "liveliness_lease_duration": span(qos.liveliness_lease_duration),
            "avoid_ros_namespace_conventions": qos.avoid_ros_namespace_conventions,
        }
        for qos in profiles
    ]
    return json.dumps(documents)  # JSON is YAML, and takes far less of the node's time to write.
