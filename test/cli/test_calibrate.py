import shlex

import numpy as np
import pytest

from decision_node.cli.calibrate import command
from decision_node.cli.requirements import requirements_from
from decision_node.policy_file import load_policy
from decision_node.tuning.requirements import Requirements
from test.support.bags import scene, write_bag
from test.support.cli import refusal, run
from test.support.scenes import write_table
from test.support.specifications import write_drives
from test.support.walk_ins import walk_ins

PLAIN = ("--confidence-level", "none")
COUNTS = {"tp", "fp", "fn", "tn", "precision", "recall", "f_beta"}
POLICY = """format: 1
sources:
  front:
    topic: /detections
    type: vision_msgs/msg/Detection2DArray
    classes: [person]
    threshold: 0.5
"""


@pytest.fixture
def output(tmp_path):
    return tmp_path / "tuned.yaml"


def drives(path, events, timed=True):
    score, label, names = walk_ins(np.random.default_rng(0), events, 5)
    times = {"time": np.arange(len(label)) / 10} if timed else {}
    return write_table(path, recording=names, **times, score=score, label=label)


def real(real_data, name):
    if name in ("camera", "lidar"):
        return real_data / "kitti/scores.csv", "--score-column", name, "--hold-s", 0
    folder = real_data / name
    return folder, "--policy", folder / "policy.yaml", "--label-topic", "/hazard", "--jobs", 1


@pytest.mark.parametrize(
    ("name", "floor", "frames", "events", "tuned", "f2", "at_half"),
    [
        ("mot17", 0.95, 3141, 11, (1811, 42, 28), 0.9833, (1811, 45, 28)),
        ("kitti", 0.80, 8008, 20, (1565, 188, 229), 0.8764, (1540, 148, 254)),
        ("camera", 0.80, 8008, 20, (1565, 188, 229), 0.8764, (1540, 148, 254)),
        ("lidar", 0.80, 8008, 20, (1687, 268, 107), 0.9238, (1711, 431, 83)),
        ("lidar", 0.95, 8008, 20, (1705, 365, 89), 0.9220, (1711, 431, 83)),
    ],
)
def test_real_detectors_tune_to_the_known_counts(
    real_data, output, name, floor, frames, events, tuned, f2, at_half
):
    options = (*PLAIN, "--min-recall", floor, "-o", output, "--json")
    result = run("calibrate", *real(real_data, name), *options).json
    assert (result["frames"], result["events"]["count"]) == (frames, events)
    assert tuple(result["fit"][key] for key in ("tp", "fp", "fn")) == tuned
    assert result["fit"]["f_beta"] == pytest.approx(f2, abs=5e-5)
    untuned = run("replay", *real(real_data, name), "--json").json
    assert tuple(untuned["counts"][key] for key in ("tp", "fp", "fn")) == at_half
    assert load_policy(output).provenance["certificate"] == "uncertified"


@pytest.mark.parametrize(
    ("name", "options", "lesson"),
    [
        ("mot17", (*PLAIN, "--min-recall", 0.99), "No threshold reaches a recall of 0.99"),
        ("mot17", (), "needs 59 events. The data has 11: collect 48 more"),
        ("kitti", PLAIN, "recall ends at 0.872"),
        ("camera", PLAIN, "no score under 0.30"),
        ("lidar", (), "The data has 20"),
    ],
)
def test_real_detectors_are_refused_what_they_cannot_give(real_data, output, name, options, lesson):
    result = run("calibrate", *real(real_data, name), *options, "-o", output)
    assert (result.code, output.exists()) == (3, False)
    assert lesson in result.out


def test_it_says_when_tuning_is_no_better_than_the_default(real_data, output):
    result = run("calibrate", *real(real_data, "mot17"), *PLAIN, "-o", output)
    assert "tuning is no better than the default 0.5" in result.out


