from dataclasses import replace

import numpy as np
import pytest

from decision_node.core.policy import Band, Policy, Trigger
from decision_node.replay.frames import replay
from decision_node.reports.tuning import findings, tuning_json
from decision_node.stats.counts import count
from decision_node.tuning.arrays import as_dataset
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.tune import tune
from test.support.policies import make_source
from test.support.scenes import dataset
from test.support.walk_ins import walk_ins

PLAIN = Requirements(confidence_level=None)


def world(events, recordings=1, **policy):
    return dataset(*walk_ins(np.random.default_rng(3), events, recordings), **policy)


def replayed_counts(data, policy):
    positive = np.concatenate([replay(r, policy).positive for r in data.recordings])
    first = next(iter(policy.sources))
    return count(positive, np.concatenate([r.frames[first].label for r in data.recordings]))


def with_labels(data, **changes):
    [recording] = data.recordings
    labels = replace(recording.labels, **changes)
    return replace(data, recordings=(replace(recording, labels=labels),))


def test_the_fit_is_what_the_state_machine_does_with_the_policy():
    data = world(70, 7, hold_s=0.3, trigger=Trigger(2, 3))
    tuning = tune(data, replace(PLAIN, min_recall=0.8))
    assert tuning.fit.counts == replayed_counts(data, tuning.policy)


def test_the_certificate_caps_the_threshold():
    data, asked = world(100), Requirements(min_recall=0.9, beta=0.3, deadline_s=0)
    certified, plain = tune(data, asked), tune(data, replace(asked, confidence_level=None))
    assert certified.level <= certified.certificate.cap < plain.level


def test_the_bound_comes_from_the_misses_allowed_and_not_from_the_catches():
    label = np.tile([0] * 20 + [1] * 10, 100)
    easy = tuning_json(tune(dataset(0.1 + 0.8 * label, label), Requirements()))
    assert easy["events"]["caught"] == 100
    assert easy["events"]["recall_lower_bound"] == pytest.approx(0.9534, abs=1e-4)


def test_a_fold_is_predicted_without_its_own_frames():
    score, label, names = walk_ins(np.random.default_rng(0), 50, 10)
    before = tune(dataset(score, label, names), PLAIN)
    changed = np.where(before.study.folds.of_frame == 0, score**3, score)
    after = tune(dataset(changed, label, names), PLAIN)
    assert after.held_out.folds[0].policy == before.held_out.folds[0].policy
    assert after.held_out.folds[1].policy != before.held_out.folds[1].policy
    assert sum(fold.counts.tp for fold in after.held_out.folds) == after.held_out.figures.counts.tp


def test_folds_with_too_few_events_use_the_floors_alone_and_say_so():
    tuning = tune(world(60), Requirements())
    assert tuning.qualified
    assert [fold.choice.certified for fold in tuning.held_out.folds] == [False] * 5
    assert any("5 of 5 folds had too few events" in sentence for sentence in findings(tuning))


def test_a_fold_does_not_fail_for_a_miss_that_only_the_whole_can_afford():
    label = np.tile([0] * 20 + [1] * 10, 95)
    score = np.where(np.arange(len(label)) < 30, 0, 0.1 + 0.8 * label)
    tuning = tune(dataset(score, label), Requirements())
    assert (tuning.certificate.uncatchable, tuning.qualified) == (1, True)
    assert tuning.held_out.failed == []


def test_a_fold_in_which_nothing_qualifies_is_reported_and_left_out_for_all():
    _, label, names = walk_ins(np.random.default_rng(0), 5, 5)
    score = np.where(label & (names > 0), 0.9, 0)
    tuning = tune(dataset(score, label, names), replace(PLAIN, min_recall=0.8))
    held_out = tuning.held_out
    assert len(held_out.failed) == 4
    assert held_out.figures.counts == held_out.baselines["default"].figures.counts
    assert held_out.figures.counts.fn == 10
    assert any("Nothing qualified in 4 of 5" in sentence for sentence in findings(tuning))


def test_faults_earn_no_recall_but_count_as_time_stopped():
    data = dataset(np.tile([0.1] * 15 + [0.9] * 5, 10), np.tile([0] * 15 + [1] * 5, 10))
    frames = data.recordings[0].frames["front"]
    frames.score[np.isin(np.arange(200) % 20, range(1, 10))] = np.nan
    frames.score[15] = np.nan
    assert not tune(data, PLAIN).qualified
    fit = tune(data, replace(PLAIN, max_clear_stopped=0.6)).fit
    assert (fit.counts.fp, fit.counts.fn, fit.clear_stopped) == (0, 1, 0.6)


def test_a_search_for_the_trigger_debounces_flicker_and_is_paid_for():
    label = np.tile([0] * 40 + [1] * 30, 100)
    score = np.where(label | (np.arange(7000) % 70 % 8 == 4), 0.9, 0.1)
    tuning = tune(dataset(score, label), Requirements(search_trigger=True))
    assert tuning.policy.trigger == Trigger(2, 2)
    assert (tuning.certificate.options, tuning.certificate.needed) == (5, 90)


