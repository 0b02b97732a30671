"""Recall by source, robot and tag, from the label file to the headline."""

from dataclasses import replace

import numpy as np
import pytest

from decision_node.errors import InputError
from decision_node.labels.attach import apply_labels
from decision_node.labels.label_file import Interval, editing, read_intervals
from decision_node.recording import DataOptions, Label, Rollout
from decision_node.reports.certificate import verdict
from decision_node.reports.tuning import findings
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.tune import tune
from test.labels.test_labels import events_of, make_recording
from test.support.cli import run
from test.support.scenes import dataset, write_table

HEADER = "recording,start,end,label,hazard_source,by,at"


def two_cameras(folder, events=400, rear_name="rear"):
    """Every twentieth walk-in is from behind, and the rear camera misses the first six."""
    event, phase = np.divmod(np.arange(events * 30), 30)
    behind, hazard = event % 20 == 0, phase >= 20
    scores = {"front": hazard & ~behind, "rear": hazard & behind & (event >= 120)}
    rows = [HEADER]
    for n in range(events):
        rows.append(f"s,{3 * n},{3 * n + 2},clear")
        rows.append(f"s,{3 * n + 2},{3 * n + 3},hazard,{'front' if n % 20 else rear_name}")
    (folder / "s.labels.csv").write_text("\n".join(rows))
    columns = {name: 0.9 * seen for name, seen in scores.items()}
    table = write_table(folder / "s.csv", time=np.arange(len(event)) / 10, **columns)
    sources = "--score-column", "front", "--score-column", "rear"
    return "calibrate", table, *sources, "--hold-s", 0, "-o", folder / "p.yaml"


@pytest.mark.parametrize(
    ("options", "opening"),
    [
        ((), "With 95% confidence"),
        (("--confidence-level", "none"), "No statistical bound"),
        (("--min-recall", 0.99), "Nothing meets"),
    ],
)
def test_a_weak_camera_is_in_the_headline(tmp_path, options, opening):
    opening_lines = run(*two_cameras(tmp_path), *options).out.splitlines()[:4]
    [headline] = [line for line in opening_lines if line.startswith(opening)]
    assert headline.endswith(": source rear caught 14 of 20.")


def test_the_json_and_the_page_have_every_group(tmp_path):
    result = run(
        *two_cameras(tmp_path, rear_name="Rear"), "--json", "--report", tmp_path / "r.html"
    )
    keys = "by", "name", "count", "caught", "recall", "under_floor"
    assert [tuple(map(group.get, keys)) for group in result.json["events"]["groups"]] == [
        ("source", "front", 380, 380, 1, False),
        ("source", "rear", 20, 14, 0.7, True),
    ]
    assert "rear caught 14 of 20; front caught 380 of 380" in (tmp_path / "r.html").read_text()


def test_an_unknown_source_is_named_once_and_keeps_its_events(tmp_path):
    result = run(*two_cameras(tmp_path, rear_name="raer"))
    [note] = [line for line in result.err.splitlines() if "hazard_source" in line]
    assert "s.labels.csv" in note and "row 3" in note
    assert "'raer'" in note and "did you mean 'rear'?" in note
    assert "source raer caught 14 of 20" in result.out


def test_robots_and_tags_are_groups():
    label, name = np.tile([0] * 20 + [1] * 10, 100), np.arange(3000) // 300
    data = dataset(np.where(np.arange(3000) < 90, 0, 0.9 * label), label, name)
    recordings = tuple(
        replace(each, tags={"site": "ns"[n % 2]}, rollout=Rollout("", f"amr_{min(n, 1)}", (), ()))
        for n, each in enumerate(data.recordings)
    )
    tuning = tune(replace(data, recordings=recordings), Requirements(confidence_level=None))
    assert verdict(tuning).endswith("robot amr_0 caught 7 of 10; tag site=n caught 47 of 50.")
    assert any("amr_1 caught 90 of 90" in sentence for sentence in findings(tuning))


@pytest.mark.parametrize(
    ("rows", "sources"),
    [
        (["2,9,hazard,front", "5,9,hazard,rear"], ["front"]),
        (["2,9,hazard,front", "2,5,hazard,rear"], ["front", "rear"]),
        (["2,9,hazard,,a", "4,9,hazard,rear,b"], ["rear"]),
        (["2,9,hazard,front,a,2026-01-01", "2,9,hazard,rear,a,2026-01-02"], ["rear"]),
        (["2,9,hazard,front,a,2026-01-01", "2,9,hazard,,a,2026-01-02"], ["front"]),
        (["2,9,hazard,front,a,2026-01-01", "2,9,clear,,a,2026-01-02", "2,9,hazard,,b"], []),
    ],
)
def test_an_event_belongs_to_the_source_that_is_named_first(tmp_path, rows, sources):
    (tmp_path / "aisle.labels.csv").write_text("\naisle,".join([HEADER, *rows]))
    [recording], _ = apply_labels([make_recording(tmp_path)], DataOptions())
    assert list(events_of(recording).of_source) == sources


def test_a_rewrite_keeps_the_column_and_adds_it_to_no_other_file(tmp_path):
    named, plain = tmp_path / "named.csv", tmp_path / "plain.csv"
    named.write_text("recording,start,end,label,Hazard_Source\na,0,1,hazard,=rear\n")
    for path in (named, plain):
        with editing(path) as rows:
            rows.append(Interval("a", 5, 6, Label.HAZARD))
    assert [(r.hazard_source, r.others) for r in read_intervals(named)] == [("=rear", ()), ("", ())]
    assert "hazard_source" not in plain.read_text()


def test_a_name_that_would_be_cut_short_is_refused(tmp_path):
    (tmp_path / "l.csv").write_text(f"{HEADER}\na,0,1,hazard,{'x' * 65}")
    with pytest.raises(InputError, match="row 2: hazard_source"):
        read_intervals(tmp_path / "l.csv")


def test_a_score_table_names_sources_too_and_replay_gives_the_same_groups(tmp_path):
    event, phase = np.divmod(np.arange(60 * 30), 30)
    behind, hazard = event % 3 == 0, phase >= 20
    table = write_table(
        tmp_path / "s.csv",
        time=100 + np.arange(len(event)) / 10,
        score=0.9 * (hazard & ~(behind & (event < 18))),
        label=hazard.astype(int),
        hazard_source=np.where(hazard, np.where(behind, "rear", "front"), ""),
    )
    asked = "--min-recall", 0.8, "--hold-s", 0, "-o", tmp_path / "p.yaml"
    tuned = run("calibrate", table, *asked, "--confidence-level", "none", "--json").json
    replayed = run("replay", table, "--policy", tmp_path / "p.yaml", "--json").json
    assert "rear caught 14 of 20" in tuned["verdict"]
    for result in (tuned, replayed):
        groups = [(g["name"], g["caught"], g["count"]) for g in result["events"]["groups"]]
        assert groups == [("front", 40, 40), ("rear", 14, 20)]
