"""The tuned band beside its alternatives, held out on the same frames."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum
from operator import attrgetter

import numpy as np

from decision_node.core.policy import DEFAULT_THRESHOLD, Band
from decision_node.recording import Flags, Label, Recording
from decision_node.stats.counts import Difference, count, share
from decision_node.tuning.band.costs import Price, Timings
from decision_node.tuning.band.search import BandPrediction, BandSearch, BandTuner
from decision_node.tuning.effective import Prediction
from decision_node.tuning.fitting import fit_platt
from decision_node.tuning.folds import outside
from decision_node.tuning.held_out import HeldOut, compare, out_of_fold
from decision_node.tuning.study import Figures
from decision_node.tuning.tuner import Tuner, to_score

FIXED_BAND = (0.3, 0.7)
"""In probability, by a Platt calibration that is fitted without the fold it is used on."""


class Contender(str, Enum):
    CHEAP_DEFAULT = "cheap_default"
    CHEAP_TUNED = "cheap_tuned"
    BIG_ALONE = "big_alone"
    TUNED_BAND = "tuned_band"
    FIXED_BAND = "fixed_band"


@dataclass(frozen=True)
class Gains:
    """One contender's figures minus another's."""

    precision: Difference
    recall: Difference
    merit: Difference


@dataclass(frozen=True)
class ComparisonRow:
    figures: Figures
    escalated_share: float
    unsure_share: float
    price: Price
    gains: Gains | None
    """Over the comparison's reference; None for that itself."""


@dataclass(frozen=True)
class Errors:
    """Frames of one label that each model, on its own, gets wrong."""

    frames: float
    cheap: float
    big: float
    both: float

    @property
    def both_by_chance(self) -> float:
        """What ``both`` would be if the models erred independently."""
        return share(self.cheap * self.big, self.frames)


@dataclass(frozen=True)
class BandComparison:
    rows: Mapping[Contender, ComparisonRow]
    """A contender that qualified in none of the compared folds has no row."""
    reference: Contender
    left_out: tuple[int, ...]
    """The folds in which one of the rows had nothing that qualified."""
    errors_at: Contender
    """Whether the errors are those at the tuned thresholds or at the default."""
    misses: Errors
    false_alarms: Errors


def compare_contenders(
    tuner: BandTuner, search: BandSearch, cheap: HeldOut
) -> BandComparison | None:
    """None when the data cannot be split so that both labels are held out."""
    study, asked = tuner.study, tuner.requirements
    if study.folds.count < 2:
        return None
    big_tuner = _verifier_alone(tuner)
    big, big_folds = out_of_fold(big_tuner, asked)
    cheap_tuner = Tuner(study, tuner.start)
    cheap_play = BandPrediction.plain(cheap.figures.prediction) if cheap.figures else None
    tuned = {
        Contender.TUNED_BAND: (search.out_of_fold, search.held_out.failed),
        Contender.CHEAP_TUNED: (cheap_play, cheap.failed),
        Contender.BIG_ALONE: (BandPrediction.plain(big), HeldOut(big_folds, None, {}).failed),
    }
    plays = {
        Contender.CHEAP_DEFAULT: BandPrediction.plain(_at_default(cheap_tuner)),
        Contender.FIXED_BAND: _fixed_band(tuner, cheap_tuner),
    }
    left_out: list[int] = []
    for contender, (play, failed) in tuned.items():
        if play and len({*left_out, *failed}) < study.folds.count:
            plays[contender], left_out = play, sorted({*left_out, *failed})

    inside = outside(study.folds.of_frame, left_out)
    if not all((inside & (study.timeline.label == k)).any() for k in (Label.HAZARD, Label.CLEAR)):
        return None
    reference = Contender.CHEAP_TUNED if Contender.CHEAP_TUNED in plays else Contender.CHEAP_DEFAULT
    rows = dict(_rows(tuner, plays, reference, left_out))
    errors_at = reference
    if reference is Contender.CHEAP_DEFAULT or Contender.BIG_ALONE not in plays:
        errors_at, big = Contender.CHEAP_DEFAULT, _at_default(big_tuner)
    errors = _errors(tuner, plays[errors_at].positive, big.positive, inside)
    return BandComparison(rows, reference, tuple(left_out), errors_at, *errors)


def _rows(
    tuner: BandTuner,
    plays: Mapping[Contender, BandPrediction],
    reference: Contender,
    left_out: list[int],
) -> Iterator[tuple[Contender, ComparisonRow]]:
    study, asked = tuner.study, tuner.requirements
    timings = Timings.of(study.timeline, tuner.start)
    inside = outside(study.folds.of_frame, left_out)
    for contender in filter(plays.__contains__, Contender):
        play, gains = plays[contender], None
        if contender is not reference:
            pair = play.prediction, plays[reference].prediction
            figures = attrgetter("precision"), attrgetter("recall"), asked.merit
            gains = Gains(*(compare(study, *pair, asked, left_out, figure) for figure in figures))
        escalated, unsure = float(play.escalated[inside].mean()), float(play.unsure[inside].mean())
        if contender is Contender.BIG_ALONE:
            escalated, price = 1.0, timings.of_verifier(inside)
        else:
            price = timings.of_cascade(inside, play.escalated, tuner.cascade.answered)
        yield (
            contender,
            ComparisonRow(tuner.measure(play, left_out), escalated, unsure, price, gains),
        )


def _verifier_alone(tuner: BandTuner) -> Tuner:
    """The verifier in the detector's place, and given whatever time it needs."""
    timeline = tuner.study.timeline

    def swapped(recording: Recording) -> Recording:
        frames = recording.frames[timeline.source]
        score = frames.verifier_score
        frames = replace(frames, score=frames.score * np.nan if score is None else score)
        return replace(recording, frames={timeline.source: frames})

    timeline = replace(timeline, recordings=tuple(map(swapped, timeline.recordings)))
    return Tuner(replace(tuner.study, timeline=timeline), tuner.start)


def _at_default(tuner: Tuner) -> Prediction:
    source = tuner.study.timeline.source
    return tuner.predict(tuner.start.with_source(source, threshold=DEFAULT_THRESHOLD))


def _fixed_band(tuner: BandTuner, cheap: Tuner) -> BandPrediction:
    folds, name = tuner.study.folds, tuner.study.timeline.source
    pooled = None
    for fold in range(folds.count):
        scale = cheap.pools(name).fit(fit_platt, set(range(folds.count)) - {fold})
        bottom, top = (to_score(scale, probability) for probability in FIXED_BAND)
        band = Band(bottom, DEFAULT_THRESHOLD, DEFAULT_THRESHOLD)
        play = tuner.play(replace(tuner.start.sources[name], threshold=top, band=band))
        pooled = play.where(folds.of_frame == fold, pooled)
    assert pooled is not None
    return pooled


def _errors(tuner: BandTuner, cheap: Flags, big: Flags, inside: Flags) -> tuple[Errors, Errors]:
    """The misses and the false alarms."""
    timeline = tuner.study.timeline
    weight = None if timeline.weight is None else timeline.weight[inside]
    ours, theirs, either, both = (
        count(positive[inside], timeline.label[inside], weight)
        for positive in (cheap, big, cheap | big, cheap & big)
    )
    return (
        Errors(ours.tp + ours.fn, ours.fn, theirs.fn, either.fn),
        Errors(ours.fp + ours.tn, ours.fp, theirs.fp, both.fp),
    )
