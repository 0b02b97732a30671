"""How fast recordings are read, and in how much memory.

The bags are written by rosbags: Detection2DArray at 10 Hz with 20 detections a frame and a Bool
label, as sqlite3 and as MCAP. All times are CPU time in one process, the best of three runs.

- Speed: rosbags opens the bag and deserialises the detections, and does nothing with them.
  Against that stands the whole of ``load_dataset`` without its cache: hashing the files, reading
  class, zone and score, and labelling each frame.
- Cache: ``load_dataset`` on 20 one-minute bags with an empty cache, then with a full one and
  another zone.
- Memory: the peak of a new process that loads a bag with raw images, and one with ten times more.
"""

from __future__ import annotations

import math
import multiprocessing
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from bench.figures import Figures
from decision_node.core.policy import Policy, Reading, Source, Zone
from decision_node.core.units import NS_PER_MS, NS_PER_S
from decision_node.data.dataset import load_dataset
from decision_node.messages.definitions import definition_of
from decision_node.policy_file import save_policy
from decision_node.recording import DataOptions

DETECTIONS = "vision_msgs/msg/Detection2DArray"
FRAMES, DETECTIONS_A_FRAME = 10_000, 20
FLEET, FLEET_FRAMES = 20, 600
IMAGES, IMAGE_BYTES = 100, 640 * 480
STORAGES = {"sqlite3": StoragePlugin.SQLITE3, "MCAP": StoragePlugin.MCAP}

STORE = get_typestore(Stores.ROS2_HUMBLE)
STORE.register(get_types_from_msg(definition_of(DETECTIONS), DETECTIONS))


def message(type_name: str, *values: Any) -> Any:
    return STORE.types[type_name.replace("/", "/msg/")](*values)


def detections(header: Any, random: np.random.Generator) -> Any:
    place = message("geometry_msgs/Point", 0.0, 0.0, 0.0)
    pose = message("geometry_msgs/Pose", place, message("geometry_msgs/Quaternion", 0, 0, 0, 1))
    pose = message("geometry_msgs/PoseWithCovariance", pose, np.zeros(36))
    found = []
    for score, x, y, kind in random.random((DETECTIONS_A_FRAME, 4)):
        guess = message("vision_msgs/ObjectHypothesis", "person" if kind < 0.5 else "car", score)
        result = message("vision_msgs/ObjectHypothesisWithPose", guess, pose)
        centre = message("vision_msgs/Pose2D", message("vision_msgs/Point2D", 640 * x, 480 * y), 0)
        box = message("vision_msgs/BoundingBox2D", centre, 50.0, 120.0)
        found.append(message("vision_msgs/Detection2D", header, [result], box, ""))
    return message("vision_msgs/Detection2DArray", header, found)


def write_bag(path: Path, storage: str, frames: int, seed: int = 0, images: bool = False) -> Path:
    random = np.random.default_rng(seed)
    pixels = random.integers(0, 256, IMAGE_BYTES, np.uint8)
    with Writer(path, version=8, storage_plugin=STORAGES[storage]) as writer:
        connections = {}
        for index in range(frames):
            stamp_ns = 1_750_000_000 * NS_PER_S + index * 100 * NS_PER_MS
            stamp = message("builtin_interfaces/Time", *divmod(stamp_ns, NS_PER_S))
            header = message("std_msgs/Header", stamp, "camera")
            sent = {
                "/hazard": message("std_msgs/Bool", index % 100 < 20),
                "/detections": detections(header, random),
            }
            if images:
                sent["/image"] = message(
                    "sensor_msgs/Image", header, 480, 640, "mono8", 0, 640, pixels
                )
            for topic, value in sent.items():
                kind = value.__msgtype__
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, kind, typestore=STORE)
                writer.write(connections[topic], stamp_ns, STORE.serialize_cdr(value, kind))
    return path


def deserialise(path: Path) -> None:
    with AnyReader([path]) as reader:
        wanted = [each for each in reader.connections if each.topic == "/detections"]
        for connection, _, data in reader.messages(wanted):
            reader.deserialize(data, connection.msgtype)


def best_s(work: Callable[[], object], before: Callable[[], object] = lambda: None) -> float:
    best = math.inf
    for _ in range(3):
        before()
        started = time.process_time()
        work()
        best = min(best, time.process_time() - started)
    return best


def peak_mb(path: Path, options: DataOptions) -> float:
    """Run in a new process. ``ru_maxrss`` would carry over the peak of the one that started it."""
    load_dataset([path], options)
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def policy_for(folder: Path, zone: Zone) -> Path:
    path = folder / f"policy_{hash(zone)}.yaml"
    reading = Reading("/detections", DETECTIONS, ("person",), zone)
    save_policy(Policy({"front": Source(reading, 0.5)}), path)
    return path


def measure_speed(figures: Figures, folder: Path, options: DataOptions) -> None:
    for storage in STORAGES:
        bag = write_bag(folder / storage, storage, FRAMES)
        theirs_s = best_s(partial(deserialise, bag))
        ours_s = best_s(partial(load_dataset, [bag], options))
        figures.note(f"{storage}: rosbags, a frame", theirs_s / FRAMES * 1e6, "us")
        figures.note(f"{storage}: decision_node, a frame", ours_s / FRAMES * 1e6, "us")
        figures.at_least(f"{storage}: faster than rosbags", theirs_s / ours_s, 4)


def measure_cache(figures: Figures, folder: Path, options: DataOptions) -> None:
    bags = [write_bag(folder / f"run{seed}", "MCAP", FLEET_FRAMES, seed) for seed in range(FLEET)]
    os.environ["DECISION_NODE_CACHE"] = cache = str(folder / "cache")
    load = partial(load_dataset, bags, replace(options, cache=True))
    first_s = best_s(load, before=partial(shutil.rmtree, cache, ignore_errors=True))
    other = policy_for(folder, Zone(x_px=(100, 300), min_height_px=50))
    second_s = best_s(partial(load_dataset, bags, replace(options, policy=other, cache=True)))
    figures.note(f"{FLEET} bags, first read", first_s * 1e3, "ms")
    figures.note(f"{FLEET} bags, another zone", second_s * 1e3, "ms")
    figures.at_least("another zone faster", first_s / second_s, 20)


def measure_memory(figures: Figures, folder: Path, options: DataOptions) -> None:
    for storage in STORAGES:
        peaks_mb = []
        for images in (IMAGES, 10 * IMAGES):
            bag = write_bag(folder / "images", storage, images, images=True)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                peaks_mb.append(pool.apply(peak_mb, (bag, options)))
            shutil.rmtree(bag)
            size_mb = images * IMAGE_BYTES / 1e6
            figures.note(f"{storage}: peak with {size_mb:.0f} MB of images", peaks_mb[-1], "MB")
        figures.at_most(f"{storage}: peak with 10 times the images", peaks_mb[1] / peaks_mb[0], 1.1)


def main() -> None:
    figures = Figures("Reading recordings")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        policy = policy_for(folder, Zone(x_px=(200, 440)))
        options = DataOptions(policy, "/hazard", jobs=1, cache=False)
        for measure in (measure_speed, measure_cache, measure_memory):
            measure(figures, folder, options)
    figures.finish()


if __name__ == "__main__":
    main()
