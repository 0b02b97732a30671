"""The files of ``rostopic echo -p`` and of PlotJuggler's CSV exporter."""

from collections import defaultdict

import numpy as np
import pytest

from decision_node.errors import InputError
from decision_node.tables.scores import MissingScore
from test.support.cli import refusal, run
from test.support.scenes import write_table
from test.support.specifications import column, drives, write_spec

START_S = 1_760_000_000


def plotjuggler(path, **series):
    """Each series maps times to values. Equal times share a row, and the other cells are empty."""
    rows = defaultdict(dict)
    for title, points in series.items():
        for time, value in points.items():
            rows[f"{START_S + time:.6f}"][title] = f"{value:.9f}"
    times = sorted(rows)
    cells = {title: [rows[time].get(title, "") for time in times] for title in series}
    return write_table(path, __time=times, **cells)


def figures(command, path, *options):
    result = run(command, path, *options, "--json")
    assert result.code == 0, result.err
    return {key: value for key, value in result.json.items() if key != "notes"}


@pytest.fixture
def drive():
    columns = drives(count=1, events=30)
    return columns["time"], columns["lidar"], columns["label"]


@pytest.fixture(params=["calibrate", "replay"])
def command(request, tmp_path):
    options = ("--min-recall", 0.8, "-o", tmp_path / "policy.yaml")
    return request.param, *(options if request.param == "calibrate" else ())


@pytest.mark.parametrize("start_s", [0, START_S])
def test_rostopic_gives_the_clean_tables_figures(tmp_path, drive, start_s, command):
    (time, score, label), path, (name, *options) = drive, tmp_path / "drive.csv", command
    clean = figures(
        name,
        write_table(path, time=time, field_score=score, label=label),
        "--score-column",
        "field_score",
        *options,
    )
    time_ns = start_s * 10**9 + np.rint(time * 1e9).astype(np.int64)
    write_table(path, **{"%time": time_ns, "field.score": score, "field.hazard": label})
    named = "--score-column", "field.score", "--label-column", "field.hazard"
    assert figures(name, path, *named, *options) == clean
    assert "the times are those of %time" in run(name, path, *named, *options).err


def test_plotjuggler_gives_the_clean_tables_figures(tmp_path, drive, command):
    (time, score, label), path, (name, *options) = drive, tmp_path / "drive.csv", command
    clean = figures(name, write_table(path, time=time, score=score, label=label), *options)
    changes = np.diff(label, prepend=-1) != 0
    plotjuggler(
        path,
        score=dict(zip(time, score, strict=True)),
        label=dict(zip(time[changes], label[changes], strict=True)),
        speed=dict.fromkeys(np.arange(-3, 250, 0.07), 1.5),
    )
    assert figures(name, path, *options) == clean
    assert "read as PlotJuggler's export" in run(name, path, *options).err


def test_each_source_has_its_own_frames_and_a_label_lasts_until_the_next(tmp_path, load):
    path = plotjuggler(
        tmp_path / "drive.csv",
        camera={0: 0.1, 0.1: 0.2, 0.2: 0, 0.3: 0.4},
        lidar={0.15: 0.5, 1.15: 0.6},
        label={0.05: 0, 0.12: 0, 0.18: 1, 1: 0},
    )
    dataset = load(path, policy=None, score_column=("camera", "lidar"))
    [recording] = dataset.recordings
    camera, lidar = recording.frames.values()
    assert (camera.stamp_ns / 1e9).tolist() == [0, 0.1, 0.2, 0.3]
    assert (camera.score.tolist(), camera.label.tolist()) == ([0.1, 0.2, 0, 0.4], [-1, 0, 1, 1])
    assert ((lidar.stamp_ns / 1e9).tolist(), lidar.label.tolist()) == ([0.15, 1.15], [0, 0])
    assert (recording.labels.start_ns / 1e9).tolist() == [0.05, 0.18, 1]
    assert recording.labels.hazard.tolist() == [False, True, False]
    assert dataset.policy.sources["lidar"].timeout_s == 3


