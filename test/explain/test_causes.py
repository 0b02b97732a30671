import shlex
from dataclasses import replace

import pytest

from decision_node.core.policy import Tracking, Trigger
from test.support import aisles, trips
from test.support.aisles import (
    POLICY,
    UNCERTIFIED,
    bystander,
    calibrate,
    dropout,
    empty,
    ghost,
    step_out,
    thing,
    walk_in,
)
from test.support.cli import run
from test.support.scenes import write_table

COAT = thing(10, ahead_m=1.5, left_m=-0.2) + empty(50)
STOPS = ghost() * 4 + bystander() * 2 + COAT * 3 + thing(10, ahead_m=0.5) + empty()
MISSES = (
    step_out(0) * 4
    + step_out(0.2) * 3
    + (thing(8, 0.2, hazard=True) + step_out()) * 2
    + thing(20, left_m=0.8, hazard=True)
    + empty()
)


def found(result):
    causes = result.json["causes"]
    return [{k: n for k, n in causes[each].items() if n} for each in ("false_stops", "misses")]


def test_calibrate_monitor_and_replay_agree_on_every_cause(tmp_path):
    data = aisles.write(tmp_path, STOPS + walk_in(), MISSES)
    watched, refused = run("monitor", *data, "--json"), calibrate(data, "--json")
    assert (
        found(watched)
        == found(refused)
        == [
            {"brief_ghost": 4, "zone_edge": 2, "same_place": 3, "other": 1},
            {"never_detected": 4, "under_threshold": 3, "too_late": 2, "zone_edge": 1},
        ]
    )
    replayed = run("replay", *data, "--json").json
    assert replayed["false_stops"] == watched.json["false_stops"] == 10
    assert replayed["events"]["count"] - replayed["events"]["caught"] == 10
    assert "False stops of the starting policy, by cause: a brief ghost 4;" in calibrate(data).out


def test_someone_who_lingers_outside_and_leans_in_for_a_frame_is_no_ghost(tmp_path):
    outside = thing(10, left_m=0.8)
    data = aisles.write(tmp_path, outside + thing(1, left_m=0.74) + outside + empty() + walk_in())
    assert found(run("monitor", *data, "--json"))[0] == {"zone_edge": 1}


def test_a_ghost_beside_a_bystander_does_not_take_their_history(tmp_path):
    beside = aisles.Scene([(False, [(0.9, 2.0, 0.9), (0.95, 2.0, 0.2)])])
    outside = thing(10, left_m=0.9)
    data = aisles.write(tmp_path, outside + beside + outside + empty() + walk_in())
    assert found(run("monitor", *data, "--json"))[0] == {"brief_ghost": 1}


def test_one_burst_of_stops_is_not_the_same_place_again(tmp_path):
    data = aisles.write(tmp_path, (thing(10) + empty(10)) * 4 + walk_in())
    assert found(run("monitor", *data, "--json"))[0] == {"other": 4}


@pytest.mark.parametrize(
    "policy",
    [replace(POLICY, trigger=Trigger(3, 3)), POLICY.with_source("front", tracking=Tracking(1.0))],
)
def test_a_person_whom_the_detector_saw_and_the_policy_waited_for_is_too_late(tmp_path, policy):
    data = aisles.write(tmp_path, step_out(frames=2), policy=policy)
    assert found(run("monitor", *data, "--json"))[1] == {"too_late": 1}


def test_a_release_is_a_miss_only_where_the_stop_must_last(tmp_path):
    data = aisles.write(tmp_path, dropout(8), walk_in())
    assert found(calibrate(data, "--json"))[1] == {}
    assert found(calibrate(data, "--catch", "held", "--json"))[1] == {"released": 1}


@pytest.mark.parametrize(
    ("trouble", "change"), [(ghost() * 6, "tracking"), (bystander() * 6, "zone")]
)
@pytest.mark.parametrize("command", ["calibrate", "monitor"])
def test_the_named_command_removes_the_false_stops(tmp_path, monkeypatch, command, trouble, change):
    monkeypatch.chdir(tmp_path)
    data = aisles.write(tmp_path / "my site", *[walk_in() + trouble] * 5)
    ask = run("monitor", *data, "--json") if command == "monitor" else calibrate(data, "--json")
    advice = ask.json["best_change"]
    assert (advice["change"], advice["false_stops"]) == (change, 30)
    assert advice["events_needed"] > 59
    after = run(*shlex.split(advice["command"])[1:], "--json").json
    assert (after["held_out"]["false_stops"], after["held_out"]["events"]["caught"]) == (0, 5)
    assert after["best_change"] is None
    assert not (data[0].parent / "tuned.yaml").exists()


def test_a_miss_outweighs_a_few_false_stops_and_leads_to_the_detector(tmp_path):
    data = aisles.write(tmp_path, ghost() * 3 + walk_in(), step_out(0))
    advice = run("monitor", *data, "--json").json["best_change"]
    assert (advice["change"], advice["misses"]) == ("detector", 1)
    assert shlex.split(advice["command"]) == ["decision-node", "inspect", f"{data[0]}/run_1"]


def test_a_lasting_false_detection_is_left_to_a_person_and_both_pages_say_so(tmp_path):
    data, page = aisles.write(tmp_path, COAT * 3 + walk_in(), walk_in()), tmp_path / "page.html"
    for ask in (run("monitor", *data, "--report", page), calibrate(data, *UNCERTIFIED)):
        assert "the same place again 3" in ask.out
        assert "One stop is in run_0 at 0.5 s" in ask.out
        assert f"  decision-node review {data[0]} --policy" in ask.out
        assert "--min-recall" not in ask.out
    assert "the same place again 3" in page.read_text()
    calibrate(data, *UNCERTIFIED, "--report", page)
    assert "decision-node review" in page.read_text()


def test_a_table_has_no_places_so_its_ghosts_lead_to_the_trigger(tmp_path):
    score = ([0.9] + [0] * 19 + [0.9] * 10 + [0] * 20 + [0.9] * 20 + [0] * 30) * 4
    label = ([0] * 50 + [1] * 20 + [0] * 30) * 4
    table = write_table(
        tmp_path / "t.csv", time=[n / 10 for n in range(400)], score=score, label=label
    )
    result = run("calibrate", table, *UNCERTIFIED, "-o", tmp_path / "p.yaml", "--json")
    assert found(result)[0] == {"brief_ghost": 4, "other": 4}
    assert "--search trigger" in result.json["best_change"]["command"]


def test_a_stopping_paths_rollouts_are_explained_alike_across_a_rotation(tmp_path):
    brief = trips.Visit(11, 0.2, 1.2, 0.9, real=False)
    lane = trips.Lane((trips.BYSTANDER, trips.PERSON, trips.Visit(7, 1, 1.2, 0.9, False), brief))
    trips.record_trip(tmp_path / "rollouts", lane=lane, rotate_s=[7.8])
    data = (tmp_path / "rollouts", "--label-topic", "/hazard")
    watched = found(run("monitor", *data, "--json"))
    assert watched == found(calibrate(data, "--json")) == [{"brief_ghost": 1, "other": 1}, {}]
