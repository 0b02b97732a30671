"""Tuning from end to end: cross-validate a search, fit it on all the data, finish the policy."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import PurePath
from typing import Any

from decision_node import __version__
from decision_node.core.policy import Model, Platt, Policy, Source, Trigger
from decision_node.health.drift import PROVENANCE_KEY, drift_reference
from decision_node.policy_file import policy_id
from decision_node.recording import Dataset, Label, Recording
from decision_node.stats.certificate import Certificate
from decision_node.stats.slowing import can_slow, lost_share
from decision_node.stats.timeline import Timeline
from decision_node.tuning.band import BandSearch, check_bandable, verdict_notes
from decision_node.tuning.band_comparison import BandComparison, compare_approaches
from decision_node.tuning.calibration import Calibration, ScoreBins, choose_calibration
from decision_node.tuning.certification import certificate_record
from decision_node.tuning.earlier import (
    SEARCHES_KEY,
    earlier_options,
    earlier_searches,
    search_record,
)
from decision_node.tuning.refusal import Refusal
from decision_node.tuning.requirements import Requirements, deadline_for
from decision_node.tuning.search import (
    Fitted,
    HeldOut,
    Search,
    cross_validate,
    lacks_opinions,
    predict_with_stops,
)
from decision_node.tuning.settings import (
    Settings,
    SettingsSearch,
    count_options,
    other_options,
    search_for,
)
from decision_node.tuning.study import Figures, Study
from decision_node.tuning.sweep import Sweep
from decision_node.tuning.zones import narrowed_bounds

LISTED_RECORDINGS = 50
"""A policy travels in every rollout, so a fleet's data is named by one hash."""
_NOTHING_TO_TRY = {
    "tracking": "robot.reaction_s leaves no time for more evidence, so no tracking was tried",
    "zone": "no source has a fixed zone with an outer edge to move, so no other zone was tried",
    "trigger": "a stopping path needs a trigger of 1 of 1, so no other was tried",
    "hold": "a search never shortens the hold, and has no longer one to try; lower --hold-s",
}


@dataclass(frozen=True)
class Tuning:
    """With a ``refusal``, there is no ``policy`` and no ``fit``."""

    policy: Policy | None = field(repr=False)
    """Ready to save, with its calibration, provenance and reference for drift."""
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
    band: BandAdvice | None = field(default=None, repr=False)
    """Where a band and a plain threshold were both tuned, how this one was chosen."""
    swept: Policy | None = field(default=None, repr=False)
    """The settings behind the sweep and the study's scores, where a search chose others."""
    scales: Mapping[str, Platt] = field(default_factory=dict, repr=False)
    """With several sources, what maps each one's score to the sweep's shared probability."""
    events_given_up: int = 0
    """How many fewer events a search's policy catches on this data than the threshold alone."""

    @property
    def qualified(self) -> bool:
        return self.policy is not None

    @property
    def swept_trigger(self) -> Trigger:
        return (self.swept or self.start).trigger

    @property
    def narrowed(self) -> list[str]:
        """The sources whose zone a search made smaller."""
        tuned = self.policy.sources.items() if self.policy else ()
        zones = ((n, self.start.sources[n].reading.zone, s.reading.zone) for n, s in tuned)
        return [name for name, was, now in zones if any(narrowed_bounds(was, now))]

    @property
    def thresholds(self) -> dict[str, float]:
        return {n: s.threshold for n, s in self.policy.sources.items()} if self.policy else {}

    @property
    def escalated_share(self) -> float | None:
        """Of all the frames, labelled or not; None with no policy."""
        if not self.fit:
            return None
        escalated = self.fit.prediction.escalated
        return 0.0 if escalated is None else float(escalated.mean())


@dataclass(frozen=True)
class BandAdvice:
    recommended: bool
    best: Tuning
    """The band's own result, recommended or not."""
    plain_qualifies: bool
    comparison: BandComparison | None
    """None when nothing could be held out."""
    verifier: str
    """What the user calls it: its column, topic or model file."""

    @property
    def detector(self) -> str:
        return self.best.study.timeline.source