def test_a_hazard_while_the_detector_was_silent_is_kept(tmp_path, load):
    score = dict.fromkeys([0, 0.1, 0.2, 20, 20.1], 0)
    label = {-1: 0, 8: 1, 10: 0, 30: 1, 32: 0}
    path = plotjuggler(tmp_path / "drive.csv", score=score, label=label)
    labels = load(path, policy=None).recordings[0].labels
    assert (labels.start_ns / 1e9).tolist() == [0, 8, 10, 30]
    assert (labels.end_ns / 1e9).tolist() == [8, 10, 30, 32]


@pytest.mark.parametrize("labels", [{}, {"label": {}}])
def test_an_export_with_no_labels_is_unlabelled(tmp_path, load, labels):
    path = plotjuggler(tmp_path / "drive.csv", score={0: 0.1, 0.1: 0.2}, speed={0.05: 1}, **labels)
    assert load(path, policy=None).recordings[0].frames["score"].label.tolist() == [-1, -1]


def test_a_message_with_no_detections_is_not_taken_for_no_frame(tmp_path):
    score = "/seen/detections[0]/results[0]/score"
    series = {
        score: {0: 0.9, 0.2: 0.8},
        "/seen/detections[0]/header/stamp": {0: 1, 0.2: 1},
        "/seen/header/stamp": {0: 1, 0.1: 1, 0.2: 1},
        "/odom/header/stamp": {0.05: 1},
    }
    path = plotjuggler(tmp_path / "drive.csv", **series)
    message = refusal("replay", path, "--score-column", score)
    assert "row 4" in message
    assert "/seen/header/stamp shows that this row is a frame" in message
    plotjuggler(path, **series | {score: {0: 0.9, 0.1: 0, 0.2: 0.8}})
    assert "\nFrames: 3." in run("replay", path, "--score-column", score).out


def test_latencies_and_verdicts_belong_to_the_row_of_their_frame(tmp_path, load):
    series = {"score": {0: 0.1, 0.1: 0.2}, "took": {0: 7, 0.1: 8}, "speed": {0.05: 1}}
    path = plotjuggler(tmp_path / "drive.csv", **series, big={0.1: 0.9})
    [recording] = load(path, policy=None, score_ms="took", verifier_column="big").recordings
    assert recording.frames["score"].detector_ns.tolist() == [7_000_000, 8_000_000]
    np.testing.assert_equal(recording.frames["score"].verifier_score, [np.nan, 0.9])
    with pytest.raises(InputError, match=r"row 5: big is .* its frame is not known"):
        load(plotjuggler(path, **series, big={0.15: 0.9}), policy=None, verifier_column="big")


def test_a_source_that_never_published_is_refused(tmp_path):
    path = plotjuggler(tmp_path / "drive.csv", score={}, speed={0: 1})
    assert "score is empty; so is the rest" in refusal("replay", path)


def test_an_empty_score_in_an_ordinary_table_gets_both_readings(tmp_path, load):
    path = write_table(tmp_path / "scores.csv", time=[0, 0.1], score=[0.5, ""])
    with pytest.raises(MissingScore, match=r"row 3: .* if the detector ran .* if it did not run"):
        load(path, policy=None)


def test_candidates_that_published_at_other_times_are_refused_in_a_holdout_too(tmp_path, drive):
    time, score, label = drive
    same = {"camera": score, "lidar": score, "label": label}
    series = {title: dict(zip(time, values, strict=True)) for title, values in same.items()}
    plotjuggler(tmp_path / "scores.csv", **series)
    plotjuggler(tmp_path / "held.csv", **series | {"lidar": dict.fromkeys(time + 0.03, 0.5)})
    candidates = {"camera": column("camera"), "lidar": column("lidar")}
    spec = write_spec(tmp_path, data={"holdout": ["held.csv"]}, candidates=candidates)
    assert "held.csv, camera and lidar have scores at different times" in refusal("evaluate", spec)
