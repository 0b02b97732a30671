"""Every offline command on a policy with a stopping path, from rollouts and from plain bags."""

import math
from dataclasses import replace

import numpy as np
import pytest

from decision_node import load_policy, save_policy
from decision_node.core.inputs import Drive
from decision_node.core.policy import CAMERA_INFO, Mount, Tracking, Zone
from decision_node.data import workers
from decision_node.data.bags.bag import open_bag
from decision_node.data.dataset import RECORDED_MOTION, load_dataset
from decision_node.data.rollout import read_entries
from decision_node.messages.context import ODOMETRY_TYPE, STAMPED_TWIST_TYPE
from decision_node.messages.definitions import definition_of
from decision_node.messages.layout import layout_from_definition
from decision_node.recording import DataOptions
from decision_node.review.api import ReviewApi
from decision_node.review.camera import PictureReader
from test.support import messages, trips
from test.support.bags import BOOL, contents, write_bag, write_ros1
from test.support.cli import refusal, run
from test.support.reviews import open_session
from test.support.rollouts import START_NS
from test.support.scenes import write_table
from test.support.specifications import judge, write_spec
from test.support.trips import BODY, FRONT, GHOST, PERSON, POLICY, SLOWING_GHOST, Lane

LABELS = ("--label-topic", "/hazard")
TUNING = (*LABELS, "--confidence-level", "none", "--min-recall", "0.8", "--folds", "2")
STOP_FIGURES = ("false_stops", "needless_s", "unlabelled_stops", "hours")


@pytest.fixture(scope="module")
def rollouts(tmp_path_factory):
    """One rotation falls in a stop, and one while the robot is slowed."""
    folder = tmp_path_factory.mktemp("rollouts")
    visits = [PERSON, replace(GHOST, ahead_m=0.9), SLOWING_GHOST]
    lane = Lane(visits, wanted=lambda time_s: 0.0 if 7 < time_s < 8.1 else 1.2)
    trips.record_trip(folder, lane=lane, rotate_s=[8.3, 12.3])
    return folder


@pytest.fixture(scope="module")
def records():
    return trips.plain_trip(Lane(duration_s=10))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(policy, name="policy.yaml"):
    save_policy(policy, name)
    return name


def replayed(data, policy=None, *options):
    given = ("--policy", saved(policy)) if policy else ()
    result = run("replay", data, *given, *LABELS, *options, "--json")
    assert result.code == 0, result.err
    return result.json


def spans(result):
    return [(stop["reason"], stop["start"], stop["end"]) for stop in result["stops"]]


def figures(result, keys=STOP_FIGURES):
    return {key: result[key] for key in keys}


def bag_of(records, folder, name="bag"):
    return write_bag(folder / name, trips.serialised(sorted(records, key=lambda each: each[2])))


def without(records, topic):
    return [record for record in records if record[0] != topic]


def test_calibrate_replay_and_monitor_give_the_same_figures(rollouts):
    replay = replayed(rollouts)
    monitor = run("monitor", rollouts, *LABELS, "--json").json
    tuned = run("calibrate", rollouts, "-o", "tuned.yaml", *TUNING, "--json").json
    assert replay["matches_recorded"] is True and replay["false_stops"] == 1
    assert figures(monitor) == pytest.approx(figures(replay))
    assert monitor["slowed_s"] == replay["slowed_s"] > 0
    again = replayed(rollouts, load_policy("tuned.yaml"))
    assert figures(tuned["fit"]) == pytest.approx(figures(again))
    assert figures(tuned["fit"], again["counts"]) == again["counts"]
    assert again["false_stops"] == 0 and again["slowed_s"] is None
    assert any(RECORDED_MOTION in note for note in again["notes"])


def test_a_command_that_starts_a_stop_between_frames_starts_it_in_tuning_too(rollouts):
    [(_, start_s, _)] = [each for each in spans(replayed(rollouts)) if 8 < each[1] < 8.3]
    assert start_s == pytest.approx(
        8.175
    )  # The first command after the pause, and no frame's time.
    arguments = ("-o", "tuned.yaml", *TUNING, "--min-recall", "0", "--json")
    start = run("calibrate", rollouts, *arguments).json["baselines"]["start"]
    assert start["needless_s"] == replayed(rollouts)["needless_s"]


