import random
import struct
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from decision_node.core.policy import Liveness, Policy, Reading, Source
from decision_node.errors import InputError
from decision_node.policy_file import load_policy
from test.support import messages
from test.support.bags import BOOL, START_NS, scene, write_bag, write_ros1
from test.support.messages import DETECTIONS

MS = 1_000_000
FLOAT = "std_msgs/msg/Float32"
ODOMETRY = "nav_msgs/msg/Odometry"
CLOCK = "rosgraph_msgs/msg/Clock"


def only(dataset):
    [recording] = dataset.recordings
    return recording, recording.frames["front"]


@pytest.mark.parametrize(
    ("name", "counts"), [("mot17", (3141, 1811, 45, 28)), ("kitti", (8008, 1540, 148, 254))]
)
def test_real_detectors_give_the_published_counts(real_data, load, name, counts):
    policy = load_policy(real_data / name / "policy.yaml")
    dataset = load(real_data / name, policy=policy, label_topic="/hazard")
    frames = [each for recording in dataset.recordings for each in recording.frames.values()]
    positive = np.concatenate([each.score for each in frames]) >= 0.5
    label = np.concatenate([each.label for each in frames])
    found = [(positive & (label == 1)), (positive & (label == 0)), (~positive & (label == 1))]
    assert ((label >= 0).sum(), *map(np.sum, found)) == counts
    assert not dataset.notes


@pytest.mark.parametrize("storage", ["mcap", "db3"])
def test_frames_have_scores_and_times_from_the_recordings_start(tmp_path, load, storage):
    bag = write_bag(tmp_path / "run", scene([0.2, 0, 0.9], [0, 0, 1]), storage)
    recording, frames = only(load(bag, label_topic="/hazard"))
    assert_array_equal(frames.score, [0.2, 0, 0.9])
    assert_array_equal(frames.stamp_ns, [0, 100 * MS, 200 * MS])
    assert_array_equal(frames.arrival_ns, frames.stamp_ns + 20 * MS)
    assert_array_equal(frames.label, [0, 0, 1])
    assert (recording.name, recording.duration_ns) == ("run", 220 * MS)
    assert recording.log_time_ns(5) - 5 == recording.wall_start_ns == START_NS


def test_a_ros1_bag_gives_frames_and_a_type_without_a_header_is_stamped_on_arrival(tmp_path, load):
    data = messages.serialise(FLOAT, {"data": 0.75}, ros1=True)
    records = [("score", FLOAT, START_NS + index * MS, data) for index in range(2)]
    _, frames = only(load(write_ros1(tmp_path / "a.bag", records), policy=Reading("/score", FLOAT)))
    assert_array_equal(frames.score, [0.75, 0.75])
    assert_array_equal(frames.stamp_ns, [0, MS])


def test_frames_logged_out_of_order_are_put_in_order_of_arrival(tmp_path, load):
    _, frames = only(load(write_bag(tmp_path / "run", scene([0.1, 0.2, 0.3])[::-1])))
    assert_array_equal(frames.score, [0.1, 0.2, 0.3])


def test_a_label_holds_from_its_message_to_the_last_frame(tmp_path, load):
    records = [
        *scene([0.1] * 4),
        ("/hazard", BOOL, START_NS + 110 * MS, messages.boolean(False)),
        ("/hazard", BOOL, START_NS + 300 * MS, messages.boolean(True)),
        ("/detections", DETECTIONS, START_NS + 400 * MS, messages.detections(START_NS + 410 * MS)),
    ]
    _, frames = only(load(write_bag(tmp_path / "run", records), label_topic="hazard"))
    assert_array_equal(frames.label, [-1, -1, 0, 1, 1])


def test_an_invalid_message_is_a_frame_without_a_score_and_is_reported(tmp_path, load):
    records = [*scene([0.4, 1.5]), ("/detections", DETECTIONS, START_NS + 300 * MS, b"\0\1\0\0")]
    dataset = load(write_bag(tmp_path / "run", records))
    assert_array_equal(only(dataset)[1].score, [0.4, np.nan, np.nan])
    assert "2 of 3 frames of front are invalid" in dataset.notes[0]


def test_a_topic_that_is_invalid_throughout_is_refused_with_the_cause(tmp_path, load):
    bag = write_bag(tmp_path / "run", scene([[messages.Box(0.9, "0")]] * 2))
    with pytest.raises(InputError, match="classes arrive as numbers"):
        load(bag)


def test_liveness_messages_are_the_empty_frames_of_a_silent_detector(tmp_path, load):
    count = "std_msgs/msg/Int32"
    records = scene([0.8]) + [
        ("/count", count, START_NS + at_ms * MS, messages.serialise(count, {"data": found}))
        for at_ms, found in [(21, 1), (120, 0)]
    ]
    reading = Reading("/detections", DETECTIONS, liveness=Liveness("/count", count, "data"))
    _, frames = only(load(write_bag(tmp_path / "run", records), policy=reading))
    assert_array_equal(frames.score, [0.8, 0])


def test_a_second_detector_gives_verdicts_by_stamp(tmp_path, load):
    second = [(t, k, ns + 30 * MS, d) for t, k, ns, d in scene([0.6, 0.7, 0.8], topic="/big")]
    bag = write_bag(tmp_path / "run", [*scene([0.1, 0.2, 0.3, 0.4]), second[0], second[2]])
    source = Source(Reading("/detections", DETECTIONS), 0.5, verifier=Reading("/big", DETECTIONS))
    _, frames = only(load(bag, policy=Policy({"front": source})))
    assert_array_equal(frames.verifier_score, [0.6, np.nan, 0.8, np.nan])
    assert_array_equal(frames.verdict_delay_ns[[0, 2]], [30 * MS] * 2)


