import csv
import os

import pytest
from scipy import stats

from decision_node.core.inputs import Action
from decision_node.policy_file import policy_id, save_policy
from test.support import messages
from test.support.bags import scene, write_bag
from test.support.cli import refusal, run
from test.support.layout import assert_readable
from test.support.policies import make_policy, make_source
from test.support.rollouts import START_NS, ScriptedRollout

POLICY = make_policy(make_source("/detections", messages.DETECTIONS, timeout_s=1.5))
MIDNIGHT_NS = 1_760_054_400 * 10**9


def drive(rollout, seconds, hazards_s=(), late_s=(), speed_m_s=None):
    """One frame a second, 20 ms old; each hazard stops the robot for one second."""
    for second in seconds:
        score = 0.9 if second in hazards_s else 0.1
        stamp_s = second - (0.2 if second in late_s else 0.02)
        if speed_m_s:
            moving = second < 50
            pose = messages.odometry(
                rollout.ns(second), min(second, 50) * speed_m_s, -1, moving * speed_m_s
            )
            rollout.message(second, "/odom", "nav_msgs/msg/Odometry", pose)
        data = messages.detections(rollout.ns(stamp_s), [messages.Box(score, x=500, y=100)])
        rollout.frame(second, score, data=data, stamp_s=stamp_s)


def label(rollout, *intervals):
    rows = "".join(f"{rollout.folder.name},{row}\n" for row in intervals)
    rollout.folder.with_name(f"{rollout.folder.name}.labels.csv").write_text(
        f"recording,start,end,label\n{rows}"
    )


def monitor(*arguments):
    return run("monitor", *arguments, "--json").json


def counts(figures):
    return [figures[key] for key in ("stops", "false_stops", "right_stops", "unlabelled_stops")]


@pytest.fixture
def fleet(tmp_path):
    """Ada: a false burst, a right stop, a half-labelled one and a dropout. Bob: one unlabelled."""
    folder = tmp_path / "fleet"
    with ScriptedRollout(folder, POLICY, robot_id="ada", tags={"site": "north"}) as ada:
        drive(ada, range(80), hazards_s=(10, 13, 30, 60), speed_m_s=2)
        ada.tick(81)
        drive(ada, range(83, 101), speed_m_s=2)
    label(ada, "0,29,clear", "29,32,hazard", "32,60.5,clear")
    next_day_ns = START_NS + 86_400 * 10**9
    with ScriptedRollout(folder, POLICY, start_ns=next_day_ns, robot_id="bob") as bob:
        drive(bob, range(81), hazards_s=(20,))
    return folder


def test_each_stop_is_judged_and_grouped(fleet):
    result = monitor(fleet)
    assert counts(result) == [6, 2, 1, 2]
    assert (result["recorded_hours"], result["hours"]) == pytest.approx((0.05, 177 / 3600))
    assert (result["stopped_s"], result["needless_s"]) == pytest.approx((8, 2.5))
    assert {key: n for key, n in result["stops_by_reason"].items() if n} == {
        "hazard": 5,
        "stale": 1,
    }
    groups = {by: {k: v["stops"] for k, v in each.items()} for by, each in result["by"].items()}
    assert groups == {
        "robot": {"ada": 5, "bob": 1},
        "tag": {"site=north": 5},
        "day": {"2025-10-09": 5, "2025-10-10": 1},
        "source": {"front": 6},
        "policy": {policy_id(POLICY): 6},
    }


def test_the_interval_allows_for_the_burst_and_unlabelled_stops_only_raise_the_upper_bound(fleet):
    result, hours = monitor(fleet), 177 / 3600
    low, high = stats.chi2.ppf([0.025, 0.975], [2, 4]) / hours  # One burst of two.
    expected = {"rate": 2 / hours, "low": low, "high": high}
    assert result["false_stops_per_hour"] == pytest.approx(expected)
    assert result["upper_bound_per_hour"]["rate"] == pytest.approx(4 / hours)
    assert "1 burst(s), too few to tell" in run("monitor", fleet).out


def test_a_fleet_without_labels_is_not_said_to_have_no_false_stops(fleet, tmp_path):
    text = run("monitor", *fleet.glob("bob*"), "--report", tmp_path / "bob.html").out
    assert "unknown, because no stop" in text and "0.0 (0.0" not in text
    assert "0.0 (0.0" not in (tmp_path / "bob.html").read_text()
    assert "unknown, because no stop" not in run("monitor", fleet).out
    bob = monitor(fleet)["by"]["robot"]["bob"]
    assert bob["false_stops_per_hour"]["rate"] is bob["needless_s_per_hour"]["rate"] is None


