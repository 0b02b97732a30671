"""One rollout on disk: a standard rosbag2 folder with one MCAP file."""

from __future__ import annotations

import fcntl
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mcap.writer import Writer

from decision_node.core.inputs import MARKS, Command
from decision_node.core.units import NS_PER_S
from decision_node.documents import dump_yaml
from decision_node.files import write_atomically
from decision_node.policy_file import to_document
from decision_node.rollouts import journal
from decision_node.rollouts.folder import LABELLED_FILE, rollout_name

MARK_REACH_NS = 30 * NS_PER_S
"""A mark this soon after a rotation may be about the rollout before."""


@dataclass
class _Channel:
    schema: int
    type: str
    qos: str = ""
    id: int | None = None
    messages: int = 0


class RolloutWriter:
    """Holds a lock on its file while open, so that no other node's quota deletes it."""

    def __init__(self, parent: Path, header: journal.Header, previous: Path | None = None) -> None:
        self.header, self._previous = header, previous
        self.folder = parent / rollout_name(header)
        self.folder.mkdir(parents=True)
        self._path = self.folder / f"{self.folder.name}_0.mcap"
        self._file = self._path.open("xb")
        fcntl.flock(self._file, fcntl.LOCK_EX)
        # The checksums are what tells a whole chunk from the zeros that a power cut leaves.
        self._mcap = Writer(self._file, enable_crcs=True)
        self._mcap.start(profile="ros2", library="decision_node")
        self._channels: dict[str, _Channel] = {}
        self._next_number = header.first_number
        self._first_ns = self._end_ns = header.start_ns
        self._labelled = False
        (self.folder / "policy.yaml").write_text(dump_yaml(to_document(header.policy)), "utf-8")
        for topic in (journal.HEADER_TOPIC, journal.JOURNAL_TOPIC):
            self.declare(topic, journal.MESSAGE_TYPE, "string data\n")
        self.write_message(journal.HEADER_TOPIC, header.start_ns, journal.encode_header(header))

    @property
    def size_bytes(self) -> int:
        return self._file.tell()

    def declare(self, topic: str, type_name: str, definition: str, qos: str = "") -> None:
        """A channel's QoS cannot change, so an unknown one is awaited until the first message."""
        if topic not in self._channels:
            schema = self._mcap.register_schema(type_name, "ros2msg", definition.encode())
            self._channels[topic] = _Channel(schema, type_name)
        if qos and self._channels[topic].id is None:
            self._channels[topic].qos = qos
            self._register(topic)

    def write_message(self, topic: str, ros_ns: int, data: bytes) -> None:
        channel = self._channels[topic]
        self._mcap.add_message(self._register(topic), ros_ns, data, ros_ns, channel.messages)
        channel.messages += 1
        self._first_ns, self._end_ns = min(self._first_ns, ros_ns), max(self._end_ns, ros_ns)
        if channel.type == journal.LABEL_TYPE:
            self._mark_labelled()

    def write_entry(self, entry: journal.Entry, topic: str | None = None) -> None:
        """Journal an input. A frame names the ``topic`` whose latest message it was read from."""
        message = (topic, self._channels[topic].messages - 1) if topic else None
        entry = entry._replace(lost=entry.number - self._next_number, message=message)
        self._next_number = entry.number + 1
        self.write_message(journal.JOURNAL_TOPIC, entry.input.ros_ns, journal.encode_entry(entry))
        if isinstance(entry.input, Command) and entry.input.action in MARKS:
            self._mark_labelled()
            if self._previous and entry.input.ros_ns - self.header.start_ns < MARK_REACH_NS:
                with suppress(OSError):
                    (self._previous / LABELLED_FILE).touch()

    def flush(self) -> None:
        """End the chunk and put it on the disk, where it outlives a kill or a power cut."""
        self._mcap.flush()
        self._file.flush()
        os.fdatasync(self._file.fileno())

    def close(self) -> None:
        with self._file:
            for topic in self._channels:
                self._register(topic)
            self._mcap.finish()
            self._file.flush()
            write_atomically(self.folder / "metadata.yaml", dump_yaml(self._metadata()))

    def _register(self, topic: str) -> int:
        channel = self._channels[topic]
        if channel.id is None:
            offered = {"offered_qos_profiles": channel.qos}
            channel.id = self._mcap.register_channel(topic, "cdr", channel.schema, offered)
        return channel.id

    def _mark_labelled(self) -> None:
        if not self._labelled:
            (self.folder / LABELLED_FILE).touch()
            self._labelled = True

    def _metadata(self) -> dict[str, object]:
        span = {
            "starting_time": {"nanoseconds_since_epoch": self._first_ns},
            "duration": {"nanoseconds": self._end_ns - self._first_ns},
            "message_count": sum(channel.messages for channel in self._channels.values()),
        }
        topics = [
            {
                "topic_metadata": {
                    "name": topic,
                    "type": channel.type,
                    "serialization_format": "cdr",
                    # rosbags finds no messages unless this agrees with the channel.
                    "offered_qos_profiles": channel.qos,
                },
                "message_count": channel.messages,
            }
            for topic, channel in self._channels.items()
        ]
        information = {
            "version": 5,  # Humble's, which every later release reads too.
            "storage_identifier": "mcap",
            **span,
            "topics_with_message_count": topics,
            "compression_format": "",
            "compression_mode": "",
            "relative_file_paths": [self._path.name],
            "files": [{"path": self._path.name, **span}],
        }
        return {"rosbag2_bagfile_information": information}
