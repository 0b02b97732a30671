"""Recordings of senders with awkward timing give what the node would decide."""

from dataclasses import replace

import pytest

from decision_node.core.inputs import Frame
from decision_node.core.policy import CAMERA_INFO, Liveness, Policy, Reading, Source, Trigger, Zone
from decision_node.policy_file import save_policy
from decision_node.rollouts.journal import READER
from test.support import messages
from test.support.bags import START_NS, write_bag
from test.support.cli import refusal, run
from test.support.messages import DETECTIONS
from test.support.rollouts import ScriptedRollout

MS = 10**6
READING = Reading("/detections", DETECTIONS)
ALIVE = Liveness("/count", DETECTIONS, count="detections")


def frames(topic, times_ms, scores=(), age_ms=0, **options):
    stamped = ((START_NS + ms * MS, START_NS + (ms - age_ms) * MS) for ms in times_ms)
    return [(topic, DETECTIONS, at, messages.detections(t, scores, **options)) for at, t in stamped]


def arguments(folder, records, reading=READING, **values):
    folder.mkdir(exist_ok=True)
    save_policy(Policy({"front": Source(reading, 0.5)}, **values), folder / "policy.yaml")
    bag = write_bag(folder / "bag", sorted(records, key=lambda record: record[2]))
    return "replay", bag, "--policy", folder / "policy.yaml", "--json"


def stops(*words):
    found = run(*words).json["stops"]
    return [(stop["reason"], round(stop["start"], 1), round(stop["end"], 1)) for stop in found]


def test_a_clear_camera_does_not_hide_the_person_whom_another_sees(tmp_path):
    records = frames("/detections", range(0, 6000, 33), frame_id="front")
    records += frames("/detections", range(2010, 3000, 100), [0.9], frame_id="rear")
    words = arguments(tmp_path, records, trigger=Trigger(2, 3), hold_s=0)
    assert stops(*words)[1:] == [("hazard", 2.0, 4.0)]
    assert "share this topic" in run(*words).err


def test_counts_that_outrun_the_boxes_keep_the_trigger(tmp_path):
    records = frames("/count", [*range(0, 2000, 100), *range(2100, 3000, 100)])
    records += frames("/detections", [2000], [0.9], age_ms=450)
    records += frames("/detections", range(3000, 4000, 100), [0.1], age_ms=450)
    values = {"trigger": Trigger(3, 3), "latency_budget_ms": 500}
    words = arguments(tmp_path, records, replace(READING, liveness=ALIVE), **values)
    assert [stop for stop in stops(*words) if stop[0] != "startup"] == []


def test_a_dead_camera_is_stale_although_its_detector_counts_on(tmp_path):
    reading = replace(READING, liveness=replace(ALIVE, camera_topic="/info"))
    records = frames("/count", range(10, 4000, 100))
    assert "has no topic /info" in refusal(*arguments(tmp_path / "a", records, reading)[:-1])
    for time_ns in range(START_NS, START_NS + 2000 * MS, 100 * MS):
        data = messages.serialise(CAMERA_INFO, {"header": messages.header(time_ns)})
        records.append(("/info", CAMERA_INFO, time_ns, data))
    assert stops(*arguments(tmp_path, records, reading))[1:] == [("stale", 2.2, 3.9)]


def test_a_bag_logged_by_a_10_hz_clock_has_no_clock_fault(tmp_path):
    records = [
        (topic, kind, at_ns // (100 * MS) * 100 * MS, data)
        for topic, kind, at_ns, data in frames("/detections", range(0, 3000, 33))
    ]
    for time_ns in range(START_NS, START_NS + 3000 * MS, 100 * MS):
        records.append(("/clock", "rosgraph_msgs/msg/Clock", time_ns, messages.clock(time_ns)))
    assert [stop for stop in stops(*arguments(tmp_path, records)) if stop[0] != "startup"] == []


def test_one_spurious_frame_of_a_real_driver_stops_nothing(real_data):
    bag, policy = (real_data / "faults" / f"one_blip.{suffix}" for suffix in ("mcap", "yaml"))
    found = stops("replay", bag, "--policy", policy, "--json")
    assert [stop for stop in found if stop[0] != "startup"] == []


def test_a_rollout_goes_on_with_the_camera_and_the_pool_of_the_one_before(tmp_path):
    reading = replace(READING, liveness=replace(ALIVE, camera_topic="/info"))
    policy = Policy({"front": Source(reading, 0.5)}, hold_s=0)
    with ScriptedRollout(tmp_path / "rollouts", policy) as rollout:
        for tenth in range(20):
            time_s, now_ns = tenth / 10, rollout.ns(tenth / 10)
            if tenth > 2:
                info = messages.serialise(CAMERA_INFO, {"header": messages.header(now_ns)})
                rollout.message(time_s, "/info", CAMERA_INFO, info)
            rollout.message(time_s, "/count", DETECTIONS, messages.detections(now_ns))
            score = 0.9 if tenth < 5 else 0.0
            rollout.step(Frame, time_s, "front", now_ns, score, True, True, topic="/count")
    save_policy(policy.with_source("front", threshold=0.6), tmp_path / "policy.yaml")
    again = run("replay", rollout.folder, "--policy", tmp_path / "policy.yaml", "--json")
    assert "invalid" not in again.err
    assert [stop["end"] for stop in again.json["stops"]] == [0.5]
    assert run("replay", rollout.folder, "--json").json["matches_recorded"] is True


@pytest.mark.parametrize(("reader", "warned"), [(1, True), (READER, False)])
def test_scores_from_a_release_that_read_no_depth_as_clear_come_with_a_warning(
    tmp_path, reader, warned
):
    kind = "vision_msgs/msg/Detection3DArray"
    reading = Reading("/detections", kind, zone=Zone(z_m=(0.1, 2)))
    policy = Policy({"front": Source(reading, 0.5)})
    too_close = {"detections": [{"results": [{"hypothesis": {"score": 0.9}}]}]}
    with ScriptedRollout(tmp_path, policy, reader=reader) as rollout:
        data = messages.serialise(kind, {"header": messages.header(rollout.ns(0)), **too_close})
        rollout.frame(0.0, 0.0, data=data, stamp_s=0.0)
    result = run("replay", rollout.folder)
    assert ("give --policy to score it again" in result.err) is warned
    assert ("read some detections wrongly" in " ".join(result.out.split()) + result.err) is warned
