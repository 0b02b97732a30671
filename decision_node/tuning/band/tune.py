"""Tuning with a second opinion from end to end: a band if it helps, else a plain threshold."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from decision_node.recording import Dataset
from decision_node.tuning.band.comparison import BandComparison, Contender, compare_contenders
from decision_node.tuning.band.search import BandSearch, BandTuner, check_bandable
from decision_node.tuning.held_out import with_baselines
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.study import Study
from decision_node.tuning.sweep import Sweep
from decision_node.tuning.tune import Tuning, tune, tuned_detector_id
from decision_node.tuning.tuner import Tuner

RIVALS = 2
"""The data chooses between a band and a plain threshold, so each gets half of the risk."""


@dataclass(frozen=True)
class BandTuning:
    tuning: Tuning
    """What to deploy: the band if it is recommended, and otherwise the plain threshold."""
    recommended: bool
    search: BandSearch
    comparison: BandComparison | None
    """None when nothing could be held out."""
    plain_qualifies: bool

    @property
    def escalated_share(self) -> float | None:
        """Of the policy to deploy; None when there is none."""
        if self.recommended:
            return self.search.escalated_share
        return 0.0 if self.tuning.qualified else None


def tune_band(dataset: Dataset, requirements: Requirements, max_escalation: float) -> BandTuning:
    """The dataset's frames must carry their verifier's scores."""
    check_bandable(dataset, requirements)
    (name,) = dataset.policy.sources
    study = Study.of(dataset.recordings, name, requirements)
    unbanded = replace(dataset, policy=dataset.policy.with_source(name, band=None))
    plain = tune(unbanded, requirements, study, RIVALS)
    tuner = BandTuner(study, dataset.policy, requirements, max_escalation, RIVALS)
    search = tuner.search()
    comparison = compare_contenders(tuner, search, plain.held_out)

    recommended = search.policy is not None and (not plain.qualified or _helps(comparison))
    tuning = _banded(plain, tuner, search, dataset) if recommended else plain
    tuning = replace(tuning, notes=(*plain.notes, *_notes(tuner)))
    return BandTuning(tuning, recommended, search, comparison, plain.qualified)


def _helps(comparison: BandComparison | None) -> bool:
    """A second model is worth running only for a gain that is more than noise."""
    if comparison is None or comparison.reference is not Contender.CHEAP_TUNED:
        return False
    row = comparison.rows.get(Contender.TUNED_BAND)
    return bool(row and row.gains and row.gains.merit.low > 0)


def _banded(plain: Tuning, tuner: BandTuner, search: BandSearch, dataset: Dataset) -> Tuning:
    assert search.policy is not None
    ((name, source),) = search.policy.sources.items()
    assert source.band is not None
    policy = search.policy.with_source(
        name,
        calibration=plain.calibrations[name].calibrator,
        detector_id=tuned_detector_id(dataset, name),
    )
    bottoms = tuner.cascade.bottoms(source.threshold, source.band.clear_below)
    baselines = Tuner(plain.study, plain.start)
    return replace(
        plain,
        policy=policy,
        fit=search.fit,
        held_out=with_baselines(search.held_out, baselines, plain.requirements),
        certificate=search.certificate,
        refusal=None,
        sweep=Sweep(
            plain.study,
            bottoms.effective,
            plain.requirements.max_false_stops_per_hour is not None,
        ),
        level=source.band.bottom,
        least_bottom=tuner.least_bottom(source.threshold),
    )


def _notes(tuner: BandTuner) -> Iterator[str]:
    cascade, timeline = tuner.cascade, tuner.study.timeline
    scored = cascade.good & ~np.isnan(cascade.verifier_score)
    if missing := int((cascade.good & ~scored).sum()):
        yield f"{missing:,} frames have no second opinion; in a band, each counts as a failed one"
    if late := int((scored & ~cascade.answered).sum()):
        yield (
            f"{late:,} of {int(scored.sum()):,} verdicts would miss the latency budget of "
            f"{tuner.start.latency_budget_ms:g} ms, and so earn no recall; a --policy with a "
            "larger latency_budget_ms would let them count"
        )
    if any(r.frames[timeline.source].verdict_delay_ns is None for r in timeline.recordings):
        yield "verdicts with no latency count as immediate; give a table's --verifier-ms"
    if timeline.arrival_ns is None or not scored.any():
        return
    if np.median(cascade.delay_ns[scored]) > np.median(np.diff(timeline.arrival_ns)):
        yield (
            "a verdict takes longer than the time between frames; these figures assume a verifier "
            "that is never busy, so the robot may stop more than they say"
        )
