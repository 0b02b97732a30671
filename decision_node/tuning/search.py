"""What a search is, and the one cross-validation, which works for any search.

A new search implements ``Search``. It must not read the labels of the fold ``without``, and it pays
for each option that it tries by passing their number to ``choose``.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from decision_node.core.policy import DEFAULT_THRESHOLD, Platt, Policy
from decision_node.replay.frames import replay, replayed_stops
from decision_node.stats.counts import Counts, Difference
from decision_node.stats.false_stops import Stops
from decision_node.stats.spans import Spans
from decision_node.tuning.effective import Prediction
from decision_node.tuning.refusal import Refusal
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.study import Figures, Folds, Study
from decision_node.tuning.sweep import Choice, Sweep


@dataclass(frozen=True)
class Fitted:
    """What a search chose. It ends in one swept level: a threshold, or the bottom of a band."""

    policy: Policy | None
    """None when nothing qualifies."""
    choice: Choice
    sweep: Callable[[], Sweep]
    """The figures at every level, with all else as chosen. They may take time to work out."""
    spent: tuple[int, ...] = ()
    """The folds on which something was fitted that the certificate does not pay for."""
    least_level: float | None = None
    """Where the search's own limits cut the sweep off."""
    limits: Mapping[str, float] = field(default_factory=dict)
    """Those limits, for the policy's provenance."""
    scales: Mapping[str, Platt] = field(default_factory=dict)
    """With several sources, what maps each one's score to the swept probability."""
    swept_by: Search | None = None
    """Where other settings were chosen first, the search that has them and the scores that they
    give. It is there even with no policy."""


class Search(Protocol):
    """Chooses some of a starting policy's settings, and pays for that in the certificate."""

    study: Study
    start: Policy

    def fit(self, requirements: Requirements, without: int | None = None) -> Fitted:
        """The best policy on all the data, or on all but one fold."""

    def predict(self, policy: Policy) -> Prediction:
        """What a fitted policy does at each frame, or the starting one at any thresholds."""

    def stops(self, policy: Policy, during: Spans) -> Stops:
        """When such a policy stops the robot, in some of the time of the study's judge."""

    def explain(self, fitted: Fitted, requirements: Requirements) -> Refusal:
        """Why a fit on all the data has no policy."""

    def on(self, folds: Folds) -> Search:
        """This search on another split of the same frames."""


@dataclass(frozen=True)
class Fold:
    policy: Policy | None
    """Tuned on the other folds; None when nothing qualified there."""
    choice: Choice
    counts: Counts[float] | None
    """Of that policy on this fold."""


@dataclass(frozen=True)
class Baseline:
    """An untuned policy, on the frames that have a held-out prediction."""

    figures: Figures
    gain: Difference
    """The tuned merit minus this one's."""


@dataclass(frozen=True)
class HeldOut:
    folds: tuple[Fold, ...]
    figures: Figures | None
    """Pooled over the folds that have a policy; None when none has."""
    baselines: Mapping[str, Baseline]
    """``default`` is the starting policy at 0.5 and ``start`` as it was given. After a search of
    other settings, ``threshold_alone`` is tuned without that."""

    @property
    def failed(self) -> list[int]:
        """The folds for which nothing qualified."""
        return [index for index, fold in enumerate(self.folds) if fold.policy is None]


