"""Small bags for tests, written by the mcap and rosbags libraries, or as Humble does."""

import sqlite3
from contextlib import closing
from dataclasses import fields, is_dataclass

import yaml
import zstandard
from mcap.writer import CompressionType, Writer
from rosbags import rosbag1

from decision_node.core.units import NS_PER_MS, to_ns
from decision_node.messages.definitions import definition_of
from test.support import messages

START_NS = 1_750_000_000 * 10**9
BOOL = "std_msgs/msg/Bool"


def scene(scores, labels=None, period_s=0.1, start_ns=START_NS, topic="/detections"):
    """Records of (topic, type, log time, bytes): detections 20 ms late, and /hazard on time.

    A frame is a score, 0 for no detection, or a list for ``messages.detections``.
    """
    records = []
    for index, frame in enumerate(scores):
        stamp_ns = start_ns + index * to_ns(period_s)
        boxes = frame if isinstance(frame, list) else [float(frame)] * bool(frame)
        if labels is not None:
            records.append(("/hazard", BOOL, stamp_ns, messages.boolean(bool(labels[index]))))
        data = messages.detections(stamp_ns, boxes)
        records.append((topic, messages.DETECTIONS, stamp_ns + 20 * NS_PER_MS, data))
    return records


def write_bag(folder, records, storage="mcap", parts=1, compress=None, metadata=True, **options):
    """A rosbag2 folder. ``compress`` is "file" or "message"; ``options`` go to the writer."""
    folder.mkdir(parents=True)
    records = list(records)
    if compress == "message":
        records = [(*record[:3], zstandard.compress(record[3])) for record in records]
    names, size = [], -(-len(records) // parts)
    for part in range(parts):
        path = folder / f"{folder.name}_{part}.{storage}"
        write = write_mcap if storage == "mcap" else write_db3
        write(path, records[part * size : (part + 1) * size], **options)
        if compress == "file":
            path.write_bytes(zstandard.compress(path.read_bytes()))
            path = path.rename(f"{path}.zstd")
        names.append(path.name)
    if metadata:
        topics = [
            {
                "topic_metadata": {"name": topic, "type": kind, "serialization_format": "cdr"},
                "message_count": sum(record[0] == topic for record in records),
            }
            for topic, kind in _types(records).items()
        ]
        about = {"version": 5, "relative_file_paths": names, "topics_with_message_count": topics}
        (folder / "metadata.yaml").write_text(
            yaml.safe_dump({"rosbag2_bagfile_information": about})
        )
    return folder


def write_mcap(path, records, compression="zstd", definitions=None, **options):
    """``definitions`` maps a type to its (encoding, text), in place of the real one."""
    with path.open("wb") as file:
        writer = Writer(file, compression=CompressionType[compression.upper()], **options)
        writer.start("ros2")
        channels = {}
        for topic, kind, log_ns, data in records:
            if topic not in channels:
                encoding, text = (definitions or {}).get(kind) or ("ros2msg", definition_of(kind))
                schema = writer.register_schema(kind, encoding, text.encode())
                channels[topic] = writer.register_channel(topic, "cdr", schema)
            writer.add_message(channels[topic], log_ns, data, log_ns)
        writer.finish()
    return path


def write_db3(path, records):
    """Humble's schema, which holds no message definitions."""
    with closing(sqlite3.connect(path)) as database:
        fill_db3(database, records)
    return path


def fill_db3(database, records):
    database.executescript(
        """PRAGMA synchronous=OFF;
        CREATE TABLE topics(id INTEGER PRIMARY KEY, name TEXT NOT NULL, type TEXT NOT NULL,
            serialization_format TEXT NOT NULL, offered_qos_profiles TEXT NOT NULL);
        CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id INTEGER NOT NULL,
            timestamp INTEGER NOT NULL, data BLOB NOT NULL);
        CREATE INDEX timestamp_idx ON messages (timestamp ASC);"""
    )
    numbers = {}
    for topic, kind, log_ns, data in records:
        if topic not in numbers:
            row = (topic, kind)
            added = database.execute("INSERT INTO topics VALUES (NULL, ?, ?, 'cdr', '')", row)
            numbers[topic] = added.lastrowid
        database.execute("INSERT INTO messages VALUES (NULL,?,?,?)", (numbers[topic], log_ns, data))
    database.commit()


def write_ros1(path, records, compression=None, chunk_size=1 << 20, define=definition_of):
    """The records' bytes must be in ROS 1's serialisation."""
    writer = rosbag1.Writer(path)
    writer.chunk_threshold = chunk_size
    if compression:
        writer.set_compression(writer.CompressionFormat[compression.upper()])
    with writer:
        connections = {
            topic: writer.add_connection(topic, kind, msgdef=define(kind), md5sum="0" * 32)
            for topic, kind in _types(records).items()
        }
        for topic, _, log_ns, data in records:
            writer.write(connections[topic], log_ns, data)
    return path


def _types(records):
    return {topic: kind for topic, kind, _, _ in records}


def contents(value):
    """A dataset as nested lists, which ``numpy.testing.assert_equal`` can compare."""
    if is_dataclass(value):
        return contents({f.name: getattr(value, f.name) for f in fields(value) if f.compare})
    if isinstance(value, dict):
        return [contents(item) for item in value.items()]
    return [contents(item) for item in value] if isinstance(value, tuple) else value