def test_every_odometry_message_is_kept_with_its_heading_and_its_velocity(tmp_path, load):
    def odometry(step):
        pose = {"position": {"x": step, "y": 2}, "orientation": {"z": 0.5, "w": 0.75**0.5}}
        twist = {"linear": {"x": -0.5, "y": 0.1}, "angular": {"z": 0.3}}
        header = messages.header(START_NS + 20 * step * MS, "odom")
        values = {"header": header, "pose": {"pose": pose}, "twist": {"twist": twist}}
        return messages.serialise(ODOMETRY, values)

    records = [("/odom", ODOMETRY, START_NS + (20 * i + 20) * MS, odometry(i)) for i in range(3)]
    found = only(load(write_bag(tmp_path / "run", records + scene([0.1]))))[0].odometry
    assert_array_equal([found.time_ns, found.stamp_ns], np.array([[0, 20, 40], [-20, 0, 20]]) * MS)
    assert_array_equal([found.x_m, found.y_m], [[0, 1, 2], [2, 2, 2]])
    assert_allclose(found.yaw_rad, np.pi / 3)
    assert (found.ahead_m_s[0], found.sideways_m_s[0], found.turn_rad_s[0]) == (-0.5, 0.1, 0.3)


@pytest.mark.parametrize("storage", ["mcap", "db3"])
def test_other_topics_are_neither_decoded_nor_kept(tmp_path, load, storage):
    others = [("/camera", "sensor_msgs/msg/Image", START_NS, bytes(500_000))] * 60
    others.append(("/odom", "nav_msgs/msg/Odometry", START_NS, b"junk"))
    bag = write_bag(tmp_path / "run", others + scene([0.1, 0.2]), storage)
    tracemalloc.start()
    dataset = load(bag)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(only(dataset)[1].score), dataset.notes) == (2, ())
    assert peak < 8_000_000


def simulated(with_clock=True):
    """A simulation at half of real time, from 100 s, recorded on the wall clock."""
    sim_start_ns = 100_000 * MS
    records = scene([0.1, 0.9, 0.1], [0, 1, 0], start_ns=sim_start_ns)
    ticks_ns = range(sim_start_ns + 50 * MS, sim_start_ns + 201 * MS, 50 * MS) if with_clock else ()
    records += [("/clock", CLOCK, ns, messages.clock(ns)) for ns in ticks_ns]
    return [(t, k, START_NS + 2 * (ns - sim_start_ns), data) for t, k, ns, data in records]


def test_simulation_time_is_aligned_through_the_clock(tmp_path, load):
    recording, frames = only(load(write_bag(tmp_path / "run", simulated()), label_topic="/hazard"))
    assert_array_equal(frames.stamp_ns, [0, 100 * MS, 200 * MS])
    assert_allclose(frames.arrival_ns, frames.stamp_ns + 20 * MS, atol=1)
    assert_array_equal(frames.label, [0, 1, 0])
    assert recording.log_time_ns(100 * MS) == START_NS + 200 * MS


@pytest.mark.parametrize(
    ("records", "words"),
    [
        (simulated(with_clock=False), "simulation time, and there is no /clock"),
        ([*simulated(), ("/clock", CLOCK, START_NS + 900 * MS, messages.clock(0))], "backwards"),
        ([("/detections", DETECTIONS, START_NS, messages.detections(0))], "stamp on .* is 0"),
    ],
)
def test_stamps_that_cannot_be_aligned_are_refused(tmp_path, load, records, words):
    with pytest.raises(InputError, match=words):
        load(write_bag(tmp_path / "run", records))


def test_a_relative_topic_is_found_in_its_namespace_unless_there_are_two(tmp_path, load):
    reading = Reading("detections", DETECTIONS)
    records = scene([0.1], topic="/a/detections")
    recording, _ = only(load(write_bag(tmp_path / "one", records), policy=reading))
    assert recording.topics == {"detections": "/a/detections"}
    with pytest.raises(InputError, match="/a/detections or /b/detections"):
        load(
            write_bag(tmp_path / "two", records + scene([0], topic="/b/detections")), policy=reading
        )


@pytest.mark.parametrize("form", ["chunks", "no chunks", "db3", "ros1"])
def test_random_damage_gives_a_result_or_a_refusal_and_never_a_crash(tmp_path, load, form):
    records, reading = scene([0.1, 0.9] * 5, [0, 1] * 5), Reading("/detections", DETECTIONS)
    if form == "ros1":
        reading = Reading("/detections", FLOAT)
        sent = {"/hazard": (BOOL, b"\1"), "/detections": (FLOAT, struct.pack("<f", 0.5))}
        records = [(topic, sent[topic][0], ns, sent[topic][1]) for topic, _, ns, _ in records]
        file = write_ros1(tmp_path / "run.bag", records)
    else:
        options = {"storage": "db3"} if form == "db3" else {"use_chunking": form == "chunks"}
        [file] = write_bag(tmp_path / "run", records, metadata=False, **options).iterdir()
    options = {"policy": reading, "label_topic": "/hazard", "cache": False}
    assert len(only(load(file, **options))[1].score) == 10
    whole, rng, read = file.read_bytes(), random.Random(0), 0
    places = [index for index, byte in enumerate(whole) if byte not in b"\0 "]
    for _ in range(25):
        data = bytearray(whole)
        for place in rng.sample(places, 3):
            data[place + rng.randint(-7, 0)] = rng.choice([0, 255, rng.randrange(256)])
        file.write_bytes(data)
        with suppress(InputError):
            read += len(load(file, **options).recordings)
    assert read
