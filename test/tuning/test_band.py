from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from decision_node.core.policy import Band, Pending, Trigger
from decision_node.core.units import NS_PER_MS
from decision_node.replay.frames import replay
from decision_node.stats.counts import count
from decision_node.tuning.band import CERTIFIED_OPTIONS, BandSearch
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.study import Study
from decision_node.tuning.tune import tune
from test.support.two_models import PROMISED, true_recalls, two_models

UNCERTIFIED = Requirements(confidence_level=None)


def rows(hazards=400, clear=1600):
    return two_models(np.random.default_rng(0), np.arange(hazards + clear) < hazards)


def drive(runs=200, run=30, **policy):
    random = np.random.default_rng(1)
    data = two_models(random, np.repeat(random.random(runs) < 0.2, run), timed=True)
    return replace(data, policy=replace(data.policy, **policy))


def search_band(data, asked, max_escalation, n_searches=1):
    search = BandSearch(Study.of(data, asked), data.policy, max_escalation, n_searches)
    return tune(data, asked, search)


def frames_of(data):
    return data.recordings[0].frames["score"]


def with_frames(data, **changes):
    frames = replace(frames_of(data), **changes)
    return replace(data, recordings=(replace(data.recordings[0], frames={"score": frames}),))


@pytest.mark.parametrize("max_escalation", [0.02, 0.2])
def test_no_band_on_a_coarser_grid_beats_the_chosen_one(max_escalation):
    data = rows()
    frames, best = frames_of(data), 0
    for bottom, top, clear_below in product(np.arange(1, 10) / 10, repeat=3):
        asked = (frames.score >= bottom) & (frames.score < top)
        positive = (frames.score >= top) | (asked & (frames.verifier_score >= clear_below))
        counts = count(positive, frames.label)
        if asked.mean() <= max_escalation and counts.recall >= 0.95:
            best = max(best, counts.f_beta(2))
    found = search_band(data, UNCERTIFIED, max_escalation)
    assert 0 < found.escalated_share <= max_escalation
    assert found.fit.counts.recall >= 0.95
    assert found.fit.counts.f_beta(2) >= best > 0


@pytest.mark.parametrize(("trigger", "hold_s"), [((1, 1), 0), ((1, 1), 0.5), ((2, 3), 0.2)])
def test_the_fit_and_each_fold_are_what_the_state_machine_does(trigger, hold_s):
    data = drive(60, trigger=Trigger(*trigger), hold_s=hold_s, latency_budget_ms=250)
    delay_ns = np.random.default_rng(0).integers(10, 280, 1800) * NS_PER_MS
    data = with_frames(data, verdict_delay_ns=delay_ns)
    asked = replace(UNCERTIFIED, min_recall=0.85, folds=2)
    found, study = search_band(data, asked, 0.2), Study.of(data, asked)

    machine = replay(data.recordings[0], found.policy)
    assert machine.positive.tolist() == found.fit.prediction.positive.tolist()
    assert machine.stopped.tolist() == found.fit.prediction.stopped.tolist()
    for index, fold in enumerate(found.held_out.folds):
        inside = study.folds.of_frame == index
        positive = replay(data.recordings[0], fold.policy).positive
        assert fold.counts == count(positive[inside], study.timeline.label[inside])


def test_a_certified_band_keeps_its_promise_where_the_floors_alone_do_not():
    certified = np.array(true_recalls(400, 100, PROMISED))
    plain = np.array(true_recalls(400, 30, replace(PROMISED, confidence_level=None)))
    assert len(certified) >= 95
    assert (certified < 0.95).mean() <= 0.05 < 0.25 <= (plain < 0.95).mean()


def test_the_certificate_pays_for_every_option_of_every_search():
    found = search_band(rows(), PROMISED, 0.5, n_searches=3)
    assert found.certificate.options == 3 * CERTIFIED_OPTIONS
    assert found.fit.counts.fn <= found.certificate.allowed_misses
    assert found.policy.provenance["certificate"]["recall_lower_bound"] >= 0.95


def test_too_few_events_for_the_search_are_refused_with_the_number_needed():
    found = search_band(rows(hazards=100), PROMISED, 0.5, n_searches=2)
    assert found.policy is None
    assert "needs 166 rows, and the data has 100" in found.refusal.reasons[0]


def test_a_verdict_after_the_deadline_catches_no_event():
    """Only the verifier tells hazards from the rest, and it takes 50 ms."""
    data = drive(2000, 15, hold_s=0)
    hazard = frames_of(data).label == 1
    score = np.where(hazard | (np.arange(len(hazard)) % 5 == 0), 0.5, 0)
    data = with_frames(data, score=score, verifier_score=hazard * 1.0)
    asked = Requirements(min_precision=0.99, folds=2)
    assert search_band(data, replace(asked, deadline_s=0.05), 0.5).certificate.granted
    assert search_band(data, replace(asked, deadline_s=0.04), 0.5).policy is None


def test_a_held_out_folds_labels_cannot_move_its_band():
    data = rows()
    study = Study.of(data, UNCERTIFIED)
    label = np.where(study.folds.of_frame == 0, 1 - study.timeline.label, study.timeline.label)
    flipped = replace(study, timeline=replace(study.timeline, label=label.astype(np.int8)))
    picks = [BandSearch(s, data.policy, 0.2).fit(UNCERTIFIED, 0).policy for s in (study, flipped)]
    assert picks[0] == picks[1] is not None


def pending(data, mode):
    return replace(data, policy=data.policy.with_source("score", band=Band(0.1, 0.5, 0.5, mode)))


def test_a_ceiling_on_false_stops_moves_the_band():
    data, asked = (
        pending(drive(600, hold_s=0.2), Pending.WAIT),
        replace(UNCERTIFIED, min_recall=0.8, folds=2),
    )
    free = search_band(data, asked, 0.2)
    capped = search_band(data, replace(asked, max_false_stops_per_hour=12), 0.2)
    assert capped.fit.false_stops_per_hour.rate <= 12 < free.fit.false_stops_per_hour.rate
    assert capped.thresholds["score"] >= free.thresholds["score"]


@pytest.mark.parametrize("mode", Pending)
def test_a_bands_sweep_counts_the_stops_that_the_state_machine_makes(mode):
    asked = replace(UNCERTIFIED, max_needless_s_per_hour=3600)
    found = search_band(pending(drive(hold_s=0.2), mode), asked, 0.2)
    swept, stops = found.sweep.at(np.array([found.level])), found.fit.stops
    assert swept.false_stops_per_hour * stops.hours == pytest.approx(stops.false_stops)
    assert swept.needless_s_per_hour * stops.hours == pytest.approx(stops.needless_s)
    assert stops.false_stops > 0


def test_the_verifier_is_unsure_where_its_hazards_are_often_wrong():
    data = rows()
    source = search_band(data, replace(UNCERTIFIED, min_recall=0.98), 0.3).policy.sources["score"]
    frames, band = frames_of(data), source.band
    asked = (frames.score >= band.bottom) & (frames.score < source.threshold)
    assert frames.label[asked & (frames.verifier_score >= band.clear_below)].mean() < 0.9
    assert frames.label[asked & (frames.verifier_score >= band.hazard_from)].mean() >= 0.9


def test_the_starting_policy_says_what_happens_while_a_verdict_is_pending():
    data = rows()
    start = data.policy.with_source("score", band=Band(0.1, 0.5, 0.5, Pending.WAIT))
    found = search_band(replace(data, policy=start), UNCERTIFIED, 0.2)
    assert found.policy.sources["score"].band.pending is Pending.WAIT
