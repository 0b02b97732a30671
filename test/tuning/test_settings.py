from dataclasses import replace

import numpy as np
import pytest

from decision_node import InputError, Requirements, load_policy, save_policy
from decision_node.core.policy import Tracking, Trigger, Zone
from decision_node.data import extraction
from decision_node.data.rescoring import rescored
from decision_node.labels.label_file import Interval, Sampling, write_intervals
from decision_node.recording import Label
from decision_node.tuning.earlier import earlier_searches
from decision_node.tuning.settings import Settings, count_options, other_options, search_for
from decision_node.tuning.study import Study
from test.support import aisles, messages, trips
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
from test.support.bags import contents, scene, write_bag
from test.support.cli import refusal, run
from test.support.scenes import write_table
from test.support.specifications import write_spec

ALL = ("--search", "trigger,hold", "--search", "zone, tracking")
TROUBLE = walk_in(left_m=0.4) + ghost() * 4 + bystander() * 4 + dropout(12)


def tuned(data):
    return load_policy(data[0].parent / "tuned.yaml")


def test_all_four_searches_mend_every_cause_and_replay_gives_the_same_figures(tmp_path):
    data = aisles.write(tmp_path, *[TROUBLE] * 5, noise=0.02)
    result = calibrate(data, *UNCERTIFIED, *ALL, "--json").json
    assert result["search"]["changed"] == ["tracking", "zone", "hold"]
    events = result["held_out"]["events"]
    assert (result["held_out"]["false_stops"], events["caught"], events["released_early"]) == (
        0,
        10,
        0,
    )
    replayed = run("replay", data[0], "--policy", tmp_path / "tuned.yaml", *data[3:], "--json").json
    assert replayed["counts"] == {key: result["fit"][key] for key in replayed["counts"]}
    assert replayed["needless_s"] == result["fit"]["needless_s"]

    untouched = run("replay", *data, "--json").json
    default = result["baselines"]["default"]
    assert (default["false_stops"], default["fp"]) == (40, untouched["counts"]["fp"])
    alone = calibrate(data, *UNCERTIFIED, "--json").json["held_out"]
    assert result["baselines"]["threshold_alone"]["f_beta"] == alone["f_beta"]


def test_a_narrower_zone_is_shown_with_the_nearest_hazard_that_it_caught(tmp_path):
    data = aisles.write(tmp_path, *[walk_in() + bystander() * 4] * 4, walk_in(left_m=-0.45))
    out = calibrate(data, *UNCERTIFIED, "--search", "zone").out
    assert "The zone of front is narrower: y_m [-0.65, 0.65] in place of [-0.75, 0.75]" in out
    assert "still caught was 0.20 m inside the new y_m, in run_4 at 1.5 s" in out
    assert tuned(data).provenance["starting_zones"]["front"]["y_m"] == [-0.75, 0.75]


def test_a_zone_is_not_narrowed_past_one_person_however_many_false_stops_that_saves(tmp_path):
    data = aisles.write(
        tmp_path, *[walk_in() + bystander() * 6] * 4, walk_in(left_m=0.72, frames=3)
    )
    out = calibrate(data, *UNCERTIFIED, "--search", "zone", "--max-clear-stopped", 1).out
    assert tuned(data).sources["front"].reading.zone == aisles.ZONE
    assert "no clearly better: zone" in out
    # Unless a limit leaves no other way, and then it is said.
    out = calibrate(data, *UNCERTIFIED, "--search", "zone", "--max-clear-stopped", 0.3).out
    assert "catches one event fewer" in out


def test_a_zone_that_loses_someone_whom_it_had_not_seen_is_a_warning(tmp_path):
    data = aisles.write(tmp_path, *[walk_in() + bystander() * 2] * 4, walk_in(left_m=0.72))
    out = calibrate(data, *UNCERTIFIED, "--search", "zone").out
    assert "Warning: held out, the search catches 4 events, and the threshold alone 5" in out


def test_releases_are_in_the_headline_and_the_shortest_hold_that_mends_them_is_chosen(tmp_path):
    data = aisles.write(tmp_path, *[walk_in() + dropout(8)] * 5)
    headline = calibrate(data, *UNCERTIFIED).out.splitlines()[3]  # After the three key figures.
    assert "In 5 of 10 events the robot is released while the hazard lasts" in headline
    result = calibrate(data, *UNCERTIFIED, "--search", "hold", "--json").json
    assert (result["hold_s"], tuned(data).hold_s, result["events"]["released_early"]) == (1, 1, 0)
    assert "released" not in result["verdict"]