def test_a_link_or_an_inner_file_is_told_of_the_labels_that_it_leaves_unread(fleet, tmp_path):
    (labels,) = fleet.glob("*.labels.csv")
    (file,) = fleet.glob("ada*/*.mcap")
    (tmp_path / "latest").symlink_to(file.parent)
    for path in (file, tmp_path / "latest"):
        assert f"{labels} is not read" in run("monitor", path).err
    assert "is not read" not in run("monitor", file.parent).err


def test_odometry_rates_leave_out_the_robot_that_has_none(fleet):
    result = monitor(fleet)
    assert (result["km"], result["moving_hours"]) == pytest.approx((0.1, 50 / 3600))
    assert result["stops_per_km"]["rate"] == pytest.approx(50)
    assert result["false_stops_per_moving_hour"]["rate"] == pytest.approx(144)
    assert result["by"]["robot"]["bob"]["stops_per_km"]["rate"] is None


def test_places_and_image_regions_are_ranked(fleet):
    result = monitor(fleet)
    places = [(place["robot"], place["x_m"], place["y_m"]) for place in result["places"]]
    assert places == [("ada", [x, x + 2], [-2, 0]) for x in (20, 26, 100, 60)]
    (region,) = result["image_regions"]
    assert (region["x_px"], region["y_px"], region["stops"]) == ([480, 640], [0, 160], 5)


@pytest.mark.parametrize(
    ("limit", "code", "verdict"), [(0.4, 3, "exceeded"), (10, 0, "undecided"), (500, 0, "met")]
)
def test_a_budget_fails_only_on_evidence(fleet, limit, code, verdict):
    result = run("monitor", fleet, "--max-false-stops-per-hour", limit, "--json")
    assert (result.code, result.json["budget"]["verdict"]) == (code, verdict)
    assert f"is {verdict}" in run("monitor", fleet, "--max-false-stops-per-hour", limit).out


def test_midnight_and_a_policy_swap_divide_a_rollout(tmp_path):
    other = POLICY.with_source("front", threshold=0.6)
    with ScriptedRollout(tmp_path, POLICY, start_ns=MIDNIGHT_NS - 18 * 10**9) as rollout:
        drive(rollout, range(36), hazards_s=(17, 18, 30))
        rollout.swap(36, other)
        drive(rollout, range(36, 73), hazards_s=(60,))
    by = monitor(rollout.folder)["by"]
    days = [(day["hours"], day["stops"], day["stopped_s"]) for day in by["day"].values()]
    assert days == [(0.005, 1, 1), (0.015, 2, 3)]
    first, second = (by["policy"][policy_id(policy)] for policy in (POLICY, other))
    assert (first["hours"], first["stops"], first["frames"]) == (0.01, 2, 36)
    assert (second["hours"], second["stops"], second["frames"]) == (0.01, 1, 37)


def test_overruns_and_latency_come_from_the_stamps(tmp_path):
    with ScriptedRollout(tmp_path, POLICY) as rollout:
        drive(rollout, range(100), late_s=(40, 70))
    result = monitor(rollout.folder)
    assert (result["overruns"], result["latency_ms"]) == (2, {"p50": 20, "p95": 20, "p99": 200})


@pytest.mark.parametrize(
    ("second_half", "expected"), [("clear", [1, 1, 0, 0]), ("hazard", [1, 0, 1, 0])]
)
def test_a_stop_that_a_rotation_cuts_counts_once(tmp_path, second_half, expected):
    with ScriptedRollout(tmp_path, POLICY) as first:
        drive(first, range(11), hazards_s=(9, 10))
    state = {"machine": first.machine, "first_number": first.number}
    with ScriptedRollout(tmp_path, start_ns=first.ns(11), **state) as second:
        drive(second, range(10), hazards_s=(0, 1))
    label(first, "0,10,clear")
    label(second, f"0,9,{second_half}")
    assert counts(monitor(second.folder, first.folder)) == expected


