"""The reader and the scene, as the node runs them, against deserialising, on Detection2DArray.

Each message has 1, 20 or 100 detections with random scores, two thirds of them people, and all
outside the zone, which is the reader's slowest case. The contenders take turns, and each figure
is the least CPU time of 20 rounds. The deserialisers only build the message; they find no score.
"""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Mapping
from functools import partial

from rclpy.serialization import deserialize_message, serialize_message
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

from bench.figures import Figures
from decision_node.core.policy import Reading, Zone
from decision_node.messages.definitions import definition_of
from decision_node.messages.layout import layout_of_class
from decision_node.messages.reader import compile_reader

ROUNDS = 20
DETECTIONS_PER_ROUND = 500


def message_with(count: int, rng: random.Random) -> bytes:
    message = Detection2DArray()
    for _ in range(count):
        result = ObjectHypothesisWithPose()
        result.hypothesis.class_id = rng.choice(["person", "person", "car"])
        result.hypothesis.score = rng.random()
        detection = Detection2D(results=[result])
        detection.bbox.size_x, detection.bbox.size_y = 50.0, 200.0
        message.detections.append(detection)
    return bytes(serialize_message(message))


def least_us(
    contenders: Mapping[str, Callable[[bytes], object]], data: bytes, calls: int
) -> dict[str, float]:
    rounds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, decode in contenders.items():
            start_ns = time.thread_time_ns()
            for _ in range(calls):
                decode(data)
            rounds[name].append((time.thread_time_ns() - start_ns) / calls / 1000)
    return {name: min(times_us) for name, times_us in rounds.items()}


def main() -> None:
    layout = layout_of_class(Detection2DArray)
    store = get_typestore(Stores.EMPTY)
    store.register(get_types_from_msg(definition_of(layout.name), layout.name))
    people = partial(Reading, "/detections", layout.name, ("person",))
    lean = partial(compile_reader, layout=layout, whole=False)
    contenders: dict[str, Callable[[bytes], object]] = {
        "reader, class": lean(people()).read,
        "reader, class and zone": lean(people(Zone((940, 980), None, 162))).read,
        "rosbags": partial(store.deserialize_cdr, typename=layout.name),
        "rclpy": partial(deserialize_message, message_type=Detection2DArray),
    }
    figures, rng = Figures("Reading one message"), random.Random(0)
    for count in (1, 20, 100):
        times_us = least_us(contenders, message_with(count, rng), DETECTIONS_PER_ROUND // count)
        for name, time_us in times_us.items():
            figures.note(f"{count} detections: {name}", time_us, "us")
    figures.finish()


if __name__ == "__main__":
    main()