def test_recall_for_people_who_step_out_is_reported_and_their_absence_is_a_warning(tmp_path):
    quiet = [walk_in() + ghost() * 6] * 5
    out = calibrate(aisles.write(tmp_path / "a", *quiet), *UNCERTIFIED, "--search", "tracking").out
    assert "this data shows no such event" in out

    data = aisles.write(tmp_path / "b", *quiet, step_out() * 2 + step_out(frames=1))
    result = calibrate(data, *UNCERTIFIED, "--search", "tracking", "--json").json
    assert result["not_seen_beforehand"]["fit"] == {"count": 3, "caught": 2, "recall": 2 / 3}
    assert result["search"]["events_given_up"] == 1
    said = " ".join(result["search_findings"])
    assert "one event fewer than tuning the threshold alone" in said
    assert "no such event" not in said


def test_evidence_never_costs_a_second_event(tmp_path):
    data = aisles.write(tmp_path, *[walk_in() + ghost() * 6] * 5, step_out(frames=1) * 2)
    result = calibrate(data, *UNCERTIFIED, "--search", "tracking", "--json").json
    assert result["events"]["caught"] == 7


def test_a_ceiling_that_takes_two_changes_is_met(tmp_path):
    lingering = thing(20, 0.99, left_m=0.68) + empty()
    data = aisles.write(tmp_path, *[walk_in() + ghost() * 4 + lingering * 2] * 5)
    asked = (*UNCERTIFIED, "--max-false-stops-per-hour", 1, "--search")
    codes = [calibrate(data, *asked, each).code for each in ("zone", "tracking", "zone,tracking")]
    assert codes == [3, 3, 0]


def test_the_certificate_pays_for_every_combination_and_names_the_way_without_a_search(tmp_path):
    data = aisles.write(tmp_path, *[step_out(frames=5) * 3] * 5)
    result = calibrate(data, "--min-recall", 0.8, *ALL, "--json")
    assert (result.code, result.json["certificate"]["options"]) == (3, 3 * 8 * 5 * 4)
    assert "--search" not in result.json["suggested_commands"][0]
    assert calibrate(data, "--min-recall", 0.8).code == 0


def test_a_searched_policy_is_not_certified_for_nothing_on_the_data_that_chose_it(tmp_path):
    data = aisles.write(tmp_path, *[walk_in() * 2 + bystander() * 4] * 5, noise=0.02)
    calibrate(data, *UNCERTIFIED, "--search", "zone")
    again = (data[0], "--policy", tmp_path / "start.yaml", *data[3:])
    for _ in range(2):  # Nor does a plain run in between wipe the record.
        save_policy(tuned(data), again[2])
        result = calibrate(again, "--min-recall", 0.7, "--json")
        assert (result.code, result.json["certificate"]["options"]) == (3, 8)
        assert "held-out figures flatter it" in result.err
        calibrate(again, *UNCERTIFIED)
    fresh = aisles.write(tmp_path / "new", *[walk_in() * 2] * 5, policy=tuned(data))
    result = calibrate(fresh, "--min-recall", 0.7, "--json")
    assert (result.code, result.json["certificate"]["options"]) == (0, 1)


@pytest.mark.parametrize("records", ["text", [3, {"options": "8"}], [{"options": 8}]])
def test_someones_own_provenance_is_no_record_of_a_search(records):
    assert not earlier_searches(replace(POLICY, provenance={"searches": records}))


def test_only_the_source_with_the_false_stops_gives_up_ground(tmp_path):
    front = POLICY.sources["front"]
    rear = replace(front, reading=replace(front.reading, topic="/rear"))
    policy = replace(POLICY, sources={"front": front, "rear": rear})
    scenes = [walk_in() + bystander() * 4] * 3
    data = aisles.write(tmp_path, *scenes, policy=policy, noise=0.02, rear=empty())
    result = calibrate(data, *UNCERTIFIED, "--search", "zone", "--json")
    assert result.json["search"]["narrowed"] == ["front"]
    assert "the threshold of rear rose from 0.5" in result.err
    replayed = run("replay", data[0], "--policy", tmp_path / "tuned.yaml", *data[3:], "--json").json
    assert replayed["counts"] == {key: result.json["fit"][key] for key in replayed["counts"]}
    options = calibrate(data, "--search", "zone", "--json").json["certificate"]["options"]
    assert options == 1 + 3 * 7