def test_an_operators_mark_makes_a_stop_false(tmp_path):
    with ScriptedRollout(tmp_path, POLICY) as rollout:
        drive(rollout, range(13), hazards_s=(10,))
        rollout.command(12.5, Action.MARK_FALSE_STOP)
    assert counts(monitor(rollout.folder)) == [1, 1, 0, 0]


def test_a_rollout_keeps_its_recorded_stops_under_another_policy(fleet, tmp_path):
    save_policy(POLICY.with_source("front", threshold=0.99), tmp_path / "new.yaml")
    result = run("monitor", fleet, "--policy", tmp_path / "new.yaml", "--json")
    assert counts(result.json) == [6, 2, 1, 2]
    assert "use replay" in result.err


@pytest.mark.parametrize(("first_score", "expected"), [(0, [1, 1, 0, 0]), (0.9, [2, 2, 0, 0])])
def test_a_plain_bag_is_replayed_without_a_start_up_of_its_own(tmp_path, first_score, expected):
    scores = [first_score, *[0] * 79, 0.9, *[0] * 19]
    bag = write_bag(tmp_path / "aisle", scene(scores, [False] * 100))
    save_policy(POLICY, tmp_path / "policy.yaml")
    result = monitor(bag, "--policy", tmp_path / "policy.yaml", "--label-topic", "/hazard")
    assert counts(result) == expected


def test_a_table_needs_times(tmp_path):
    (table := tmp_path / "scores.csv").write_text("score,label\n0.9,1\n0.1,0\n")
    assert "has no times" in refusal("monitor", table)
    rows = "".join(f"{index / 10},{0.9 * (index == 9)},0\n" for index in range(30))
    table.write_text(f"time,score,label\n{rows}")
    assert counts(monitor(table)) == [1, 1, 0, 0]


def test_an_unreadable_recording_is_named_and_nothing_is_written(fleet, tmp_path):
    (fleet / "broken").mkdir()
    (fleet / "broken/broken_0.mcap").write_text("not a bag")
    assert "broken" in refusal("monitor", fleet, "--csv", tmp_path / "rates.csv")
    assert not (tmp_path / "rates.csv").exists()
    assert monitor(fleet, "--skip-bad")["recordings"] == 2


def test_the_csv_has_a_row_for_each_group_and_no_formula(fleet, tmp_path):
    with ScriptedRollout(fleet, POLICY, robot_id="=1+1", tags={"@site": "a,b"}) as rollout:
        drive(rollout, range(3))
    run("monitor", fleet, "--csv", tmp_path / "rates.csv")
    with (tmp_path / "rates.csv").open(newline="") as file:
        rows = {row["name"]: row for row in csv.DictReader(file)}
    assert {"all", "'=1+1", "'@site=a,b", "site=north"} <= rows.keys()
    assert float(rows["ada"]["false_stops_per_hour.rate"]) == pytest.approx(2 * 3600 / 97)
    assert rows["bob"]["stops_per_km.rate"] == ""


def test_the_report_shows_the_verdict_the_trends_and_names_as_text(fleet, tmp_path, page):
    with ScriptedRollout(fleet, POLICY, robot_id="<b id='name'>cy</b>") as rollout:
        drive(rollout, range(3))
    report = tmp_path / "fleet.html"
    assert run("monitor", fleet, "--max-false-stops-per-hour", 0.1, "--report", report).code == 3
    page.goto(report.as_uri())
    assert "is exceeded" in page.inner_text(".verdict.fail")
    assert "2025-10-10" in page.text_content("svg")
    assert "<b id='name'>cy</b>" in page.inner_text("body")
    assert page.locator("#name").count() == 0
    assert_readable(page)


@pytest.mark.parametrize("name", ["aisle.labels.csv", "aisle_0.mcap", "metadata.yaml"])
def test_an_output_never_replaces_labels_or_a_recording(fleet, name):
    assert "choose another name" in refusal("monitor", fleet, "--csv", fleet / name)


def test_one_output_that_cannot_be_written_keeps_the_other_unwritten(fleet, tmp_path):
    (locked := tmp_path / "locked").mkdir(0o555)
    if os.access(locked, os.W_OK):
        pytest.skip("this user may write anywhere")
    outputs = ("--report", tmp_path / "fleet.html", "--csv", locked / "fleet.csv")
    assert "read-only" in refusal("monitor", fleet, *outputs)
    assert not (tmp_path / "fleet.html").exists()
