"""Events on which labellers differ, through every command that counts events."""

import numpy as np
import pytest

from test.labels.test_labels import CLEAR, NONE, events_of, labels_at, make_recording, merged
from test.support.cli import run
from test.support.scenes import write_table
from test.support.specifications import column, judge

WALK_INS, PERIOD_S = 24, 12
EARLY = ((0, 4, "clear"), (4, 10, "hazard"), (10, 12, "clear"))
LATE = ((0, 6, "clear"), (6, 10, "hazard"), (10, 12, "clear"))
OTHERS = {
    "one says clear": [LATE],
    "the majority says clear": [LATE, LATE],
    "one is unsure": [((0, 4, "clear"), (4, 6, "unsure"), *LATE[1:])],
    "one says nothing": [((0, 4, "clear"), *LATE[1:])],
    "one says clear throughout": [((0, 12, "clear"),)],
}
ASKED = ("--min-recall", 0.6, "--hold-s", 0)


def walk_ins(folder, seen_from_s, labellers, sampling, far=0.9):
    """The detector sees each walk-in from its own time on, scores it ``far`` up to 6 s, and
    loses it at 10 s."""
    time_s = np.arange(WALK_INS * PERIOD_S * 10) / 10
    phase_s, walk_in = time_s % PERIOD_S + 1e-6, (time_s // PERIOD_S).astype(int)
    seen = (phase_s >= np.resize(seen_from_s, WALK_INS)[walk_in]) & (phase_s < 10)
    rows = ["recording,start,end,label,by,sampling"] + [
        f"scores,{at + start},{at + end},{label},person {by},{sampling}"
        for by, stretches in enumerate(labellers)
        for at in range(0, WALK_INS * PERIOD_S, PERIOD_S)
        for start, end, label in stretches
    ]
    (folder / "scores.labels.csv").write_text("\n".join(rows))
    score = seen * np.where(phase_s < 6, far, 0.9)
    return write_table(folder / "scores.csv", time=time_s, score=score)


def calibrated(table):
    return run("calibrate", table, *ASKED, "-o", table.with_name("p.yaml"), "--json").json


@pytest.mark.parametrize("sampling", ["staged", "full"])
@pytest.mark.parametrize("others", list(OTHERS)[:4])
@pytest.mark.parametrize(("seen_from_s", "certified"), [([6], False), ([4.3], True)])
def test_the_certificate_is_that_of_the_earliest_labeller_alone(
    tmp_path, seen_from_s, certified, others, sampling
):
    alone = calibrated(walk_ins(tmp_path, seen_from_s, [EARLY], sampling))
    together = calibrated(walk_ins(tmp_path, seen_from_s, [EARLY, *OTHERS[others]], sampling))
    assert together["certificate"] == alone["certificate"]
    assert (together["certified"], together["certificate"]["units"]) == (certified, WALK_INS)
    assert together["events"]["caught"] == (WALK_INS if certified else None)


def test_a_weak_sighting_in_disputed_time_lowers_the_threshold(tmp_path):
    result = calibrated(walk_ins(tmp_path, [4.3], [EARLY, LATE], "full", far=0.3))
    assert result["certified"] and result["thresholds"]["score"] <= 0.3
    assert result["events"]["caught"] == WALK_INS


@pytest.mark.parametrize("others", OTHERS)
def test_replay_counts_from_the_earliest_start(tmp_path, others):
    table = walk_ins(tmp_path, [4.3, 4.3, 6], [EARLY, *OTHERS[others]], "staged")
    events = run("replay", table, "--json").json["events"]
    assert (events["count"], events["caught"]) == (24, 16)
    assert events["time_to_stop_s"]["worst"] == pytest.approx(2)


def test_evaluate_counts_from_the_earliest_start(tmp_path):
    def bound(labellers):
        walk_ins(tmp_path, [4.3, 4.3, 6], labellers, "staged")
        result = judge(
            tmp_path,
            candidates={"camera": column("score")},
            tuning={"min_recall": 0.6, "confidence_level": 0.95},
            bars={"certified_event_recall": 0.6},
        )
        return result["candidates"]["camera"]["checks"][0]["value"]

    assert bound([EARLY, LATE]) == bound([EARLY]) < 0.6 < bound([LATE])


def test_disputed_time_is_in_no_frame_count(tmp_path):
    counts = run("replay", walk_ins(tmp_path, [4], [EARLY, LATE], "full"), "--json").json["counts"]
    assert counts["tp"] + counts["fn"] == WALK_INS * 40
    assert counts["fp"] + counts["tn"] == WALK_INS * 60


def test_a_hazard_that_one_of_two_saw_is_an_event_until_a_third_outvotes_them(tmp_path):
    aisle, rows = make_recording(tmp_path), ["0,4,clear,a", "4,6,hazard,a", "0,9,clear,b"]
    recording, notes = merged(aisle, *rows)
    assert (events_of(recording).counted.tolist(), labels_at(recording, 5)) == ([True], [NONE])
    assert "counts as an event" in notes
    recording, notes = merged(aisle, *rows, "4,6,clear,c,disagreement")
    assert (len(events_of(recording)), labels_at(recording, 5)) == (0, [CLEAR])
    assert "1 stretch(es) that a labeller called a hazard are clear by majority" in notes


def test_an_outvoted_labeller_neither_joins_nor_prolongs_events(tmp_path):
    agreed = ["0,4,clear", "4,6,hazard", "6,9,clear", "9,11,hazard", "11,20,clear"]
    rows = [f"{row},{by}" for by in "ab" for row in agreed] + ["0,3,clear,c", "3,15,hazard,c"]
    recording, _ = merged(make_recording(tmp_path), *rows)
    events = events_of(recording)
    assert (events.start_ns / 1e9).tolist() == [3, 9]
    assert (events.end_ns / 1e9).tolist() == [6, 11]


def test_a_start_that_its_labeller_took_back_is_not_disputed(tmp_path):
    rows = ["0,9,hazard,a,,2026-01-01", "0,6,clear,a,,2026-01-02", "0,6,clear,b", "6,9,hazard,b"]
    assert events_of(merged(make_recording(tmp_path), *rows)[0]).start_ns.tolist() == [6e9]