def cross_validate(
    search: Search,
    requirements: Requirements,
    start: Policy | None = None,
    alone: Search | None = None,
) -> HeldOut:
    """Judge each fold by the policy that the search fits without it.

    ``start`` is the starting policy as given, with any band that the search drops. ``alone`` is
    the search for only the thresholds, to compare with.
    """
    study, policies, choices = search.study, [], []
    for index in study.folds.held_out:
        fitted = search.fit(requirements, index)  # Not kept: its sweep is as large as the data.
        policies.append(fitted.policy)
        choices.append(fitted.choice)
    pooled = predict_out_of_fold(search, policies)
    counts = [
        study.count(pooled.positive, study.folds.of_frame == index) if policy else None
        for index, policy in enumerate(policies)
    ]
    folds = tuple(map(Fold, policies, choices, counts))
    if not any(policies):
        return HeldOut(folds, None, {})

    failed = [index for index, policy in enumerate(policies) if not policy]
    start, hold_s = start or search.start, search.start.hold_s
    default = with_every_source(start, band=None, threshold=DEFAULT_THRESHOLD)
    baselines = {}
    for name, policy in (("default", default), ("start", start)):
        whole = not lacks_opinions(study, policy)
        if whole and any(source.band for source in policy.sources.values()):
            untuned = predict_by_replay(study, policy)
        else:
            untuned = predict_with_stops(search, with_every_source(policy, band=None))
        gain = study.gain(pooled, untuned, requirements.merit, requirements.seed, failed)
        figures = study.measure(untuned, requirements, hold_s, failed)
        baselines[name] = Baseline(figures, gain if whole else Difference(*[math.nan] * 3))
    if alone:
        plain = [each and alone.fit(requirements, n).policy for n, each in enumerate(policies)]
        if plain.count(None) == len(failed):  # Else it would be measured on other frames.
            theirs = predict_out_of_fold(alone, plain)
            gain = study.gain(pooled, theirs, requirements.merit, requirements.seed, failed)
            figures = study.measure(theirs, requirements, hold_s, failed)
            baselines["threshold_alone"] = Baseline(figures, gain)
    longest_s = max(policy.hold_s for policy in policies if policy)
    return HeldOut(folds, study.measure(pooled, requirements, longest_s, failed), baselines)


def lacks_opinions(study: Study, policy: Policy) -> bool:
    """Whether the data has no verdicts with which to replay one of the policy's bands."""
    banded = [name for name, source in policy.sources.items() if source.band]
    scores = ([r.frames[name].verifier_score for r in study.timeline.recordings] for name in banded)
    return any(all(each is None or np.isnan(each).all() for each in own) for own in scores)


def predict_by_replay(study: Study, policy: Policy) -> Prediction:
    """For any policy, by stepping the state machine."""
    judge, recordings = study.judge, study.timeline.recordings
    replays = [replay(recording, policy) for recording in recordings]
    positive, stopped, wait_ns = (
        np.concatenate([getattr(each, name) for each in replays])
        for name in ("positive", "stopped", "wait_ns")
    )
    stops = replayed_stops(recordings, judge, policy, judge.everywhere) if judge else None
    return Prediction(positive, stopped, wait_ns, stops=stops)


def predict_with_stops(search: Search, policy: Policy) -> Prediction:
    judge = search.study.judge
    stops = search.stops(policy, judge.everywhere) if judge else None
    return replace(search.predict(policy), stops=stops)


def predict_out_of_fold(
    search: Search, policies: Sequence[Policy | None], with_stops: bool = True
) -> Prediction:
    """Each frame's prediction by its own fold's policy; all false in a fold that has none.

    The stops are those of a robot that changes its policy wherever the fold changes.
    """
    of_frame = search.study.folds.of_frame
    pooled: dict[str, Any] = dict.fromkeys(("positive", "stopped"), np.zeros(len(of_frame), bool))
    for index, policy in enumerate(policies):
        if policy:
            inside = of_frame == index
            for name, column in vars(search.predict(policy)).items():
                if column is not None:
                    pooled[name] = pooled.get(name, False) + column * inside
    if with_stops and search.study.judge and any(policies):
        time_of = search.study.time_of
        parts = [search.stops(each, time_of([fold])) for fold, each in enumerate(policies) if each]
        pooled["stops"] = Stops.union(parts)
    return Prediction(**pooled)


def with_every_source(policy: Policy, **changes: Any) -> Policy:
    return replace(policy, sources={n: replace(s, **changes) for n, s in policy.sources.items()})
