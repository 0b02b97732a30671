"""Marks near a rotation, from the real writer to the labels that every command reads."""

import shutil
import weakref
from dataclasses import replace

import pytest

from decision_node.core.inputs import Action, Frame
from decision_node.labels.marks import staged_intervals
from decision_node.rollouts.folder import (
    MARKS_FILE,
    SharedMark,
    append_mark,
    decode_mark,
    make_room,
)
from decision_node.rollouts.mark_sharing import MarkSharing
from test.support.cli import run
from test.support.policies import make_policy
from test.support.rollouts import START_NS, ScriptedRollout

FALSE, MISSED, STAGED = Action.MARK_FALSE_STOP, Action.MARK_MISSED_STOP, Action.MARK_STAGED


def record(parent, sightings, marks, jump_s=0, lose_from_s=None):
    """Three rollouts of 8 s at 10 Hz. Time jumps after the first, whose end may be lost."""
    sharing, machine, number, folders = MarkSharing(), None, 0, []

    def share(shares):
        for name, mark in shares:
            append_mark(parent / name, mark)

    for index in range(3):
        start_ns = START_NS + (8 * index + jump_s * bool(index)) * 10**9
        about = {"first_number": number, "machine": machine, "start_ns": start_ns}
        with ScriptedRollout(parent, make_policy(hold_s=0), **about) as rollout:
            share(sharing.begin(rollout.writer.header, jumped=bool(jump_s) and index == 1))
            for step in range(80):
                time_s = (80 * index + step) / 10
                seen = any(first <= time_s < last for first, last in sightings)
                lose = lose_from_s is not None and lose_from_s <= time_s < 8
                if lose:
                    entry = rollout.step(Frame, step / 10, "front", None, float(seen), lose=True)
                else:
                    entry = rollout.frame(step / 10, float(seen))
                share(sharing.entry(entry))
                if time_s in marks:
                    share(sharing.entry(rollout.command(step / 10, marks[time_s])))
        machine, number = rollout.machine, rollout.number
        folders.append(rollout.folder)
    return folders


def spans_s(dataset):
    return [
        [
            (round(start / 1e9, 1), round(end / 1e9, 1))
            for start, end in zip(each.labels.start_ns, each.labels.end_ns, strict=True)
        ]
        for each in dataset.recordings
    ]


@pytest.mark.parametrize(
    ("sightings", "marks", "expected"),
    [
        ([(2, 3), (6, 7)], {9: FALSE}, [[(6, 7)], [], []]),
        ([(6, 7)], {16.5: FALSE}, [[(6, 7)], [], []]),
        ([(6, 7), (9, 10)], {11: FALSE}, [[], [(1, 2)], []]),
        ([(6, 17)], {18: FALSE}, [[(6, 7.9)], [(0, 7.9)], [(0, 1)]]),
        ([(6, 9)], {7: FALSE}, [[(6, 7.9)], [(0, 1)], []]),
        ([], {8.3: MISSED}, [[(7.3, 7.9)], [(0, 0.3)], []]),
        ([], {9.5: MISSED}, [[], [(0.5, 1.5)], []]),
    ],
)
def test_a_mark_labels_what_it_would_without_rotations(tmp_path, load, sightings, marks, expected):
    folders = record(tmp_path / "out", sightings, marks)
    dataset = load(*folders, policy=None)
    assert (spans_s(dataset), dataset.notes) == (expected, ())
    make_room(tmp_path / "out", 0)
    for folder, spans in zip(folders, expected, strict=True):
        if spans:
            alone = shutil.copytree(folder, tmp_path / "alone" / folder.name)
            assert spans_s(load(alone, policy=None)) == [spans]


def test_a_mark_that_comes_too_late_is_still_reported(tmp_path, load):
    dataset = load(*record(tmp_path, [(6, 7)], {17.5: FALSE}), policy=None)
    assert spans_s(dataset) == [[], [], []]
    assert "label nothing" in dataset.notes[0]


@pytest.mark.parametrize("jump_s", [-1000, 1000])
def test_across_a_jump_in_time_a_false_stop_is_marked_but_no_hazard(tmp_path, load, jump_s):
    folders = record(tmp_path, [(6, 7)], {8.3: MISSED, 10: FALSE}, jump_s)
    assert spans_s(load(folders[0], policy=None)) == [[(6, 7)]]


def test_a_stop_that_a_crash_took_does_not_pass_its_mark_to_the_one_before(tmp_path, load):
    folders = record(tmp_path, [(2, 3), (6, 7)], {9: FALSE}, lose_from_s=5)
    assert spans_s(load(folders[0], policy=None)) == [[]]


def test_a_walk_in_is_offered_for_review_in_every_rollout_that_it_touches(tmp_path, load):
    recordings = load(*record(tmp_path, [], {9: STAGED}), policy=None).recordings
    found = [(row.start_ns, row.end_ns) for each in recordings for row in staged_intervals(each)]
    assert [(a / 1e9, b / 1e9) for a, b in found] == [(6, 7.9), (0, 7.9), (0, 5)]


def test_a_late_mark_reaches_a_cached_rollout_and_a_damaged_one_is_reported(tmp_path, load):
    first = record(tmp_path / "out", [(6, 7)], {9: FALSE})[0]
    line = (first / MARKS_FILE).read_text()
    (first / MARKS_FILE).unlink()
    assert run("monitor", first, "--json").json["false_stops"] == 0
    (first / MARKS_FILE).write_text(line + line[:20])
    assert run("monitor", first, "--json").json["false_stops"] == 1
    assert "1 mark(s) are lost" in load(first, policy=None).notes[0]


def test_a_mark_is_stored_as_it_was_released(tmp_path):
    line = b'{"rollout_id": "ab", "time_ns": -5, "action": "mark_staged", "moved": true}\n'
    append_mark(tmp_path, mark := SharedMark("ab", -5, STAGED, moved=True))
    assert ((tmp_path / MARKS_FILE).read_bytes(), decode_mark(line)) == (line, mark)
    assert [decode_mark(line.replace(key, b"x")) for key in (b"moved", b"action")] == [None, None]


def test_a_long_stop_does_not_keep_the_scene_of_each_rollout_in_memory(tmp_path):
    class Snapshot(dict):
        """A plain dict takes no weak reference."""

    sharing, scene = MarkSharing(), Snapshot()
    with ScriptedRollout(tmp_path, make_policy()) as rollout:
        sharing.begin(replace(rollout.writer.header, scene=scene), jumped=False)
        sharing.entry(rollout.frame(0, 0.9))
    kept = weakref.ref(scene)
    del scene
    assert sharing.markable == rollout.folder.name
    assert kept() is None