def tune(dataset: Dataset, requirements: Requirements, search: Search | None = None) -> Tuning:
    """Tune the dataset's policy by a search of its frames; by default, for the thresholds."""
    deadline_for(dataset.policy, requirements.deadline_s)
    search = search or search_for(Study.of(dataset, requirements), dataset, requirements)
    alone = search.plain if isinstance(search, SettingsSearch) else None
    held_out = cross_validate(search, requirements, dataset.policy, alone)
    fitted = search.fit(requirements)
    policy, swept = fitted.policy, fitted.swept_by or search
    study = swept.study
    fit = None
    if policy:
        fit = study.measure(predict_with_stops(search, policy), requirements, policy.hold_s)
    tuning = Tuning(
        policy=policy,
        fit=fit,
        held_out=held_out,
        certificate=fitted.choice.certificate,
        refusal=None if policy else search.explain(fitted, requirements),
        calibrations={n: choose_calibration(ScoreBins.of(study, n)) for n in search.start.sources},
        requirements=requirements,
        start=search.start,
        study=study,
        sweep=fitted.sweep(),
        level=fitted.choice.threshold,
        notes=tuple(_notes(dataset, search, fitted, requirements)),
        spent=fitted.spent,
        least_bottom=fitted.least_level,
        swept=swept.start,
        scales=fitted.scales,
    )
    if policy and isinstance(search, SettingsSearch):
        tuning = replace(tuning, events_given_up=search.given_up(fitted, requirements))
    return replace(tuning, policy=policy and _finish(policy, tuning, dataset, fitted.limits))


def tune_band(
    dataset: Dataset,
    requirements: Requirements,
    max_escalation: float,
    verifier_column: str | None = None,
) -> Tuning:
    """A band if it helps, else a plain threshold. The frames must carry their verifier's scores."""
    check_bandable(dataset, requirements)
    # The data chooses between the two, so each gets half of the risk.
    n_searches = 2 * earlier_options(dataset)
    search = BandSearch(Study.of(dataset, requirements), dataset.policy, max_escalation, n_searches)
    plain, band = tune(dataset, requirements, search.plain), tune(dataset, requirements, search)
    comparison = compare_approaches(search, requirements, band.held_out, plain.held_out)
    # A second model is worth running only for a gain on every fold that is more than noise.
    gain = comparison.band_gain if comparison and not comparison.left_out else None
    helps = bool(gain and gain.low > 0)
    recommended = band.qualified and (helps or not plain.qualified)
    verifier = verifier_column or _verifier_name(*dataset.policy.sources.values())
    advice = BandAdvice(recommended, band, plain.qualified, comparison, verifier)
    notes = (*band.notes, *verdict_notes(search))
    return replace(band if recommended else plain, notes=notes, band=advice)


def _verifier_name(source: Source) -> str:
    if isinstance(source.verifier, Model):
        return PurePath(source.verifier.path).name
    return source.verifier.topic if source.verifier else "the verifier"


def _finish(policy: Policy, tuning: Tuning, data: Dataset, limits: Mapping[str, float]) -> Policy:
    """Add what the node needs beside the settings, and where they came from."""
    for name, chosen in tuning.calibrations.items():
        detector_id = _detector_id(data, name)
        policy = policy.with_source(name, calibration=chosen.calibrator, detector_id=detector_id)
    provenance: dict[str, Any] = {
        "tuner": f"decision-node {__version__}",
        "policy_id": policy_id(policy),
        "data": data_record(tuning.study.timeline),
        "requirements": {**asdict(tuning.requirements), **limits},
        "held_out": _held_out_record(tuning.held_out, tuning.requirements.beta),
        "certificate": certificate_record(
            tuning.study, tuning.certificate, tuning.requirements, tuning.spent
        ),
    }
    zones = {name: source.reading.zone for name, source in tuning.start.sources.items()}
    if moved := {n: zone for n, zone in zones.items() if zone != policy.sources[n].reading.zone}:
        provenance["starting_zones"] = moved
    searches = earlier_searches(data.policy)
    if Settings.of(policy) != Settings.of(data.policy):
        searches.append(search_record(data, count_options(tuning.requirements, data)))
    if searches:
        provenance[SEARCHES_KEY] = searches
    if reference := drift_reference(map(_as_the_node_scores, tuning.study.timeline.recordings)):
        provenance[PROVENANCE_KEY] = reference
    return replace(policy, provenance=provenance)


def _as_the_node_scores(recording: Recording) -> Recording:
    return replace(recording, frames={n: each.for_stops() for n, each in recording.frames.items()})


def _detector_id(dataset: Dataset, source: str) -> str | None:
    """A policy that names its detector must name the one that it was tuned on."""
    named = dataset.policy.sources[source].detector_id
    recorded = {recording.detector_ids.get(source) for recording in dataset.recordings} - {None}
    return recorded.pop() if named and len(recorded) == 1 else named