def test_its_own_policy_gives_what_none_does(rollouts):
    assert replayed(rollouts, POLICY) == replayed(rollouts)


def test_the_scene_run_again_gives_every_score_of_the_journal(rollouts):
    renamed = replace(POLICY, sources={"ahead": FRONT})
    options = DataOptions(jobs=1), DataOptions(policy=saved(renamed), jobs=1)
    own, again = (load_dataset([rollouts], each).recordings for each in options)
    for a, b in zip(own, again, strict=True):
        expected, found = a.frames["front"], replace(b.frames["ahead"], message=None)
        np.testing.assert_equal(contents(found), contents(expected))
    assert any(each.frames["front"].rechecks for each in own)


def test_another_outline_or_mount_changes_the_stops(rollouts):
    wide = replace(POLICY, robot=replace(BODY, margin_m=1.2))
    behind = POLICY.with_source("front", mount=Mount((0, 0, 1), (0, 0, 180)))
    assert replayed(rollouts, wide)["needless_s"] > replayed(rollouts)["needless_s"]
    assert replayed(rollouts, behind)["events"]["caught"] == 0


def test_a_ghost_that_only_slows_the_robot_shows_as_lost_time(tmp_path):
    lane = Lane([replace(SLOWING_GHOST, start_s=2, ahead_m=2.4, lasts_s=0.2)], 4)
    [rollout] = trips.record_trip(tmp_path, lane=lane)
    with open_bag(rollout) as bag:
        shares = [e.passed for e in read_entries(bag) if isinstance(e.input, Drive) and e.passed]
    found = replayed(rollout)
    assert found["false_stops"] == 0
    assert found["slowed_s"] == pytest.approx(sum(1 - share for share in shares) / 10, abs=1e-6)
    assert found["needless_slowed_s"] == found["slowed_s"] > 0
    for command in ("replay", "monitor"):
        assert f"Lost to slowing: {found['slowed_s']:.1f} s" in run(command, rollout).out
    unlabelled = run("monitor", rollout, "--json").json
    assert unlabelled["unlabelled_slowed_s"] == unlabelled["by"]["robot"]["robot"]["slowed_s"] > 0


def test_slowing_is_unknown_in_shadow_mode_and_in_a_fleet_with_a_plain_bag(
    tmp_path, rollouts, records
):
    [shadow] = trips.record_trip(tmp_path, lane=Lane(duration_s=3), shadow=True)
    assert replayed(shadow)["slowed_s"] is None
    mixed = run("monitor", rollouts, bag_of(records, tmp_path), "--policy", saved(POLICY), "--json")
    assert mixed.json["slowed_s"] is None and mixed.json["by"]["robot"]["robot"]["slowed_s"] > 0


def test_a_tracked_zone_is_replayed_tuned_and_tried_on_a_rollout_without_it(tmp_path):
    plain = trips.with_zone(Zone(x_m=(-9, 2), y_m=(-1, 1)), tracking=None)
    tracked = plain.with_source("front", tracking=Tracking(memory_s=1))
    found = {}
    for name, policy in (("plain", plain), ("tracked", tracked)):
        (tmp_path / name).mkdir()
        lane = Lane([PERSON, GHOST], 11, wanted=lambda _: None)
        trips.record_trip(tmp_path / name, policy, lane, rotate_s=[4.2] * (name == "tracked"))
        found[name] = replayed(tmp_path / name)
    assert found["tracked"]["matches_recorded"] is True
    assert found["tracked"]["needless_s"] > found["plain"]["needless_s"]
    assert replayed(tmp_path / "plain", tracked)["needless_s"] == found["tracked"]["needless_s"]
    assert replayed(tmp_path / "tracked", plain)["needless_s"] == found["plain"]["needless_s"]
    assert run("calibrate", tmp_path / "tracked", "-o", "tuned.yaml", *TUNING).code == 0
    assert load_policy("tuned.yaml").sources["front"].tracking == Tracking(memory_s=1)


