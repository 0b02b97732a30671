"""Tuning from end to end, and its result."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from decision_node.core.policy import Policy
from decision_node.recording import Dataset
from decision_node.stats.certificate import Certificate
from decision_node.tuning.calibration import Calibration, choose_calibration
from decision_node.tuning.held_out import HeldOut, cross_validate
from decision_node.tuning.provenance import provenance
from decision_node.tuning.refusal import Refusal, explain
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.study import Figures, Study
from decision_node.tuning.sweep import Sweep
from decision_node.tuning.tuner import Pick, Tuner


@dataclass(frozen=True)
class Tuning:
    """With a ``refusal``, there is no ``policy`` and no ``fit``."""

    policy: Policy | None = field(repr=False)
    """Ready to save, with its calibration and provenance."""
    fit: Figures | None = field(repr=False)
    """On the data that it was tuned on, which flatters it."""
    held_out: HeldOut = field(repr=False)
    certificate: Certificate | None
    """None when none was asked for."""
    refusal: Refusal | None
    calibrations: Mapping[str, Calibration] = field(repr=False)
    requirements: Requirements
    start: Policy = field(repr=False)
    study: Study = field(repr=False)
    sweep: Sweep = field(repr=False)
    """Over the source's score, several sources' shared probability, or the bottom of a band."""
    level: float | None
    """Where on the sweep the policy lies."""
    notes: tuple[str, ...]
    spent: tuple[int, ...] = ()
    """The folds that set several sources' scales, and so stay out of the certificate."""
    least_bottom: float | None = None
    """With a band, the lowest bottom that the budget for escalation allows."""

    @property
    def qualified(self) -> bool:
        return self.policy is not None

    @property
    def thresholds(self) -> dict[str, float]:
        return {n: s.threshold for n, s in self.policy.sources.items()} if self.policy else {}


def tune(
    dataset: Dataset, requirements: Requirements, study: Study | None = None, n_searches: int = 1
) -> Tuning:
    """Tune the dataset's policy. Candidates that are given one ``study`` share its folds.

    ``n_searches`` is the number of searches, this one included, among which the caller chooses.
    """
    start = dataset.policy
    banded = [name for name, source in start.sources.items() if source.band]
    for name in banded:
        start = start.with_source(name, band=None)
    study = study or Study.of(dataset.recordings, next(iter(start.sources)), requirements)
    tuner = Tuner(study, start, n_searches)
    held_out = cross_validate(tuner, requirements)
    pick = tuner.pick(requirements)
    calibrations = {name: choose_calibration(tuner.pools(name)) for name in start.sources}

    policy, certificate, fit, refusal = pick.policy, pick.choice.certificate, None, None
    if policy:
        fit = study.measure(tuner.predict(policy), requirements, policy.hold_s)
        for name, calibration in calibrations.items():
            detector_id = tuned_detector_id(dataset, name)
            policy = policy.with_source(
                name, calibration=calibration.calibrator, detector_id=detector_id
            )
        record = provenance(study, requirements, held_out, certificate, pick.spent)
        policy = replace(policy, provenance=record)
    else:
        refusal = explain(tuner, pick, requirements)
    notes = (
        *(f"{name} loses its band: plain tuning asks no second opinion" for name in banded),
        *_notes(study, pick, requirements),
    )
    return Tuning(
        policy=policy,
        fit=fit,
        held_out=held_out,
        certificate=certificate,
        refusal=refusal,
        calibrations=calibrations,
        requirements=requirements,
        start=start,
        study=study,
        sweep=pick.sweep,
        level=pick.choice.threshold,
        notes=notes,
        spent=pick.spent,
    )


def tuned_detector_id(dataset: Dataset, source: str) -> str | None:
    """A policy that names its detector must name the one that it was tuned on."""
    named = dataset.policy.sources[source].detector_id
    recorded = {recording.detector_ids.get(source) for recording in dataset.recordings} - {None}
    return recorded.pop() if named and len(recorded) == 1 else named


def _notes(study: Study, pick: Pick, requirements: Requirements) -> Iterator[str]:
    events, folds = study.events, study.folds
    if biased := int((~events.unbiased).sum()):
        yield (
            f"{biased:,} events are left out of the event figures and the certificate, because "
            "they were labelled for their scores or stops"
        )
    if unknown := int((events.unbiased & ~events.start_known).sum()):
        yield (
            f"{unknown:,} events are left out of the event figures and the certificate, because "
            "their start is not labelled; label the clear time just before each, unless it "
            "opens a rotated rollout"
        )
    for fold in pick.spent:
        spent = int((events.counted & (folds.of_event == fold)).sum())
        yield f"{spent:,} events put the sources on one scale, so the certificate cannot use them"
    if study.timeline.weight is not None:
        yield "frames are weighted by their chance of being labelled, so counts are estimates"
    if folds.count < requirements.folds:
        yield f"the data splits into only {folds.count} of the {requirements.folds} folds asked for"