def test_a_refusal_does_not_blame_a_floor_that_the_search_meets(tmp_path):
    data = aisles.write(tmp_path, *[dropout(12) + ghost() + empty(60)] * 3)
    result = calibrate(data, "--search", "trigger,hold,tracking")
    assert result.code == 3
    assert "The data has 3" in result.out
    assert "No threshold reaches" not in result.out
    assert "decision-node review" not in result.out


def test_events_that_are_no_fair_sample_silence_no_warning(tmp_path, load):
    scenes = [walk_in() + bystander() * 2 + ghost() * 6 + step_out()] * 4
    data = aisles.write(tmp_path, *scenes, walk_in(left_m=0.72))
    rows = [
        Interval(each.name, start, end, Label(hazard), "import", sampling=Sampling.CURATED)
        for each in load(data[0], policy=POLICY, label_topic="/hazard").recordings
        for start, end, hazard in zip(
            each.labels.start_ns.tolist(),
            each.labels.end_ns.tolist(),
            each.labels.hazard.tolist(),
            strict=True,
        )
    ]
    write_intervals(tmp_path / "labels.csv", rows)
    curated = (*data[:3], "--labels", tmp_path / "labels.csv")
    out = calibrate(curated, *UNCERTIFIED, "--search", "zone,tracking").out
    assert "held out, the search catches 8 events, and the threshold alone 9" in out
    assert "no such event that is a fair sample" in out


def test_a_folds_own_labels_never_reach_its_choice(tmp_path, load):
    data = aisles.write(tmp_path, walk_in() + TROUBLE * 2, *[walk_in()] * 4)
    dataset = load(data[0], policy=POLICY, label_topic="/hazard")
    asked = Requirements(min_recall=0.8, confidence_level=None, search="zone,tracking,trigger,hold")
    study = Study.of(dataset, asked)
    search, troubled = search_for(study, dataset, asked), int(study.folds.of_frame[0])
    assert (study.timeline.label[study.folds.of_frame == troubled] == Label.HAZARD).any()
    assert Settings.of(search.fit(asked, troubled).policy) == Settings.of(POLICY)
    assert Settings.of(search.fit(asked).policy) != Settings.of(POLICY)


def test_no_option_changes_the_robot_shortens_a_memory_or_outlasts_the_reaction(tmp_path, load):
    stated = Tracking(0.0, 7.0, 40.0)
    policy = replace(trips.POLICY.with_source("front", tracking=stated), hold_s=1.5)
    dataset = load(*trips.record_trip(tmp_path / "rollouts", policy), policy=None)
    start = Settings.of(policy)
    options = {n: other_options(n, start, dataset) for n in ("tracking", "zone", "trigger", "hold")}
    assert [each.trackings for each in options["tracking"]] == [[replace(stated, evidence_s=0.1)]]
    assert [each.hold_s for each in options["hold"]] == [2, 3]
    assert options["zone"] == options["trigger"] == []
    assert count_options(Requirements(search=list(options)), dataset) == 6

    data = (tmp_path / "rollouts", "--label-topic", "/hazard")
    result = calibrate(data, *UNCERTIFIED, *ALL, "--max-clear-stopped", 1)
    assert "no other zone was tried" in result.err
    assert tuned(data).robot == policy.robot


@pytest.mark.parametrize("twins", [False, True])
def test_zones_that_share_a_run_of_the_tracker_score_as_they_do_alone(tmp_path, load, twins):
    """Two boxes with one middle are tracked as one unless the zone parts them."""
    random, frames = np.random.default_rng(1), []
    for _ in range(150):
        boxes = random.uniform((0, 100, 40), (1, 500, 70), (random.integers(4), 3)).tolist()
        boxes += [(1 - score, x, 1.2 * size) for score, x, size in boxes[:twins]]
        frames.append(
            [messages.Box(score, x=x, y=200, width=30, height=size) for score, x, size in boxes]
        )
    bag = write_bag(tmp_path / "run", scene(frames))
    reading = replace(POLICY.sources["front"].reading, type=messages.DETECTIONS)
    zones = [Zone(x_px=(200 + n, 400 - n), min_height_px=50 + n / 4) for n in (0, 20, 40)]
    policies = [
        POLICY.with_source("front", reading=replace(reading, zone=zone), tracking=tracking)
        for tracking in (None, Tracking(0.1, 0.3))
        for zone in zones
    ]
    shared = rescored(load(bag, policy=policies[0]), policies)
    scores = [load(bag, policy=each).recordings[0].frames["front"].score for each in policies]
    np.testing.assert_equal([each.frames["front"].score for (each,) in shared], scores)
    assert len({each.tobytes() for each in scores}) == len(policies)


