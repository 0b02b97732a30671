"""When the node begins a rollout, and what it puts into one."""

from __future__ import annotations

import dataclasses
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from decision_node.core.machine import Machine
from decision_node.core.output import OutputStage
from decision_node.core.units import NS_PER_HOUR, NS_PER_S, to_ns
from decision_node.errors import InputError, require
from decision_node.monitoring.health import RecorderHealth
from decision_node.recording.rollouts.journal import LABEL_TYPE, Entry, Header
from decision_node.recording.rollouts.orders import Begin, Declare, Storage
from decision_node.recording.rollouts.recorder import Recorder
from decision_node.ros.inbox import Inbox, Keep, Listener, Topic
from decision_node.ros.settings import Settings, pairs
from decision_node.ros.subscriptions import message_class
from decision_node.sources.definitions import definition_of

JUMP_NS = 60 * NS_PER_S
RETRY_NS = 2 * NS_PER_S
TRANSIT_NS = NS_PER_S // 10
"""A time of sending further back than this is on another clock, such as under sim time."""


class Rollouts:
    """A new rollout begins only in ``prepare``, so never between a message and its entries."""

    def __init__(
        self,
        node: Any,
        settings: Settings,
        inbox: Inbox,
        state: tuple[Machine, OutputStage, Mapping[str, str]],
    ) -> None:
        require("mcap", "recording", 'pip install "mcap>=1.5", or set rollout_dir to ""')
        self._node, self._settings, self._inbox = node, settings, inbox
        self._machine, self._stage, self._detector_ids = state
        self._tags = pairs("tags", settings.tags)
        self._extras = dict.fromkeys(settings.clip_topics, Keep.CLIPS)
        self._extras |= dict.fromkeys(settings.record_topics, Keep.ALL)
        self.extra_listeners: list[Listener] = []
        self._unavailable: dict[str, str] = {}
        self._declared: dict[str, Declare] = {}
        self._header: Header | None = None
        self._due = True
        self._ros_ns = self._begun_steady_ns = 0
        self._first_steady_ns = time.monotonic_ns()

        quota_bytes = round(settings.quota_gb * 1e9)
        # Room for a whole rollout is made before each begins, so one must be a part of the quota.
        rotate_bytes = min(round(settings.rotate_mb * 1e6), quota_bytes // 4)
        folder = Path(settings.rollout_dir).expanduser().absolute()
        self._storage = Storage(folder, rotate_bytes, quota_bytes)
        self._recorder = Recorder(self._storage)

    def prepare(self, ros_ns: int, number: int) -> None:
        """Call before each message or input, with the number of the next entry."""
        jumped = not 0 <= ros_ns - self._ros_ns <= JUMP_NS
        self._ros_ns = ros_ns
        if ros_ns == 0:  # Sim time before the first /clock is no time at all.
            self._header, self._due = None, True
        elif self._due or jumped:
            self._begin(ros_ns, number)

    def message(self, topic: Topic, ros_ns: int, sent_ns: int, data: bytes) -> None:
        if self._header:
            # Ground truth has no stamp. Dated on arrival, it would miss the frame sent with it.
            if topic.type == LABEL_TYPE and 0 <= ros_ns - sent_ns <= TRANSIT_NS:
                ros_ns = max(sent_ns, self._header.start_ns)
            self._recorder.message(topic.name, ros_ns, data, topic.keep is Keep.FRAMES)

    def entry(self, entry: Entry, topic: str | None) -> None:
        if self._header:
            self._recorder.entry(entry, topic)

    def maintain(self) -> None:
        """Ask for a new rollout when this one is full, old, failed or of another detector."""
        header, status = self._header, self._recorder.status
        if header is None or self._recorder.slow:
            return
        self._due |= (
            (status.rollout_id == header.id and status.rollout_bytes >= self._storage.rotate_bytes)
            or self._ros_ns - header.start_ns >= to_ns(self._settings.rotate_s)
            or (bool(status.problem) and time.monotonic_ns() - self._begun_steady_ns > RETRY_NS)
            or header.detector_ids != self._detectors()
        )

    def discover(self) -> bool:
        """Look for the listed topics whose type is not yet known. True when one was found."""
        found = len(self.extra_listeners)
        for topic, keep in list(self._extras.items()):
            for publisher in self._node.get_publishers_info_by_topic(topic)[:1]:
                del self._extras[topic]
                try:
                    message_class(publisher.topic_type)
                    definition_of(publisher.topic_type)
                    self.extra_listeners.append(Listener(topic, publisher.topic_type, keep))
                except InputError as error:
                    self._unavailable[topic] = str(error)
        return len(self.extra_listeners) > found

    def check(self, listeners: Sequence[Listener]) -> None:
        """Refuse a topic whose definition, which a rollout must embed, cannot be found."""
        for listener in listeners:
            if listener.keep:
                definition_of(listener.type)

    def declare_topics(self) -> None:
        """Call whenever the inbox's topics have changed."""
        declared = {
            name: Declare(name, topic.type, definition_of(topic.type), topic.keep is Keep.CLIPS)
            for name, topic in self._inbox.topics.items()
            if topic.keep
        }
        for name, topic in declared.items():
            if topic != self._declared.get(name):
                self._recorder.order(topic)
                # The header names the sources' topics, so a new one needs a new rollout.
                self._due |= self._inbox.topics[name].keep is Keep.FRAMES
        self._declared = declared

    def health(self) -> RecorderHealth:
        status = self._recorder.status
        slow = "the disk is slow, so recording is behind" if self._recorder.slow else None
        hours = (time.monotonic_ns() - self._first_steady_ns) / NS_PER_HOUR
        return RecorderHealth(
            status.problem or slow,
            status.lost_entries,
            self._recorder.dropped_messages,
            status.total_bytes / 1e9 / hours,
            tuple(f"{topic} is not recorded: nothing publishes it" for topic in self._extras)
            + tuple(f"{topic} is not recorded: {why}" for topic, why in self._unavailable.items()),
        )

    def close(self) -> None:
        self._recorder.close()

    def _detectors(self) -> dict[str, str]:
        sources = self._machine.policy.sources
        tuned_for = {name: s.detector_id for name, s in sources.items() if s.detector_id}
        return tuned_for | dict(self._detector_ids)

    def _begin(self, ros_ns: int, number: int) -> None:
        policy, settings = self._machine.policy, self._settings
        given = [*settings.record_topics, *settings.clip_topics]
        for source in policy.sources.values():
            given += [*source.reading.topics, *(source.verifier.topics if source.verifier else ())]
        resolved = {topic: self._node.resolve_topic_name(topic) for topic in given}
        self._header = Header(
            id=uuid.uuid4().hex,
            robot_id=settings.robot_id,
            start_ns=ros_ns,
            wall_start_ns=time.time_ns(),
            first_number=number,
            policy=policy,
            machine=self._machine.snapshot(),
            output_stage=dataclasses.asdict(self._stage),
            sim_time=self._node.get_parameter("use_sim_time").value,
            clip_s=settings.clip_s if settings.clip_topics else 0.0,
            tags=self._tags,
            detector_ids=self._detectors(),
            topics={topic: name for topic, name in resolved.items() if name != topic},
        )
        self._recorder.order(Begin(self._header, tuple(self._declared.values())))
        self._due, self._begun_steady_ns = False, time.monotonic_ns()
