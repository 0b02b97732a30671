"""Every command counts the same false stops and needless time, and none rewards a worse robot."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from decision_node.core.machine import Machine
from decision_node.core.policy import Trigger
from decision_node.core.units import NS_PER_MS, NS_PER_S
from decision_node.policy_file import load_policy, save_policy
from test.support import messages
from test.support.bags import START_NS, scene, write_bag, write_mcap
from test.support.cli import refusal, run
from test.support.policies import make_policy, make_source
from test.support.rollouts import ScriptedRollout
from test.support.scenes import write_table

SHARED = ("hours", "false_stops", "needless_s", "unlabelled_stops", "unlabelled_s")
RATES = ("false_stops_per_hour", "upper_bound_per_hour", "needless_s_per_hour")
LOOSE = ("--confidence-level", "none", "--min-recall", 0.3, "--max-clear-stopped", 1)
TRUTH = ("--label-topic", "/hazard")
HOUR = 36_000
"""In frames."""


def figures(result):
    rates = [value for key in RATES for value in result[key].values()]
    return pytest.approx([*(result[key] for key in SHARED), *rates])


def same(first, *others):
    return all(figures(first).expected == figures(other) for other in others)


def command(*arguments):
    result = run(*arguments, "--json")
    assert result.code in (0, 3), result.err
    return result.json


def calibrate(tmp_path, *arguments):
    return command("calibrate", *arguments, "-o", tmp_path / "tuned.yaml")


def table(tmp_path, score, label, time_s=None, name="drive.csv", **more):
    time_s = np.arange(len(score)) / 10 if time_s is None else time_s
    label = ["" if np.isnan(each) else int(each) for each in np.broadcast_to(label, len(score))]
    return write_table(tmp_path / name, time=np.round(time_s, 3), score=score, label=label, **more)


def aisle(random, stretches=40, unlabelled=True):
    """Scores with ghosts, and labels."""
    kinds = [0, 0, 0, 1] + [np.nan] * unlabelled
    label = np.repeat(random.choice(kinds, stretches), random.integers(5, 60, stretches))
    label[:20], label[20:30] = 0, 1
    ghosts = random.random(len(label)) * (random.random(len(label)) < 0.08)
    return np.where(label == 1, random.uniform(0.3, 1, len(label)), ghosts).round(2), label


def random_policy(random, *sources):
    trigger = Trigger(*random.choice([(1, 1), (2, 3)]).tolist())
    policy = make_policy(trigger=trigger, hold_s=float(random.choice([0, 0.5, 1.3])))
    return replace(policy, sources=dict(zip(("front", "rear"), sources, strict=False)))


def assert_commands_agree(tmp_path, start, *data):
    save_policy(start, tmp_path / "start.yaml")
    tuned = calibrate(tmp_path, *data, "--policy", tmp_path / "start.yaml", *LOOSE)
    for name, found in (("tuned", tuned["fit"]), ("start", tuned["baselines"]["start"])):
        arguments = (*data, "--policy", tmp_path / f"{name}.yaml")
        assert same(found, command("replay", *arguments), command("monitor", *arguments))
    assert tuned["baselines"]["start"]["false_stops"] > 0


@pytest.mark.parametrize("seed", range(8))
def test_commands_agree_on_a_table_with_gaps_and_unlabelled_time(tmp_path, seed):
    random = np.random.default_rng(seed)
    score, label = aisle(random, 80)
    time_s = np.cumsum(random.choice([0.1] * 200 + [0.25, 0.4, 30], len(score)))
    data = table(
        tmp_path, score, label, time_s, recording=np.arange(len(score)) // (300 + 400 * seed)
    )
    assert_commands_agree(tmp_path, random_policy(random, make_source(threshold=0.4)), data)


@pytest.mark.parametrize("seed", range(4))
def test_commands_agree_on_two_cameras_that_are_out_of_step(tmp_path, seed):
    random = np.random.default_rng(seed)
    score, label = aisle(random, unlabelled=False)
    other = np.maximum(np.roll(score, 77) * (random.random(len(score)) < 0.3), 0.6 * label)[::2]
    rear = scene(other, None, 0.2, START_NS + 37 * NS_PER_MS, "/rear")
    records = [each for each in [*scene(score, label), *rear] if random.random() < 0.97]
    bag = write_bag(tmp_path / "aisle", sorted(records, key=lambda record: record[2]))
    sources = (make_source(topic, messages.DETECTIONS, 0.4) for topic in ("/detections", "/rear"))
    assert_commands_agree(tmp_path, random_policy(random, *sources), bag, *TRUTH)


@pytest.mark.parametrize("mode", ["stop", "wait"])
def test_commands_agree_on_a_band_and_count_its_pending_halts(tmp_path, mode):
    random = np.random.default_rng(0)
    score, label = aisle(random, 200, unlabelled=False)
    data = (table(tmp_path, score, label, big=0.9 * label), "--verifier-column", "big")
    data += ("--verifier-ms", 50)
    (start := tmp_path / "start.yaml").write_text(
        "format: 1\nhold_s: 0\nsources:\n  score: {topic: /s, type: std_msgs/msg/Float32, "
        "threshold: 0.9, band: {bottom: 0.2, clear_below: 0.5, hazard_from: 0.5, "
        f"pending: {mode}}}}}"
    )
    asked = ("--confidence-level", "none", "--min-precision", 0.99, "--max-escalation", 0.5)
    fit = calibrate(tmp_path, *data, "--policy", start, *asked)["fit"]
    arguments = (*data, "--policy", tmp_path / "tuned.yaml")
    assert load_policy(tmp_path / "tuned.yaml").sources["score"].band
    assert same(fit, command("replay", *arguments), command("monitor", *arguments))
    assert (fit["false_stops"] > 100) == (mode == "stop")
    again = calibrate(tmp_path, *arguments, *LOOSE)["baselines"]["start"]
    assert same(fit, again) and again["f_beta"] == fit["f_beta"]
    if mode == "stop":  # With no latency its halts would not show.
        untimed = (*data[:-2], "--policy", start, "--max-false-stops-per-hour", 5)
        assert "--verifier-ms" in refusal("monitor", *untimed)
        assert "--verifier-ms" in refusal("calibrate", *untimed, *asked, "-o", tmp_path / "p.yaml")


def record(folder, policy, score, label, cuts):
    """The node's rollouts, rotated before each of some frames."""
    machine, number = Machine(policy), 0
    for first, after in pairwise([0, *cuts, len(score)]):
        start_ns = START_NS + first * 100 * NS_PER_MS
        with ScriptedRollout(
            folder, None, None, start_ns, machine=machine, first_number=number
        ) as rollout:
            for index in range(first, after):
                rollout.label((index - first) / 10, bool(label[index]))
                rollout.frame((index - first) / 10, float(score[index]))
        number = rollout.number
    return folder


