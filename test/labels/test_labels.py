import csv
import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from decision_node.core.decision import Cause
from decision_node.core.inputs import Action
from decision_node.core.units import to_ns
from decision_node.errors import InputError
from decision_node.labels.attach import LabelReader, agreement, apply_labels
from decision_node.labels.label_file import (
    Interval,
    Sampling,
    editing,
    read_intervals,
    write_intervals,
    write_model_labels,
)
from decision_node.labels.votes import Agreement, merge_labels
from decision_node.recording import (
    DataOptions,
    Frames,
    Label,
    Labels,
    Recording,
    Rollout,
    Stop,
)
from decision_node.stats.events import find_events
from decision_node.stats.timeline import Timeline
from test.support.policies import make_policy

SAMPLES = Path(__file__).parents[1] / "samples"
HEADER = "recording,start,end,label,by,sampling,at,chance\n"
CLEAR, HAZARD, NONE = Label.CLEAR, Label.HAZARD, Label.UNLABELLED


def make_recording(folder, name="aisle", seconds=100, **values):
    stamp_ns = np.arange(seconds * 10) * 100_000_000
    unlabelled = np.full(len(stamp_ns), NONE, np.int8)
    frames = Frames(np.zeros(len(stamp_ns)), unlabelled, stamp_ns + 20_000_000, stamp_ns)
    return Recording(
        name, folder / name, name, {"front": frames}, duration_ns=to_ns(seconds), **values
    )


def make_rollout(folder, marks, stops=(), **values):
    marks = tuple((to_ns(time_s), action) for time_s, action in marks)
    rollout = Rollout("id", "robot", ((0, make_policy()),), tuple(stops), marks)
    return make_recording(folder, rollout=rollout, **values)


def merged(recording, *rows, **options):
    """The recording and the notes, with these rows in the file beside it."""
    if rows:
        text = HEADER + "".join(f"aisle,{row}\n" for row in rows)
        recording.path.with_name("aisle.labels.csv").write_text(text)
    [recording], notes = apply_labels([recording], DataOptions(**options))
    return recording, "\n".join(notes)


def labels_at(recording, *times_s):
    return [recording.frames["front"].label[round(time_s * 10)] for time_s in times_s]


def events_of(recording):
    return find_events(Timeline.of([recording], "front"))


@pytest.fixture
def aisle(tmp_path):
    return make_recording(tmp_path)


def test_a_plain_file_is_a_full_labelling_and_the_rest_is_unlabelled(aisle, tmp_path):
    path = tmp_path / "mine.csv"
    path.write_text("Recording;Start;End;Label\naisle;0;2,5;no\naisle;2,5;4;yes\n")
    recording, notes = merged(aisle, labels=(path,))
    assert labels_at(recording, 2.4, 2.5, 3.9, 4) == [CLEAR, HAZARD, HAZARD, NONE]
    assert (recording.frames["front"].weight, notes) == (None, "")
    assert events_of(recording).counted.tolist() == [True]


def test_the_sample_of_format_1_is_found_beside_its_recording():
    recording, _ = merged(make_recording(SAMPLES))
    assert labels_at(recording, 1, 5, 31.5, 50.5) == [CLEAR, HAZARD, CLEAR, NONE]


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "new.csv").write_text("recording,start,end,label,format\na,0,1,clear,2\n")
    with pytest.raises(InputError, match=r"row 2: format is '2'.*upgrade"):
        read_intervals(tmp_path / "new.csv")


@pytest.mark.parametrize(
    "text",
    [
        *("=1+1", "@a", "-2", "+x", "'quoted", "'=", 'a,"b"\nc', "é", "run ", " run", " ", "=a '"),
        *(" =1", "\t+1", "\r-1", "\n@a", "\xa0=1", "\u200b=1", "\u3000=1 ", "a\r=1", "a;=1"),
    ],
)
def test_text_is_safe_in_a_spreadsheet_and_reads_back_unchanged(tmp_path, text):
    others = ((f"{text}note", text),)
    row = Interval(text, 1, 1_234_567_891, HAZARD, text, text, Sampling.RANDOM, 0.25, text, others)
    write_intervals(tmp_path / "l.csv", [row])
    assert read_intervals(tmp_path / "l.csv") == [row]
    with (tmp_path / "l.csv").open(newline="", encoding="utf-8") as file:
        lines = list(csv.reader(file))
    assert len(lines) == 2
    assert not any(re.match(r"[\s\u200b]*[-=+@]", cell) for line in lines for cell in line)


