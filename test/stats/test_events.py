from dataclasses import replace

import numpy as np
import pytest

from decision_node.stats.events import find_events
from decision_node.stats.timeline import Timeline
from decision_node.tuning.effective import effective_scores
from test.support.scenes import dataset

LABELS = {".": 0, "H": 1, "?": np.nan}


def recording(text, scores=None):
    return dataset(np.zeros(len(text)) if scores is None else scores, [LABELS[c] for c in text])


def events_of(*datasets):
    return find_events(Timeline.of([d.recordings[0] for d in datasets], "front"))


def flags(text):
    return np.array([c == "S" for c in text])


@pytest.mark.parametrize(("gap", "count"), [(9, 1), (10, 2)])
def test_hazard_frames_up_to_a_second_apart_are_one_event(gap, count):
    assert len(events_of(recording("..HH" + "." * gap + "HH.."))) == count


def test_events_never_join_across_recordings_and_count_from_the_outset():
    events = events_of(recording("..HH"), recording("HH.."))
    assert events.recording.tolist() == [0, 1]
    assert events.counted.all()


@pytest.mark.parametrize("text", ["..?????HH..", "?????HH.."])
def test_an_event_whose_start_is_not_labelled_does_not_count(text):
    assert events_of(recording(text)).counted.tolist() == [False]


def test_an_event_in_which_no_frame_arrived_is_a_miss():
    whole = recording("....HH....", np.full(10, 0.9)).recordings[0]
    frames, kept = whole.frames["front"], whole.frames["front"].label == 0
    columns = {name: value[kept] for name, value in vars(frames).items() if value is not None}
    blind = replace(whole, frames={"front": replace(frames, **columns)})

    events = find_events(Timeline.of([blind], "front"))

    assert events.critical_scores(np.full(8, 0.9), 0.5).tolist() == [0]
    assert events.outcomes(np.ones(8, bool), 0.5, 0).summary()["caught"] == 0


@pytest.mark.parametrize(
    ("stops", "caught", "delay_s"), [(".......S..", 1, 0.5), ("........S.", 0, 0.6)]
)
def test_an_event_is_caught_up_to_the_deadline(stops, caught, delay_s):
    summary = events_of(recording("..HHHHHHH.")).outcomes(flags(stops), 0.5, 0).summary()
    assert (summary["caught"], summary["time_to_stop_s"]["worst"]) == (caught, delay_s)


def test_an_early_release_is_reported_and_is_a_miss_when_the_stop_must_hold():
    events, stops = events_of(recording("..HHHHHH..")), flags("...S..SS..")
    first, held = (events.outcomes(stops, 0.5, 0, held).summary() for held in (False, True))
    assert (first["caught"], first["released_early"]) == (1, 1)
    assert (held["caught"], held["released_early"]) == (0, 1)


@pytest.mark.parametrize("hold_s", [0, 0.25])
def test_the_hold_that_is_named_prevents_every_release(hold_s):
    data = recording("..HHHHHHHHHH..", 0.9 * flags("..S......S...."))
    events = events_of(data)

    def outcomes(hold_s):
        effective = effective_scores(data.recordings, replace(data.policy, hold_s=hold_s), "front")
        return events.outcomes(effective.at(0.5).positive, 0.5, hold_s)

    assert not outcomes(outcomes(hold_s).hold_needed_s).released_early.any()


@pytest.mark.parametrize("held", [False, True])
def test_every_threshold_up_to_the_critical_score_catches_and_the_next_does_not(held):
    random = np.random.default_rng(1)
    events = events_of(recording(("." * 12 + "H" * 8) * 30))
    score = random.integers(0, 10, 600) / 10
    critical = events.critical_scores(score, 0.2, held)
    for step in range(1, 11):
        caught = events.outcomes(score >= step / 10, 0.2, 0, held).caught
        assert caught[critical >= step / 10].all()
        assert not caught[critical == (step - 1) / 10].any()