def test_the_ceiling_on_false_stops_raises_the_threshold():
    label = np.tile([0] * 200 + [1] * 10, 10)
    score = np.tile([0] * 100 + [0.5] + [0] * 99 + [0.9] * 9 + [0.4], 10)
    asked = replace(PLAIN, min_recall=0.9)
    free, bound = (
        tune(dataset(score, label), replace(asked, max_false_stops_per_hour=limit))
        for limit in (None, 100)
    )
    assert (free.fit.false_stops, free.level) == (10, 0.2)
    assert (bound.fit.false_stops, bound.level) == (0, 0.7)


def test_events_of_one_recording_count_once_as_their_worst():
    by_events = tune(world(180, 60), Requirements())
    by_recordings = tune(world(180, 60), Requirements(independent="recordings"))
    critical = by_events.study.events.critical_scores(by_events.sweep.effective.positive, 0.5)
    assert (by_events.certificate.units, by_recordings.certificate.units) == (180, 60)
    assert by_recordings.certificate.cap == critical.min() < by_events.certificate.cap


def two_sources():
    """Each sees every other person, on a scale of its own."""
    score, label, names = walk_ins(np.random.default_rng(0), 100, 10)
    odd = np.arange(len(label)) // 30 % 2 == 1
    scores = {
        "left": np.where(label & odd, 0.9, 0.5 * score),
        "right": np.where(label & ~odd, 0.09, 0.05 * score),
    }
    policy = Policy({name: make_source(f"/{name}") for name in scores}, hold_s=0)
    return as_dataset(scores, label, np.arange(len(label)) / 10, names, policy)


def test_several_sources_are_tuned_together_each_on_its_own_scale():
    data = two_sources()
    tuning = tune(data, PLAIN)
    assert tuning.thresholds["right"] < 0.09 < tuning.thresholds["left"]
    assert tuning.fit.counts == replayed_counts(data, tuning.policy)
    assert tuning.fit.counts.recall >= 0.95
    assert tuning.fit.counts.precision > 0.95


def test_events_that_set_the_sources_scales_stay_out_of_the_certificate():
    tuning = tune(two_sources(), Requirements())
    assert tuning.certificate.units == tuning.policy.provenance["certificate"]["events"] == 80
    assert any(
        "20 events were used to compare the sources' scores" in note for note in tuning.notes
    )


def test_events_chosen_by_score_are_left_out_and_staged_ones_are_counted():
    data = world(80)
    event = np.arange(160) // 2
    tuning = tune(with_labels(data, unbiased=event >= 10, staged=event >= 75), Requirements())
    record = tuning.policy.provenance["certificate"]
    assert (record["units"], record["staged"], record["left_out"]) == (70, 5, 10)
    assert any("10 events are left out" in note for note in tuning.notes)


def test_a_weight_counts_as_that_many_frames():
    score, label, _ = walk_ins(np.random.default_rng(0), 20)
    weight = np.where(label, 1, 4)
    data = as_dataset(score, label)
    [recording] = data.recordings
    frames = {"score": replace(recording.frames["score"], weight=weight * 1.0)}
    weighted = tune(replace(data, recordings=(replace(recording, frames=frames),)), PLAIN)
    repeated = tune(as_dataset(score.repeat(weight), label.repeat(weight)), PLAIN)
    assert (weighted.level, weighted.fit.counts) == (repeated.level, repeated.fit.counts)
    a, b = (tuning.calibrations["score"].raw.brier for tuning in (weighted, repeated))
    assert a == pytest.approx(b)


def test_plain_tuning_drops_a_band_and_says_so():
    tuning = tune(world(10, source=make_source(band=Band(0.2, 0.3, 0.7))), PLAIN)
    assert tuning.policy.sources["front"].band is None
    assert "loses its band" in tuning.notes[0]


def test_a_policy_that_names_its_detector_names_the_one_it_was_tuned_on():
    data = world(10, source=make_source(detector_id="old"))
    recordings = (replace(data.recordings[0], detector_ids={"front": "new"}),)
    tuning = tune(replace(data, recordings=recordings), PLAIN)
    assert tuning.policy.sources["front"].detector_id == "new"


def test_one_long_event_tunes_with_nothing_held_out():
    tuning = tune(dataset([0.1] * 10 + [0.9] * 90, [0] * 10 + [1] * 90), PLAIN)
    assert (tuning.level, tuning.held_out.figures) == (0.5, None)
    assert any("nothing was held out" in sentence for sentence in findings(tuning))


def test_a_refusal_names_frames_that_are_over_the_latency_budget():
    data = world(20)
    (recording,) = data.recordings
    late = {n: replace(f, arrival_ns=f.stamp_ns + 150_000_000) for n, f in recording.frames.items()}
    tuning = tune(replace(data, recordings=(replace(recording, frames=late),)), PLAIN)
    assert "100% of the frames of front cannot release" in tuning.refusal.reasons[1]