@pytest.mark.parametrize("name", ["run ", " run", "run\t", "run\xa0", " =run "])
@pytest.mark.parametrize("file", ["{}.labels.csv", "given.csv"])
def test_a_name_typed_with_its_blanks_keeps_its_labels(tmp_path, name, file):
    path = tmp_path / file.format(name)
    path.write_text(f"{HEADER}{name},0,5,hazard\n", "utf-8")
    options = DataOptions(labels=(path,) if file == "given.csv" else ())
    [recording], notes = apply_labels([make_recording(tmp_path, name)], options)
    assert (labels_at(recording, 1, 6), notes) == ([HAZARD, NONE], [])


def test_names_that_differ_only_in_a_blank_never_share_labels(tmp_path):
    twins = [make_recording(tmp_path, name) for name in ("run", "run ")]
    options = DataOptions(labels=(tmp_path / "all.csv",))
    rows = [Interval("run", 0, to_ns(5), CLEAR), Interval("run ", 0, to_ns(2), HAZARD)]
    write_intervals(tmp_path / "all.csv", rows)
    found, _ = apply_labels(twins, options)
    assert [labels_at(each, 1, 3) for each in found] == [[CLEAR, CLEAR], [HAZARD, NONE]]
    [alone], [note] = apply_labels(twins[1:], options)
    assert labels_at(alone, 1, 3) == [HAZARD, NONE] and "called 'run'" in note
    write_intervals(tmp_path / "all.csv", rows[:1])
    with pytest.raises(InputError, match="rename one"):
        apply_labels(twins, options)


def test_labels_that_could_not_be_read_back_are_not_written(tmp_path):
    with pytest.raises(InputError, match="not UTF-8; rename it"):
        write_intervals(tmp_path / "caf\udce9.labels.csv", [Interval("caf\udce9", 0, 1, CLEAR)])
    assert not any(tmp_path.iterdir())


def test_a_model_replaces_its_own_rows_under_a_name_with_a_blank(tmp_path):
    recording, stamp_ns = make_recording(tmp_path, "run "), np.arange(3) * 10**9
    for label in (CLEAR, HAZARD):
        write_model_labels(recording, "abc", stamp_ns, np.full(3, label, np.int8))
    assert [row.label for row in LabelReader(DataOptions()).rows(recording)] == [HAZARD]


def test_a_rewrite_keeps_the_columns_that_users_added(tmp_path):
    path = tmp_path / "l.csv"
    path.write_text("recording,start,end,label,Note\na,0,1,clear,a pallet\n")
    with editing(path) as rows:
        rows.append(Interval("a", 5, 6, HAZARD))
    assert [row.others for row in read_intervals(path)] == [(("Note", "a pallet"),), ()]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["5,5,clear"], "row 2: end is '5'"),
        (["0,1,clear,,randon"], "row 2: sampling .* did you mean 'random'"),
        (["0,1,clear,,random,,0"], "row 2: chance"),
        (["0,50,clear", "10,20,hazard"], "row 3 overlaps .*row 2"),
        (["0,50,clear,ann,,2026-03-01", "10,20,hazard,ann"], "row 3 overlaps .*date both"),
        (["0,50,clear,ann,,2026-03-01", "10,20,hazard,ann,,3/2/2026"], "row 3 overlaps"),
        ([f"0,1,clear,{by}" for by in range(51)], "over 50 labellers"),
        (["1760000000,1760000005,hazard"], "row 2 reaches outside aisle"),
    ],
)
def test_a_wrong_row_is_refused_by_number(aisle, rows, message):
    with pytest.raises(InputError, match=message):
        merged(aisle, *rows)


def test_rows_outside_the_recording_are_reported(aisle):
    recording, notes = merged(aisle, "90,120,clear", "130,140,hazard")
    assert "row 2 and 1 more reach outside aisle" in notes
    assert recording.labels.end_ns[-1] == pytest.approx(100e9)


def test_rows_of_other_recordings_are_reported_once_all_are_seen(aisle, tmp_path):
    path = tmp_path / "all.csv"
    path.write_text("recording,start,end,label\ndock,0,1,0\naisle,0,1,0\nyard,0,1,0\n")
    reader = LabelReader(DataOptions(labels=(path,)))
    for recording in (aisle, make_recording(tmp_path, "dock")):
        reader.apply([recording])
    [note] = reader.finish()
    assert "row 4: no given recording is called 'yard'" in note


def test_a_file_that_labels_no_given_recording_is_refused(aisle, tmp_path):
    (tmp_path / "l.csv").write_text("recording,start,end,label\naisel,0,1,0\n")
    with pytest.raises(InputError, match="did you mean 'aisle'"):
        merged(aisle, labels=(tmp_path / "l.csv",))


