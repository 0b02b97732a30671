import pytest

from decision_node.core.units import to_ns
from decision_node.data.dataset import iter_recordings
from decision_node.recording import DataOptions
from test.labels.test_labels import (
    CLEAR,
    HAZARD,
    NONE,
    events_of,
    labels_at,
    make_recording,
    merged,
)

JUDGE = "model:judge:small,score"


@pytest.mark.parametrize(
    ("sampling", "kappa"), [("random", "0.80"), ("score", "undefined"), ("full", "undefined")]
)
def test_only_the_random_sample_measures_a_judge(tmp_path, sampling, kappa):
    people = f"0,5,clear,a,{sampling}", f"5,10,hazard,a,{sampling}", "20,40,hazard,a,score"
    judge = f"0,6,clear,{JUDGE}", f"6,10,hazard,{JUDGE}", f"10,100,clear,{JUDGE}"
    recording, notes = merged(make_recording(tmp_path), *people, *judge, min_kappa=0.7)
    assert f"kappa {kappa}" in notes
    assert labels_at(recording, 30, 60) == [HAZARD, CLEAR if sampling == "random" else NONE]


def test_an_admitted_judge_neither_adds_nor_moves_nor_removes_an_event_of_the_certificate(tmp_path):
    rows = (
        *("0,5,clear,a,random", "5,10,hazard,a,random", f"0,5,clear,{JUDGE}"),
        f"5,12,hazard,{JUDGE}",
        # Nobody saw this one start.
        *("30,33,hazard,a,random", f"20,30,clear,{JUDGE}"),
        # The judge sees this one start earlier, and the next alone.
        *("50,50.5,clear,a,random", "50.5,53,hazard,a,random", f"45,50,hazard,{JUDGE}"),
        *(f"60,70,clear,{JUDGE}", f"70,75,hazard,{JUDGE}"),
    )
    for min_kappa, every in ((None, 3), (0.5, 6)):
        events = events_of(merged(make_recording(tmp_path), *rows, min_kappa=min_kappa)[0])
        spans = zip(events.start_ns[events.counted], events.end_ns[events.counted], strict=True)
        assert list(spans) == [(to_ns(5), to_ns(10)), (to_ns(50.5), to_ns(53))]
        assert len(events) == every


def test_a_fleet_read_one_recording_at_a_time_has_one_kappa(tmp_path):
    for name, label in (("dock", "clear"), ("yard", "hazard")):
        (tmp_path / f"{name}.csv").write_text(f"time,score\n0,0.{len(label)}\n9,0.1\n")
        rows = f"{name},0,9,{label},a,random\n{name},0,9,{label},{JUDGE}\n"
        (tmp_path / f"{name}.labels.csv").write_text(
            f"recording,start,end,label,by,sampling\n{rows}"
        )
    notes = []
    list(
        iter_recordings([tmp_path / "dock.csv", tmp_path / "yard.csv"], DataOptions(), None, notes)
    )
    [note] = (note for note in notes if "kappa" in note)
    assert "kappa 1.00 over 18.0 s" in note