def data_record(timeline: Timeline) -> dict[str, Any]:
    digests = [recording.digest for recording in timeline.recordings]
    labels = hashlib.sha256(timeline.label.tobytes())
    for column in fields(timeline.labels):
        labels.update(getattr(timeline.labels, column.name).tobytes())
    record: dict[str, Any] = {
        "recordings": len(digests),
        "frames": len(timeline.label),
        "sha256": hashlib.sha256(" ".join(sorted(digests)).encode()).hexdigest(),
        "labels_sha256": labels.hexdigest(),
    }
    if len(digests) <= LISTED_RECORDINGS:
        record["digests"] = {recording.name: recording.digest for recording in timeline.recordings}
    return record


def _held_out_record(held_out: HeldOut, beta: float) -> dict[str, Any]:
    summary = held_out.figures.counts.summary(beta) if held_out.figures else {}
    rounded = {key: None if math.isnan(n) else round(n, 4) for key, n in summary.items()}
    return {"folds": len(held_out.folds), "failed_folds": len(held_out.failed), **rounded}


def _path_notes(dataset: Dataset, asked: Requirements) -> Iterator[str]:
    policy = dataset.policy
    if problem := policy.reaction_problem():
        yield f"the node will refuse this policy: {problem}"
    yield (
        f"an event is caught when the robot slows or stops within {asked.deadline_s:g} s; every "
        "threshold's figures keep the motion that was recorded"
    )
    if can_slow([policy]):
        driven = [lost_share(each, None) for each in dataset.recordings if each.rollout]
        known = len(driven) == len(dataset.recordings) and None not in driven
        lost_s = sum(each.total_s for each in driven if each)
        yield (
            "a ghost that only slows the robot makes no false stop, and time lost to slowing "
            "is unknown until the tuned policy has driven"
            + (f" (as recorded, it was {lost_s:,.1f} s)" if known and lost_s else "")
        )


def _search_notes(dataset: Dataset, asked: Requirements) -> Iterator[str]:
    if (options := earlier_options(dataset)) > 1:
        yield (
            f"a search chose the starting policy among {options:,} options on some of these "
            "recordings, so held-out figures flatter it and a certificate pays for those options; "
            "to avoid both, use other recordings, or search from the policy before that"
        )
    for name in asked.searched:
        if not other_options(name, Settings.of(dataset.policy), dataset):
            yield _NOTHING_TO_TRY[name]


def _untested_sources(search: Search, fitted: Fitted) -> Iterator[str]:
    """Sources share one probability, so one that met no hazard has its threshold from the rest."""
    recordings = (fitted.swept_by or search).study.timeline.recordings
    for name, source in fitted.policy.sources.items() if fitted.policy and fitted.scales else ():
        frames, was = (r.frames[name] for r in recordings), search.start.sources[name].threshold
        if source.threshold > was and not any(
            (each.score[each.label == Label.HAZARD] >= source.threshold).any() for each in frames
        ):
            yield (
                f"the threshold of {name} rose from {was:g} to {source.threshold:.3g}, which it "
                "reaches in no hazard, so nothing shows that it would stop the robot; record "
                "hazards in its view, or put its old threshold back"
            )


def _notes(dataset: Dataset, search: Search, fitted: Fitted, asked: Requirements) -> Iterator[str]:
    for name, source in dataset.policy.sources.items():
        if source.band and not search.start.sources[name].band:
            yield f"{name} loses its band: plain tuning asks no second opinion"
    if lacks_opinions(search.study, dataset.policy):
        yield "DATA has no second opinions, so the starting policy is measured without its band"
    yield from _untested_sources(search, fitted)
    yield from _search_notes(dataset, asked)
    if dataset.policy.follows_robot:
        yield from _path_notes(dataset, asked)
    events, folds = search.study.events, search.study.folds
    if biased := int((~events.unbiased).sum()):
        yield (
            f"{biased:,} events are left out of the event figures and the bound, because "
            "they were labelled for their scores or stops, or come from a curated set"
        )
    if unknown := int((events.unbiased & ~events.start_known).sum()):
        yield (
            f"{unknown:,} events are left out of the event figures and the bound, because "
            "their start is not labelled; label the clear time just before each, unless it "
            "opens a rotated rollout"
        )
    for fold in fitted.spent:
        spent = int((events.counted & (folds.of_event == fold)).sum())
        yield (
            f"{spent:,} events were used to compare the sources' scores, so the bound "
            "cannot use them"
        )
    if search.study.timeline.weight is not None:
        yield (
            "frames are weighted by their chance of being labelled, and so are stops, so counts "
            "are estimates"
        )
    if folds.count < asked.folds:
        yield f"the data splits into only {folds.count} of the {asked.folds} folds asked for"