def test_a_name_that_two_recordings_share_is_refused(aisle, tmp_path):
    (tmp_path / "l.csv").write_text("recording,start,end,label\naisle,0,1,0\n")
    twin = make_recording(tmp_path / "other")
    with pytest.raises(InputError, match="rename one"):
        apply_labels([aisle, twin], DataOptions(labels=(tmp_path / "l.csv",)))


def test_a_labellers_later_word_replaces_the_earlier(aisle):
    rows = "0,5,hazard,A,,2026-01-01T09:30:00Z", "0,9,clear,a,,2026-01-01T10:00:00+02:00"
    assert labels_at(merged(aisle, *rows)[0], 1, 6) == [HAZARD, CLEAR]


def test_a_disagreement_stays_unlabelled_until_a_third_settles_it(aisle):
    rows = ["0,4,clear,a", "4,10,hazard,a", "0,6,clear,b", "6,10,hazard,b", "20,30,unsure,a"]
    recording, notes = merged(aisle, *rows)
    assert labels_at(recording, 3, 5, 7, 25) == [CLEAR, NONE, HAZARD, NONE]
    assert "2.0 s on which labellers disagree" in notes and "10.0 s of the fair sample" in notes
    expected = cohen_kappa_score([0] * 4 + [1] * 6, [0] * 6 + [1] * 4)
    assert agreement([aisle], DataOptions())["a", "b"].kappa == pytest.approx(expected)
    recording, notes = merged(aisle, *rows, "4,6,hazard,c,disagreement")
    assert labels_at(recording, 5) == [HAZARD] and "disagree " not in notes
    assert events_of(recording).counted.tolist() == [True]


def test_kappa_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    first, length_ns = random.integers(2, size=200), random.integers(1, 10**9, size=200)
    second = np.where(random.random(200) < 0.7, first, 0)
    expected = cohen_kappa_score(first, second, sample_weight=length_ns)
    assert Agreement.between(first, second, length_ns).kappa == pytest.approx(expected)
    assert Agreement((0, 2, 0, 0)).kappa == 0
    assert all(math.isnan(Agreement(s).kappa) for s in ((2, 0, 0, 0), (0, 0, 0, 2), (0, 0, 0, 0)))


def test_only_events_that_start_in_a_fair_sample_count(aisle):
    rows = [
        f"{start + offset},{start + offset + 2},{label},a,{sampling}"
        for start, sampling in [(10, "random"), (20, "stop"), (30, "staged"), (40, "near_miss")]
        for offset, label in [(0, "clear"), (2, "hazard")]
    ]
    events = events_of(merged(aisle, *rows)[0])
    assert events.counted.tolist() == [True, False, True, False]
    assert events.staged.tolist() == [False, False, True, False]


def test_random_stretches_stand_for_all_time_that_was_not_picked(aisle):
    recording, _ = merged(aisle, "0,12,clear,a,random", "10,20,clear,a,stop")
    weight = recording.frames["front"].weight
    assert weight[[50, 110, 150]].tolist() == [9, 1, 1]


def test_a_stated_chance_is_used_and_a_settlement_keeps_it(aisle):
    rows = "0,9,clear,a,random,,0.25", "0,9,hazard,b,random,,0.25", "0,9,clear,c,disagreement"
    assert merged(aisle, *rows)[0].labels.weight.tolist() == [4]


def test_weights_recover_the_true_recall_from_a_mixed_sample(tmp_path):
    """Half of the stops and a fifth of the time are reviewed; true recall is 0.6."""
    random = np.random.default_rng(0)
    recordings = [make_recording(tmp_path, f"r{i}", seconds=20) for i in range(30)]
    hazard = random.random((30, 20)) < 0.3
    stopped = np.where(hazard, random.random((30, 20)) < 0.6, random.random((30, 20)) < 0.05)
    totals = np.zeros((2, 2))
    for _ in range(25):
        chosen = {
            Sampling.STOP: stopped & (random.random((30, 20)) < 0.5),
            Sampling.RANDOM: random.random((30, 20)) < 0.2,
        }
        rows = [
            [
                Interval("", to_ns(s), to_ns(s + 1), Label(int(hazard[r, s])), sampling=sampling)
                for sampling, picks in chosen.items()
                for s in np.flatnonzero(picks[r]).tolist()
            ]
            for r in range(30)
        ]
        for r, recording in enumerate(merge_labels(recordings, rows, None)[0]):
            label, weight = recording.labels.at(np.arange(20) * 10**9)
            for row, mass in zip(
                totals, (weight * (label == HAZARD), label == HAZARD), strict=True
            ):
                row += mass[stopped[r]].sum(), mass.sum()
    truth = stopped[hazard].mean()
    weighted, plain = totals[:, 0] / totals[:, 1]
    assert weighted == pytest.approx(truth, abs=0.025) and plain > truth + 0.15