def test_rollouts_of_different_robots_need_one_policy(tmp_path, rollouts):
    other = replace(POLICY, robot=replace(BODY, braking_mps2=1.0))
    [rollout] = trips.record_trip(tmp_path, other, Lane(duration_s=1))
    assert "different robots, mounts or tracking" in refusal("replay", rollouts, rollout)
    assert run("monitor", rollouts, rollout).code == 0


def test_the_tuned_policy_keeps_its_robot_and_trigger_and_reacts_in_time(rollouts):
    tuned = run("calibrate", rollouts, "-o", "tuned.yaml", *TUNING, "--search-trigger", "--json")
    policy = load_policy("tuned.yaml")
    assert (policy.robot, policy.trigger) == (BODY, POLICY.trigger)
    assert replace(policy.sources["front"], threshold=0.3, calibration=None) == FRONT
    assert tuned.json["requirements"]["deadline_s"] == BODY.reaction_s
    for command in (("calibrate", "-o", "late.yaml"), ("replay",)):
        line = refusal(*command, rollouts, *LABELS, "--deadline-s", "0.5")
        assert "allows only 0.4 s to react" in line


def test_a_budget_that_the_node_would_refuse_is_named(rollouts):
    slow = saved(replace(POLICY, latency_budget_ms=350))
    result = run("calibrate", rollouts, "--policy", slow, "-o", "tuned.yaml", *TUNING)
    assert "the node will refuse this policy: robot.reaction_s is 0.4" in result.err


def test_a_table_is_refused(tmp_path):
    table = write_table(tmp_path / "scores.csv", score=[0.1, 0.9], label=[0, 1])
    assert "has no places" in refusal("replay", table, "--policy", saved(POLICY))


def test_evaluate_sets_a_stopping_path_against_a_fixed_zone(tmp_path):
    visits = [replace(each, start_s=each.start_s + s) for each in trips.VISITS for s in (0, 14)]
    bag_of(trips.plain_trip(Lane(visits, 28)), tmp_path)
    fixed = trips.with_zone(Zone(x_m=(-3, 3), y_m=(-2, 2)), tracking=None)
    policies = {"path": saved(POLICY, "path.yaml"), "fixed": saved(fixed, "fixed.yaml")}
    sections = {
        "data": {"test": ["bag"], "label_topic": "/hazard"},
        "candidates": {name: {"policy": file, "cost": 1} for name, file in policies.items()},
        "tuning": {"folds": 2, "min_recall": 0.4},
        "bars": {"recall": ">= 0.4", "precision": ">= 0.9"},
    }
    found = judge(tmp_path, **sections)
    assert found["winner"] == "path" and not found["candidates"]["fixed"]["passed"]
    sections["tuning"]["deadline_s"] = 0.5
    assert "candidates.path: deadline_s is 0.5" in refusal(
        "evaluate", write_spec(tmp_path, **sections)
    )


def test_review_says_how_the_robot_moved_and_what_it_was_asked(rollouts):
    session = open_session(rollouts)
    api = ReviewApi(session, PictureReader(session.policy, None, ()), None)
    index = next(i for i, case in enumerate(session.cases) if 1.9e9 < case.start_ns < 2.1e9)
    shown = api.call("/api/sight", {"sitting": api.session_id, "case": index, "time": 3.5})
    api.close()
    assert shown["travel"] == "standing; asked for 1.2 m/s ahead, which takes 1.0 m to stop"


