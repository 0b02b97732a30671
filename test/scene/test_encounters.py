"""The stopping path in a closed loop, judged from true poses by an oracle of its own."""

from collections import Counter
from dataclasses import replace

import pytest

from decision_node.scene.motion import Motion
from decision_node.scene.path import Footprint
from decision_node.scene.tracks import Track
from test.support import encounters
from test.support.closed_loop import NoNode, Run, ticks
from test.support.encounters import KINDS, approach, encounter, leaving, verdict

BATCHES, BATCH = 4, 250
"""Of each of the ten kinds."""


def names(value):
    return getattr(value, "__name__", None)


@pytest.mark.parametrize("batch", range(BATCHES))
@pytest.mark.parametrize("kind", KINDS, ids=names)
def test_the_robot_moves_into_nobody_who_was_tracked_in_time(kind, batch):
    seeds = range(batch * BATCH, (batch + 1) * BATCH)
    verdicts = {seed: verdict(Run(encounter(kind, seed))) for seed in seeds}
    assert [seed for seed in seeds if verdicts[seed] == "hit"] == []
    # Only those who step out from behind something are meant to come too late now and then.
    excused = Counter(verdicts.values())["too late"]
    assert excused <= BATCH * (0.08 if kind is encounters.sudden else 0.02)


@pytest.mark.parametrize("kind", KINDS, ids=names)
def test_with_no_node_most_of_them_are_hit(kind):
    assert sum(verdict(Run(encounter(kind, seed), NoNode)) == "hit" for seed in range(50)) > 25


def without_courses(patch, _e):
    def move(track, place, time_s):
        track.place, track.time_s = place, time_s

    patch.setattr(Track, "move", move)


def without_memory(_patch, e):
    e.tracking = replace(e.tracking, memory_s=0, blind_memory_s=0)


def without_blind_memory(_patch, e):
    e.tracking = replace(e.tracking, blind_memory_s=0)


def without_doubting_ghosts(patch, _e):
    patch.setattr(Track, "refuses", lambda *_: False)


def without_notches(patch, _e):
    patch.setattr(Footprint, "_is_notch", lambda *_: False)


def without_the_speed_of_a_turn(patch, _e):
    patch.setattr(Footprint, "speed_mps", lambda _, twist: abs(complex(*twist[:2])))


def without_checking_commands(patch, _e):
    patch.setattr(Motion, "want", lambda *_: None)


@pytest.mark.parametrize(
    ("knock_out", "kind"),
    [
        (without_courses, encounters.crosser),
        (without_memory, encounters.dropout),
        (without_memory, encounters.fading),
        (without_blind_memory, encounters.blind_corner),
        (without_doubting_ghosts, encounters.dropout),
        (without_notches, encounters.standing),
        (without_the_speed_of_a_turn, encounters.spin),
        (without_checking_commands, encounters.retrying),
    ],
    ids=names,
)
def test_with_a_rule_knocked_out_someone_is_hit(knock_out, kind, monkeypatch):
    def is_hit(e):
        knock_out(monkeypatch, e)
        return verdict(Run(e)) == "hit"

    assert any(is_hit(encounter(kind, seed)) for seed in range(BATCHES * BATCH))


def test_a_command_that_widens_every_gap_passes_after_the_hold():
    for seed in range(150):
        run = Run(leaving(seed))
        assert not run.contact, seed
        assert not run.node.stop, seed
        assert max(run.stops, default=0) <= ticks(0.5), seed
        assert not run.states[-1].is_still, seed


def test_from_cruise_the_robot_slows_before_it_stops_and_stops_once():
    for seed in range(100):
        run = Run(approach(seed))
        assert len(run.stops) == 1, seed
        assert run.states[run.stops[0]].ahead_mps < 0.2, seed
        assert not run.contact, seed


def test_someone_standing_a_foot_beside_the_path_causes_no_stop():
    for seed in range(200):
        run = Run(approach(seed, beside_m=0.3))
        assert not run.stops, seed
        assert run.states[-1].x > run.encounter.people[0].x, seed