def test_scores_under_the_default_tune_to_between_the_classes(tmp_path, output):
    table = write_table(tmp_path / "s.csv", score=[0.4, 0.1] * 20, label=[1, 0] * 20)
    result = run("calibrate", table, *PLAIN, "-o", output, "--json").json
    assert result["thresholds"] == {"score": 0.25}
    assert load_policy(output).sources["score"].threshold == 0.25
    assert result["held_out"]["recall"] == result["held_out"]["precision"] == 1
    assert result["baselines"]["default"]["gain"]["low"] > 0


def test_it_leads_with_the_threshold_the_misses_and_the_false_stops(tmp_path, output):
    table, options = write_drives(tmp_path / "s.csv"), ("--score-column", "camera")
    command = ("calibrate", table, *options, "--min-recall", 0.8, "-o", output)
    found, printed = run(*command, "--json").json, run(*command).out
    held_out, fit = found["held_out"], found["fit"]
    assert printed.splitlines()[:3] == [
        f"Threshold: camera >= {found['thresholds']['camera']:g}, trigger 1 of 1, hold 0.5 s.",
        f"Missed people or other hazards: {32 - held_out['events']['caught']} of 32 events held "
        f"out; {32 - fit['events']['caught']} of 32 events on the tuning data.",
        f"False stops: {held_out['false_stops']} held out, with {held_out['needless_s']:.1f} "
        f"needless seconds; {fit['false_stops']} on the tuning data, with "
        f"{fit['needless_s']:.1f} needless seconds.",
    ]
    assert "Brier" not in printed and found["calibration"]["brier_raw"] > 0


def test_a_table_without_times_leads_with_frames_and_unknown_stops(tmp_path, output):
    table = write_table(tmp_path / "s.csv", score=[0.4, 0.1] * 20, label=[1, 0] * 20)
    _, missed, stops, *_ = run("calibrate", table, *PLAIN, "-o", output).out.splitlines()
    assert "0 of 20 hazard frames held out" in missed
    assert stops == "False stops: unknown, because the table has no times."


def test_a_certified_policy_says_what_it_rests_on(tmp_path, output):
    result = run("calibrate", drives(tmp_path / "s.csv", 300), "-o", output)
    assert result.out.splitlines()[3].startswith("With 95% confidence, at least 95.")
    assert "certif" not in result.out.replace(str(tmp_path), "").lower()
    assert "treats events as independent" in result.out
    provenance = load_policy(output).provenance
    assert provenance["certificate"]["events"] == 300
    assert provenance["requirements"]["min_recall"] == 0.95
    assert {"data", "held_out", "drift_reference"} <= set(provenance)
    assert output.stat().st_size < 8000


@pytest.mark.parametrize(("events", "code"), [(70, 0), (20, 3)])
def test_json_has_the_same_keys_whatever_the_verdict(tmp_path, output, events, code):
    result = run("calibrate", drives(tmp_path / "s.csv", events), "-o", output, "--json")
    found = result.json
    assert (result.code, found["qualified"], bool(found["thresholds"])) == (
        code,
        not code,
        not code,
    )
    assert set(found["fit"]) & set(found["held_out"]) >= COUNTS
    assert {"count", "caught", "released_early", "recall_lower_bound"} <= set(found["events"])
    assert {"method", "brier_raw", "brier_calibrated"} <= set(found["calibration"])


def test_a_table_with_no_times_is_certified_only_as_rows(tmp_path, output):
    table = drives(tmp_path / "s.csv", 70, timed=False)
    refused = run("calibrate", table, "-o", output)
    assert (refused.code, output.exists()) == (3, False)
    assert "--independent rows" in refused.out
    result = run("calibrate", table, "--independent", "rows", "-o", output, "--json")
    assert (result.code, result.json["events"]["count"]) == (0, 700)


@pytest.mark.parametrize(
    "options",
    [
        (),
        ("--search-trigger", "--no-cache", "--hold-s", 0),
        ("--min-precision", 0.999, *PLAIN),
        ("--min-recall", 1, "--max-false-stops-per-hour", 0, "--max-clear-stopped", 0),
    ],
)
def test_every_suggested_command_succeeds(tmp_path, output, options):
    table = drives(tmp_path / "it's $(a) table.csv", 20)
    output.write_text("the old policy")
    refused = run("calibrate", table, *options, "-o", output, "--json")
    assert (refused.code, output.read_text()) == (3, "the old policy")
    assert refused.json["suggested_commands"]
    for suggestion in refused.json["suggested_commands"]:
        assert run(*shlex.split(suggestion)[1:]).code == 0, suggestion


