"""A tuning result as the plain data that ``--json`` prints."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from decision_node.tuning.calibration import Calibration
from decision_node.tuning.held_out import Fold
from decision_node.tuning.study import Figures
from decision_node.tuning.tune import Tuning

_COUNTS = ("tp", "fp", "fn", "tn", "precision", "recall", "f_beta")


def summarise(tuning: Tuning) -> dict[str, Any]:
    """The keys are the same after a refusal; figures that do not exist are None."""
    study, held_out, beta = tuning.study, tuning.held_out, tuning.requirements.beta
    calibrations = {name: _calibration(found) for name, found in tuning.calibrations.items()}
    return {
        "qualified": tuning.qualified,
        "certified": tuning.qualified and tuning.certificate is not None,
        "frames": len(study.timeline.label),
        "thresholds": tuning.thresholds,
        "trigger": asdict(tuning.policy.trigger) if tuning.policy else None,
        "fit": summarise_figures(tuning.fit, beta),
        "held_out": {
            **summarise_figures(held_out.figures, beta),
            "split_by": study.folds.by.value,
            "folds": [_fold(fold, beta) for fold in held_out.folds],
        },
        "baselines": {
            name: {**summarise_figures(baseline.figures, beta), "gain": asdict(baseline.gain)}
            for name, baseline in held_out.baselines.items()
        },
        "events": _events(tuning),
        "certificate": asdict(tuning.certificate) if tuning.certificate else None,
        "calibration": {**calibrations[study.timeline.source], "sources": calibrations},
        "refusal": asdict(tuning.refusal) if tuning.refusal else None,
        "requirements": asdict(tuning.requirements),
        "notes": list(tuning.notes),
    }


def summarise_figures(figures: Figures | None, beta: float) -> dict[str, Any]:
    if figures is None:
        return dict.fromkeys(
            (*_COUNTS, "clear_stopped", "false_stops", "false_stops_per_hour", "events")
        )
    rate = figures.false_stops_per_hour
    return {
        **figures.counts.summary(beta),
        "clear_stopped": figures.clear_stopped,
        "false_stops": figures.false_stops,
        "false_stops_per_hour": asdict(rate) if rate else None,
        "events": figures.events.summary(),
    }


def _events(tuning: Tuning) -> dict[str, Any]:
    events, certificate = tuning.study.events, tuning.certificate
    unjudged = {"count": int(events.counted.sum()), "caught": None, "released_early": None}
    bound = certificate.recall_lower_bound if certificate and tuning.qualified else None
    return {
        **(tuning.fit.events.summary() if tuning.fit else unjudged),
        "recall_lower_bound": bound,
        "staged": int((events.counted & events.staged).sum()),
        "left_out": int((~events.counted).sum()),
    }


def _fold(fold: Fold, beta: float) -> dict[str, Any]:
    sources = fold.policy.sources if fold.policy else {}
    return {
        "qualified": fold.policy is not None,
        "certified": fold.choice.certified,
        "thresholds": {name: source.threshold for name, source in sources.items()},
        **(fold.counts.summary(beta) if fold.counts else dict.fromkeys(_COUNTS)),
    }


def _calibration(calibration: Calibration) -> dict[str, Any]:
    return {
        "method": calibration.method,
        "brier_raw": calibration.raw.brier,
        "brier_calibrated": calibration.calibrated.brier,
        "ece_raw": calibration.raw.ece,
        "ece_calibrated": calibration.calibrated.ece,
        "brier_by_method": {name: tried.brier for name, tried in calibration.tried.items()},
    }