@pytest.fixture(scope="module")
def expected(records, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    policy = saved(POLICY, folder / "policy.yaml")
    return run("replay", bag_of(records, folder), "--policy", policy, *LABELS, "--json").json


def test_a_plain_bag_stops_for_who_is_in_the_way_and_says_what_it_cannot_know(
    expected, records, tmp_path
):
    starts_s = [start_s for reason, start_s, _ in spans(expected) if reason == "hazard"]
    assert starts_s == pytest.approx([PERSON.start_s, GHOST.start_s], abs=0.03)
    assert expected["slowed_s"] is None and RECORDED_MOTION in expected["notes"][0]
    data = bag_of(records, tmp_path), "--policy", saved(POLICY)
    monitor = run("monitor", *data, *LABELS, "--json").json
    assert figures(monitor) == pytest.approx(figures(expected))
    tuned = run("calibrate", *data, "-o", "tuned.yaml", *TUNING, "--json").json
    again = replayed(data[0], load_policy("tuned.yaml"))
    assert figures(tuned["fit"]) == pytest.approx(figures(again))


def namespaced(records):
    """Beside another robot, whose camera looks the other way."""
    own = [(t if t == "/hazard" else f"/amr{t}", *rest) for t, *rest in records]
    return [("/other/tf_static", *records[0][1:3], trips.mount(0, xyz_m=(9, 9, 0))), *own]


def stamped_commands(records):
    return [
        (topic, STAMPED_TWIST_TYPE, ns, {"twist": v})
        if topic == "/cmd_vel_in"
        else (topic, k, ns, v)
        for topic, k, ns, v in records
    ]


def mounted_on_tf(records):
    kind, ticks = records[0][1], [ns for topic, _, ns, _ in records if topic == "/odom"]
    moving = [trips.mount(ns, child=child) for ns in ticks for child in ("camera", "wheel")]
    each_ns = np.repeat(ticks, 2).tolist()
    return [*records[1:], *(("/tf", kind, *pair) for pair in zip(each_ns, moving, strict=True))]


def found_late(records):
    """The recorder's first frame came before its first odometry and transform."""
    topic, kind, log_ns, values = records[0]
    return [(topic, kind, log_ns + 10**9, values), ("/hazard", BOOL, log_ns, {}), *records[2:]]


def on_a_simulations_clock(records):
    """The recorder logged the wall's time, which ran twice as fast."""
    ticks = {ns for _, _, ns, _ in records}
    clock = [
        ("/clock", "rosgraph_msgs/msg/Clock", ns, {"clock": messages.time(ns)}) for ns in ticks
    ]
    return [(t, k, 2 * ns - START_NS + 10**15, v) for t, k, ns, v in (*clock, *records)]


@pytest.mark.parametrize(
    "change", [namespaced, stamped_commands, mounted_on_tf, found_late, on_a_simulations_clock]
)
def test_the_way_a_bag_was_recorded_changes_no_stop(change, records, expected, tmp_path):
    assert spans(replayed(bag_of(change(records), tmp_path), POLICY)) == spans(expected)


def test_a_ros_1_bag_gives_the_same_stops(records, expected, tmp_path):
    def numbered(kind):
        """ROS 1's header begins with a number."""
        return definition_of(kind).replace(
            "builtin_interfaces/Time stamp", "uint32 seq\ntime stamp"
        )

    layouts = {kind: layout_from_definition(kind, numbered(kind)) for _, kind, _, _ in records[:9]}
    old = [(t, k, ns, messages.serialise(layouts[k], v, ros1=True)) for t, k, ns, v in records]
    bag = write_ros1(tmp_path / "old.bag", old, define=numbered)
    assert spans(replayed(bag, POLICY)) == spans(expected)


def as_boxes(records, info=True):
    """What a level pinhole camera at the mount makes of each person."""
    lens = {"header": messages.header(0), "width": 640, "height": 480}
    lens["k"] = [200, 0, 320, 0, 200, 240, 0, 0, 1]
    found = [("/camera_info", CAMERA_INFO, START_NS + 10**9, lens)] * info
    for topic, kind, log_ns, values in records:
        if topic != "/detections":
            found.append((topic, kind, log_ns, values))
            continue
        boxes = []
        for each in values["detections"]:
            place = each["bbox"]["center"]["position"]
            if (feet_px := 240 + 200 * trips.CAMERA_M[2] / max(place["x"], 1e-3)) < 480:
                center = {"x": 320 - 200 * place["y"] / place["x"], "y": feet_px - 50}
                boxes.append(
                    {**each, "bbox": {"center": {"position": center}, "size_x": 9, "size_y": 100}}
                )
        found.append((topic, messages.DETECTIONS, log_ns, {**values, "detections": boxes}))
    return found


BOXED = POLICY.with_source(
    "front",
    reading=replace(FRONT.reading, type=messages.DETECTIONS),
    camera_info_topic="camera_info",
    view_deg=None,
)


def test_boxes_are_placed_through_the_cameras_calibration(records, expected, tmp_path):
    found = replayed(bag_of(as_boxes(records), tmp_path), BOXED)
    assert [each[:2] for each in spans(found)] == [each[:2] for each in spans(expected)]


def test_a_bag_that_lacks_what_the_path_needs_is_refused_with_the_fix(records, tmp_path):
    elsewhere = [("/wheels/odometry" if t == "/odom" else t, *rest) for t, *rest in records]
    old = [(t, k, ns, trips.odometry(1, 0, 0) if t == "/odom" else v) for t, k, ns, v in records]
    cases = (
        (elsewhere, POLICY, "odom was not recorded (there is /wheels/odometry); record"),
        (old, POLICY, "the odometry's stamps are"),
        (without(records, "/tf_static"), POLICY, "base_link from 'camera'; record /tf_static"),
        (as_boxes(records, info=False), BOXED, "camera_info was not recorded; record"),
        (
            as_boxes(records),
            BOXED.with_source("front", camera_info_topic=None),
            "camera_info_topic",
        ),
    )
    for number, (found, policy, words) in enumerate(cases):
        bag = bag_of(found, tmp_path, f"bag_{number}")
        line = refusal("replay", bag, "--policy", saved(policy))
        assert words in line and str(bag) in line
    mounted = POLICY.with_source("front", mount=Mount(trips.CAMERA_M))
    assert replayed(tmp_path / "bag_2", mounted)["false_stops"] == 1


def test_without_commands_it_works_from_the_present_velocity_and_says_so(records, tmp_path):
    found = replayed(bag_of(without(records, "/cmd_vel_in"), tmp_path), POLICY)
    assert found["events"]["caught"] == 1
    assert any("only the path of the present velocity" in note for note in found["notes"])


def test_odometry_that_ceases_stops_the_robot_as_stale(records, tmp_path):
    kept = [r for r in records if r[0] != "/odom" or not 5.5e9 < r[2] - START_NS < 6.5e9]
    found = replayed(bag_of(kept, tmp_path), POLICY)
    assert [reason for reason, *_ in spans(found)] == ["startup", "hazard", "stale", "hazard"]
    assert any("the odometry has ceased" in note for note in found["notes"])


def test_distance_is_that_of_the_policys_odometry(records, tmp_path):
    parked = [("/od", ODOMETRY_TYPE, r[2], trips.odometry(r[2], 0, 0)) for r in records[::10]]
    bag = bag_of([*records, *parked], tmp_path)
    km = run("monitor", bag, "--policy", saved(POLICY), "--json").json["km"]
    assert math.isclose(km, 0.0114, rel_tol=0.05)


def test_one_reading_serves_every_outline_and_workers_score_alike(records, tmp_path, monkeypatch):
    bags = [bag_of(records[:end], tmp_path, f"bag_{end}") for end in (200, 300, 400)]
    load_dataset(bags, DataOptions(policy=saved(POLICY), jobs=1))
    other = saved(replace(POLICY, robot=replace(BODY, margin_m=1.2)))
    afresh = load_dataset(bags, DataOptions(policy=other, jobs=1, cache=False))
    monkeypatch.setattr(workers, "extract", None)
    for jobs in (1, 2):
        if jobs == 2:  # The workers are other processes, which have the real one.
            monkeypatch.setattr("decision_node.data.extraction.run_scene", None)
        found = load_dataset(bags, DataOptions(policy=other, jobs=jobs))
        np.testing.assert_equal(contents(found.recordings), contents(afresh.recordings))