def test_the_options_default_as_the_python_requirements_do():
    arguments = command.make_context("calibrate", ["data", "-o", "x"]).params
    assert requirements_from(arguments) == Requirements()


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        (None, (), "s.csv"),
        ("conf,label\n0.4,1\n", (), "no column 'score'"),
        ("score,label\n0.4,1\n0.5,1\n", (), "no frame is labelled clear"),
        ("score,label\n0.4,0\n0.5,\n", (), "no frame is labelled hazard"),
        ("score\n0.4\n", (), "no frame has a label"),
        ("score,label\n0.4,1\n0.1,0\n", ("--search-trigger",), "needs times"),
        ("time,score,label\n0,0.4,1\n1,0.1,0\n", ("--independent", "rows"), "not independent"),
        ("score,label\n0.4,1\n0.1,0\n", ("--min-recall", 95), "--min-recall"),
        ("score,label\n0.4,1\n0.1,0\n", ("--confidence-level", "nan"), "--confidence-level"),
    ],
)
def test_a_bad_table_or_option_gets_one_line(tmp_path, output, content, options, words):
    if content:
        (tmp_path / "s.csv").write_text(content)
    assert words in refusal("calibrate", tmp_path / "s.csv", *options, "-o", output)
    assert not output.exists()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("/detections", "/objects", "/objects"),
        ("Detection2DArray", "Detection3DArray", "Detection3DArray"),
        ("person", "persn", "never occurs"),
        ("threshold", "treshold", "did you mean 'threshold'"),
    ],
)
def test_a_policy_that_does_not_fit_the_recording_gets_one_line(tmp_path, output, old, new, words):
    write_bag(tmp_path / "bag", scene([0.1, 0.9], [0, 1]))
    (tmp_path / "start.yaml").write_text(POLICY.replace(old, new))
    options = ("--policy", tmp_path / "start.yaml", "--label-topic", "/hazard", "-o", output)
    assert words in refusal("calibrate", tmp_path / "bag", *options)
    assert not output.exists()


def test_the_policy_never_overwrites_the_data(tmp_path):
    table = drives(tmp_path / "s.csv", 5)
    assert "also an input" in refusal("calibrate", table, *PLAIN, "-o", table)


def test_the_certificate_takes_only_events_that_were_labelled_without_regard_to_scores(
    tmp_path, output
):
    sampling = ["staged"] * 3 + ["random"] * 2 + ["stop"] * 4
    score = np.tile([0.1] * 20 + [0.9] * 10, len(sampling))
    table = write_table(tmp_path / "aisle.csv", time=np.arange(len(score)) / 10, score=score)
    rows = ["recording,start,end,label,sampling"]
    for index, how in enumerate(sampling):
        start_s = 3 * index
        rows.append(f"aisle,{start_s + 1},{start_s + 2},clear,{how}")
        rows.append(f"aisle,{start_s + 2},{start_s + 3},hazard,{how}")
    (tmp_path / "labels.csv").write_text("\n".join(rows))

    options = ("--labels", tmp_path / "labels.csv", "--min-recall", 0.5, "--hold-s", 0)
    result = run("calibrate", table, *options, "-o", output)

    assert "rests on 5 events (3 staged, 4 others left out)" in result.out
    assert "4 events are left out" in result.err


def test_the_json_carries_what_reading_the_data_noted(tmp_path):
    table = write_table(tmp_path / "dock.csv", time=range(6), score=[0.1, 0.9] * 3)
    labels = tmp_path / "marks.csv"
    labels.write_text("recording,start,end,label\ndock,0,1,0\ndock,1,2,1\nyard,0,1,1\n")
    result = run("calibrate", table, "--labels", labels, "-o", tmp_path / "tuned.yaml", "--json")
    assert "'yard'" in result.json["notes"][0]