def test_reviewing_stops_alone_is_called_out(aisle):
    assert "cannot reveal a miss" in merged(aisle, "10,20,clear,a,stop")[1]


def test_a_file_overrules_the_label_topic_and_says_so(aisle):
    topic = Labels.complete(np.array([0]), np.array([to_ns(100)]), np.array([False]))
    recording, notes = merged(replace(aisle, labels=topic), "10,12,hazard,a,stop")
    assert labels_at(recording, 9, 11, 13) == [CLEAR, HAZARD, CLEAR]
    assert "for 2.0 s" in notes and recording.labels.unbiased.all()


def test_marks_label_their_moment_but_never_enter_a_certificate(tmp_path):
    marks = [
        (13, Action.MARK_FALSE_STOP),
        (40, Action.MARK_MISSED_STOP),
        (70, Action.MARK_FALSE_STOP),
    ]
    rollout = make_rollout(tmp_path, marks, [Stop(to_ns(10.02), to_ns(12), Cause.HAZARD, "front")])
    recording, notes = merged(rollout)
    assert labels_at(recording, 9.9, 10, 11.9, 12.5) == [NONE, CLEAR, CLEAR, NONE]
    assert labels_at(recording, 38, 39.5) == [NONE, HAZARD]
    assert not recording.labels.unbiased.any()
    assert "label nothing, such as in aisle at 70.0 s" in notes
    assert labels_at(merged(rollout, "10,12,hazard,a,mark")[0], 11) == [HAZARD]


def test_a_staged_mark_waits_for_labels_and_then_flags_its_event(tmp_path):
    rollout = make_rollout(tmp_path, [(20, Action.MARK_STAGED)])
    recording, notes = merged(rollout)
    assert not len(recording.labels.hazard) and "1 staged walk-in" in notes
    recording, notes = merged(rollout, "0,22,clear", "22,25,hazard", "25,60,clear", "60,62,hazard")
    assert (events_of(recording).staged.tolist(), notes) == ([True, False], "")


@pytest.mark.parametrize(("min_kappa", "used"), [(None, False), (0.9, False), (0.7, True)])
def test_a_models_labels_are_used_only_at_the_stated_kappa(aisle, min_kappa, used):
    merged(aisle, "0,5,clear,a", "5,10,hazard,a")
    stamp_ns = aisle.frames["front"].stamp_ns
    for _ in range(2):
        path = write_model_labels(aisle, "ab" * 32, stamp_ns, np.int8(stamp_ns % 10**10 >= 6e9))
    assert len(read_intervals(path)) == 2 + 20
    recording, notes = merged(aisle, min_kappa=min_kappa)
    assert "kappa 0.80 over 10.0 s" in notes
    assert labels_at(recording, 5.5, 57) == [HAZARD, HAZARD if used else NONE]
    assert events_of(recording).counted.sum() == 1


def test_a_model_that_nobody_checked_is_not_used(aisle):
    write_model_labels(aisle, "ab" * 32, np.array([0, 10**9]), np.int8([0, 1]))
    recording, notes = merged(aisle, min_kappa=0)
    assert not len(recording.labels.hazard) and "kappa undefined" in notes


def test_an_accent_matches_however_it_is_composed(tmp_path):
    (file := tmp_path / "typed.csv").write_text(f"{HEADER}all\u00e9e,0,5,hazard\n", "utf-8")
    recording, _ = merged(make_recording(tmp_path, "alle\u0301e"), labels=(file,))
    assert labels_at(recording, 1) == [HAZARD]


def test_a_title_may_be_typed_as_words_and_two_such_columns_stay_apart(tmp_path):
    titles = "Recording,Start,End,Label,Hazard Source,my note,my_note"
    (file := tmp_path / "typed.csv").write_text(f"{titles}\naisle,0,5,hazard,rear,one,two\n")
    [row] = read_intervals(file)
    assert row.hazard_source == "rear"
    assert row.others == (("my note", "one"), ("my_note", "two"))


def test_a_column_that_is_spelt_like_one_of_ours_is_kept_beside_it(tmp_path):
    titles = "recording,start,end,label,Hazard Source,hazard_source"
    (file := tmp_path / "typed.csv").write_text(f"{titles}\naisle,0,5,hazard,a forklift,rear\n")
    write_intervals(file, read_intervals(file))
    [row] = read_intervals(file)
    assert (row.hazard_source, row.others) == ("rear", (("Hazard Source", "a forklift"),))