def test_a_second_search_takes_its_scores_from_the_cache_unless_the_policy_tracks_otherwise(
    tmp_path, load, monkeypatch
):
    dataset = load(aisles.write(tmp_path, walk_in() + ghost())[0], policy=POLICY)
    tracked = [POLICY.with_source("front", tracking=Tracking(s)) for s in (0.1, 0.3)]
    first, runs, run_scene = rescored(dataset, tracked[:1]), [], extraction.run_scene
    monkeypatch.setattr(extraction, "run_scene", lambda *a: runs.append(a) or run_scene(*a))
    again = rescored(dataset, [replace(tracked[0].with_source("front", threshold=0.2), hold_s=2)])
    np.testing.assert_equal(contents(tuple(again)), contents(tuple(first)))
    assert not runs
    rescored(dataset, tracked[1:])
    assert len(runs) == 1


def test_a_recording_that_grows_during_the_search_is_refused(tmp_path, load):
    bags = aisles.write(tmp_path, walk_in())[0]
    dataset = load(bags, policy=POLICY)
    longer = write_bag(tmp_path / "longer", aisles.records(walk_in() + empty()))
    (longer / "longer_0.mcap").replace(bags / "run_0" / "run_0_0.mcap")
    with pytest.raises(InputError, match="changed while it was searched"):
        rescored(dataset, [POLICY])


def test_the_old_flag_is_the_search_for_the_trigger(tmp_path):
    data = aisles.write(tmp_path, *[walk_in() + ghost() * 3] * 5)
    flag, word = (
        calibrate(data, *UNCERTIFIED, *each, "--json").json
        for each in (["--search-trigger"], ["--search", "trigger"])
    )
    assert flag | {"requirements": 0} == word | {"requirements": 0}
    assert tuned(data).trigger == Trigger(2, 2)


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("zones", "search has 'zones'; use any of tracking, zone, trigger, hold"),
        ("hold,", "search has ''"),
        ("zone", "a table has only scores"),
    ],
)
def test_a_search_that_cannot_be_made_is_refused(tmp_path, words, reason):
    table = write_table(tmp_path / "t.csv", time=[0, 0.1], score=[0.1, 0.9], label=[0, 1])
    assert reason in refusal("calibrate", table, "--search", words, "-o", tmp_path / "p.yaml")


def test_an_evaluation_confirms_on_the_holdout_with_the_zone_that_it_chose(tmp_path):
    for name, stays in (("test", 20), ("holdout", 21)):
        aisles.write(tmp_path / name, *[walk_in(frames=stays) + bystander() * 4] * 5, noise=0.02)
    save_policy(POLICY, tmp_path / "start.yaml")
    spec = write_spec(
        tmp_path,
        data={"test": ["test/bags"], "holdout": ["holdout/bags"], "label_topic": "/hazard"},
        candidates={"depth": {"policy": "start.yaml", "cost": 1}},
        tuning={"search": ["zone"]},
        bars={"precision": ">= 0.9"},
    )
    assert run("evaluate", spec, "--freeze").code == 0
    confirmed = run("evaluate", spec, "--confirm", "-o", tmp_path / "won.yaml")
    assert confirmed.code == 0, confirmed
    assert "depth: The zone of front is narrower" in confirmed.err
    assert load_policy(tmp_path / "won.yaml").sources["front"].reading.zone.y_m == (-0.65, 0.65)


def test_tracking_meets_its_targets_on_a_real_lidar_detector(real_data, tmp_path):
    drives = real_data / "kitti_lidar"
    data = (drives, "--policy", drives / "policy.yaml", "--label-topic", "/hazard")
    asked = ("--min-recall", 0.9, "--confidence-level", "none", "--search", "tracking")
    result = run("calibrate", *data, *asked, "-o", tmp_path / "p.yaml", "--json").json
    held_out, baselines = result["held_out"], result["baselines"]
    assert held_out["false_stops"] <= baselines["default"]["false_stops"] / 3
    assert held_out["f_beta"] >= 0.93
    assert held_out["events"]["caught"] >= baselines["threshold_alone"]["events"]["caught"]