@pytest.mark.parametrize("seed", range(4))
def test_commands_agree_on_rollouts_and_rotations_change_nothing(tmp_path, seed):
    random = np.random.default_rng(seed)
    (score, label), policy = aisle(random, unlabelled=False), random_policy(random, make_source())
    within_stops = np.flatnonzero(score[:-9] > 0.5) + 1
    cuts = np.unique(random.choice(within_stops, 12) // 3 * 3).tolist()
    whole = command("monitor", record(tmp_path / "whole", policy, score, label, []), *TRUTH)
    data = (record(tmp_path / "cut", policy, score, label, cuts), *TRUTH)

    tuned, replayed, watched = (
        calibrate(tmp_path, *data, *LOOSE),
        *(command(n, *data) for n in ("replay", "monitor")),
    )

    assert same(whole, watched, replayed, tuned["baselines"]["start"])
    assert whole["stops"] == watched["stops"] == len(replayed["stops"])
    assert same(tuned["fit"], command("replay", *data, "--policy", tmp_path / "tuned.yaml"))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("gap_s", [7, 86_400])
def test_time_with_no_frames_changes_no_rate(tmp_path, seed, gap_s):
    random = np.random.default_rng(seed)
    score, label = aisle(random)
    # A gap makes the robot wait for a clear scene, so it goes where no stop or hazard is near.
    quiet = np.convolve((score >= 0.5) | (label == 1), np.ones(45), "same") == 0
    ghost = np.flatnonzero((score >= 0.5) & (np.convolve(label != 0, np.ones(61), "same") == 0))
    inserted = np.zeros(len(score))
    inserted[random.choice(np.flatnonzero(quiet), 3)] = gap_s
    score[ghost[0] : ghost[0] + 12] = 0.9  # And one goes into a false stop.
    inserted[ghost[0] + 6] = gap_s
    time_s = np.arange(len(score)) / 10
    plain = table(tmp_path, score, label, time_s)
    paused = table(tmp_path, score, label, time_s + np.cumsum(inserted), "paused.csv")
    assert same(command("monitor", plain), command("monitor", paused), command("replay", paused))


def test_a_ghost_every_four_seconds_breaks_the_budget(tmp_path):
    data = table(tmp_path, np.tile([0] * 39 + [0.9], 2 * HOUR // 40), 0)
    result = run("monitor", data, "--max-false-stops-per-hour", 3, "--json")
    assert (result.code, result.json["budget"]["verdict"]) == (3, "exceeded")
    assert (result.json["false_stops"], result.json["false_stops_per_hour"]["rate"]) == (1800, 900)


@pytest.mark.parametrize(("label", "verdict"), [(np.nan, "undecided"), (0, "exceeded")])
def test_a_robot_that_never_moves_meets_no_budget(tmp_path, label, verdict):
    data = table(tmp_path, np.full(2 * HOUR, 0.9), label)
    result = command("monitor", data, "--max-false-stops-per-hour", 3)
    assert (result["budget"]["verdict"], result["budget"]["needless_s_per_hour"]) == (verdict, 16.5)
    assert result["needless_s"] + result["unlabelled_s"] == 7200


@pytest.mark.parametrize(("limit", "verdict"), [(20, "exceeded"), (40, "met")])
def test_needless_time_can_have_a_limit_of_its_own(tmp_path, limit, verdict):
    score = np.zeros(2 * HOUR)
    score[1000:1596] = 0.9
    arguments = ("monitor", table(tmp_path, score, 0), "--max-needless-s-per-hour", limit)
    for more in ((), ("--max-false-stops-per-hour", 3)):
        assert command(*arguments, *more)["budget"]["verdict"] == verdict


def test_a_ceiling_is_not_met_by_stopping_all_the_time(tmp_path):
    random, label = np.random.default_rng(0), np.tile([0] * 270 + [1] * 30, 120)
    ghosts = random.choice([0, 0.15, 0.6], len(label), p=[0.95, 0.047, 0.003])
    data = table(tmp_path, np.where(label, random.choice([0.55, 0.9], len(label)), ghosts), label)
    asked = (data, "--confidence-level", "none", "--min-recall", 0.5)
    free, capped = (
        calibrate(tmp_path, *asked, *more) for more in ((), ("--max-false-stops-per-hour", 15))
    )
    assert free["fit"]["false_stops"] > 60
    assert capped["thresholds"]["score"] > 0.6 > free["thresholds"]["score"]
    assert capped["fit"]["false_stops"] == capped["fit"]["needless_s"] == 0


def reviewed(tmp_path, draws, lead_in=0):
    """An hour with 20 ghosts at 0.9 and 60 at 0.3; the stops at 0.5 and some draws have labels."""
    score, rows = np.zeros(HOUR), []
    score[150::600] = 0.3
    for frame in range(450, HOUR, 1800):
        score[frame], score[frame + 600 : frame + 620] = 0.9, 0.7
        score[frame - 1], start_s = lead_in, frame / 10
        rows += [
            (start_s, start_s + 0.5, "clear", "stop"),
            (start_s + 60, start_s + 62.4, "hazard", "stop"),
        ]
    rows += [(start_s, start_s + 10, "clear", "random") for start_s in draws]
    start, end, label, sampling = zip(*rows, strict=True)
    columns = {"start": start, "end": end, "label": label, "sampling": sampling}
    write_table(tmp_path / "drive.labels.csv", recording=["drive"] * len(rows), **columns)
    return table(tmp_path, score, np.nan)


def test_labelled_stops_and_random_stretches_give_the_true_rate(tmp_path):
    data = reviewed(tmp_path, [*range(10, 3600, 600), *range(20, 3600, 120)])
    save_policy(make_policy(make_source(threshold=0.2)), tmp_path / "low.yaml")
    result = calibrate(tmp_path, data, *LOOSE, "--policy", tmp_path / "low.yaml")
    assert result["fit"]["false_stops_per_hour"]["rate"] == pytest.approx(20)
    assert same(result["fit"], command("monitor", data))
    # A sixth of the draws hold one of the faint ghosts, as a sixth of all such stretches do.
    assert result["baselines"]["start"]["false_stops"] == pytest.approx(80, rel=0.02)


@pytest.mark.parametrize("draws", [[20], range(20, 3600, 120)])
def test_draws_cannot_hide_labelled_stops_that_a_lower_threshold_begins_sooner(tmp_path, draws):
    data = reviewed(tmp_path, draws, lead_in=0.4)
    save_policy(make_policy(make_source(threshold=0.35)), tmp_path / "low.yaml")
    result = calibrate(tmp_path, data, *LOOSE, "--policy", tmp_path / "low.yaml")
    start = result["baselines"]["start"]
    assert start["false_stops"] + start["unlabelled_stops"] == 20
    assert not calibrate(tmp_path, data, *LOOSE, "--max-false-stops-per-hour", 5)["qualified"]


def test_draws_that_meet_no_stop_do_not_clear_the_unlabelled_ones(tmp_path):
    save_policy(make_policy(make_source(threshold=0.2)), tmp_path / "low.yaml")
    result = calibrate(
        tmp_path, reviewed(tmp_path, [20]), *LOOSE, "--policy", tmp_path / "low.yaml"
    )
    assert result["baselines"]["start"]["unlabelled_stops"] == 60


def test_one_right_stop_among_many_unlabelled_measures_no_rate(tmp_path):
    label = np.full(3000, np.nan)
    label[25:35] = 1
    result = command("monitor", table(tmp_path, np.tile([0] * 29 + [0.9], 100), label))
    assert (result["right_stops"], result["false_stops_per_hour"]["rate"]) == (1, None)


def test_a_robot_that_a_fault_holds_meets_no_budget(tmp_path):
    data = table(tmp_path, np.zeros(18_000), 0, np.arange(18_000) * 0.4)
    save_policy(make_policy(make_source(timeout_s=0.3)), tmp_path / "policy.yaml")
    result = command(
        "monitor", data, "--policy", tmp_path / "policy.yaml", "--max-false-stops-per-hour", 3
    )
    assert result["budget"]["verdict"] == "undecided"


def test_without_random_draws_unlabelled_stops_count_against_a_ceiling(tmp_path):
    score, label = np.zeros(HOUR), np.full(HOUR, np.nan)
    label[:3000] = np.tile([0] * 80 + [1] * 20, 30)
    score[label == 1] = np.tile([0.9] * 40 + [0.4] * 20, 10)
    score[4000::300] = 0.6
    asked = (table(tmp_path, score, label), *LOOSE)
    free, capped = (
        calibrate(tmp_path, *asked, *more) for more in ((), ("--max-false-stops-per-hour", 5))
    )
    assert (free["fit"]["false_stops"], free["fit"]["unlabelled_stops"]) == (0, 107)
    assert capped["thresholds"]["score"] > 0.6 > free["thresholds"]["score"]


def driving_bag(tmp_path, score, speeds_m_s, label=None):
    """A frame a second, with odometry. The policy lies beside it."""
    records = scene(score, np.zeros(len(score)) if label is None else label, period_s=1)
    for second, (x_m, speed) in enumerate(zip(np.cumsum(speeds_m_s), speeds_m_s, strict=True)):
        at_ns = START_NS + second * NS_PER_S
        records.append(
            ("/odom", "nav_msgs/msg/Odometry", at_ns, messages.odometry(at_ns, x_m, 0, speed))
        )
    policy = make_policy(make_source("/detections", messages.DETECTIONS, timeout_s=1.5))
    save_policy(policy, tmp_path / "policy.yaml")
    bag = write_mcap(tmp_path / "drive.mcap", sorted(records, key=lambda record: record[2]))
    return bag, "--policy", tmp_path / "policy.yaml", *TRUTH


def test_parked_hours_meet_no_budget_and_no_ceiling(tmp_path):
    score, label = np.zeros(7200), np.zeros(7200)
    score[30:600:30] = score[4000] = 0.9
    score[45:600:90], label[45:600:90] = 0.8, 1
    data = driving_bag(tmp_path, score, [1.0] * 600 + [0.0] * 6600, label)
    result = command("monitor", *data, "--max-false-stops-per-hour", 30)
    judged_on = result["budget"]["judged_on"]
    assert (result["false_stops"], result["hours"]) == (20, pytest.approx(2, abs=0.01))
    assert (judged_on["false_stops"], judged_on["hours"]) == (19, pytest.approx(1 / 6, abs=0.01))
    assert result["budget"]["verdict"] == "exceeded"
    for ceiling, qualified in ((30, False), (130, True)):
        asked = (*LOOSE, "--max-false-stops-per-hour", ceiling)
        assert calibrate(tmp_path, *data, *asked)["qualified"] is qualified


def test_a_ceiling_is_refused_on_a_robot_that_was_parked_throughout(tmp_path):
    label = np.tile([0] * 29 + [1], 20)
    data = driving_bag(tmp_path, 0.9 * label, [0.0] * len(label), label)
    asked = (*LOOSE, "--max-false-stops-per-hour", 5, "-o", tmp_path / "tuned.yaml")
    assert "parked for all but" in refusal("calibrate", *data, *asked)


def test_a_robot_that_a_ghost_holds_is_not_parked(tmp_path):
    data = driving_bag(tmp_path, [0] * 5400 + [0.9] * 1800, [1.0] * 5401 + [0.0] * 1799)
    budget = command("monitor", *data, "--max-false-stops-per-hour", 5)["budget"]
    assert budget["verdicts"] == {"false_stops": "met", "needless_s": "exceeded"}


def test_places_are_ranked_by_false_stops(tmp_path):
    label = np.tile([0, 0, 0, 1], 60)
    score = np.append(0.9 * label, [0] * 9 + [0.9] + [0] * 10)
    speeds_m_s = [*np.tile([2] + [0] * 19, 12), *[1] * 20]
    data = driving_bag(tmp_path, score, speeds_m_s, np.append(label, [0] * 20))
    places = command("monitor", *data)["places"]
    assert [(each["false_stops"], each["stops"]) for each in places] == [(1, 1)] + [(0, 5)] * 9


@pytest.mark.parametrize("name", ["clock_step", "time_zero"])
def test_a_clock_step_adds_no_hours(real_data, name):
    faults = real_data / "faults"
    data = (faults / f"{name}.mcap", "--policy", faults / "clock_step.yaml", *TRUTH)
    result = command("monitor", *data, "--max-false-stops-per-hour", 2)
    assert result["false_stops_per_hour"]["rate"] == pytest.approx(240, rel=0.01)
    assert result["budget"]["verdict"] == "exceeded" and len(result["by"]["day"]) < 4
    assert same(result, command("replay", *data))
