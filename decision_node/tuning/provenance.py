"""What a tuned policy says about where it came from."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Collection
from dataclasses import asdict, fields
from typing import Any

from decision_node import __version__
from decision_node.stats.certificate import Certificate
from decision_node.tuning.folds import outside
from decision_node.tuning.held_out import HeldOut
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.study import Study

UNCERTIFIED = "uncertified"
LISTED_RECORDINGS = 50
"""A policy travels in every rollout, so a fleet's data is named by one hash."""


def provenance(
    study: Study,
    requirements: Requirements,
    held_out: HeldOut,
    certificate: Certificate | None,
    spent: Collection[int] = (),
) -> dict[str, Any]:
    figures: dict[str, Any] = {"folds": len(held_out.folds), "failed_folds": len(held_out.failed)}
    if held_out.figures:
        summary = held_out.figures.counts.summary(requirements.beta)
        figures |= {key: None if math.isnan(n) else round(n, 4) for key, n in summary.items()}
    used = study.events.counted & outside(study.folds.of_event, spent)
    return {
        "tuner": f"decision-node {__version__}",
        "data": _data(study),
        "requirements": asdict(requirements),
        "held_out": figures,
        "certificate": UNCERTIFIED
        if certificate is None
        else {
            "min_recall": requirements.min_recall,
            "recall_lower_bound": certificate.recall_lower_bound,
            "confidence_level": requirements.confidence_level,
            "deadline_s": requirements.deadline_s,
            "independent": requirements.independent,
            "units": certificate.units,
            "events": int(used.sum()),
            "staged": int((used & study.events.staged).sum()),
            "left_out": int((~used).sum()),
            "allowed_misses": certificate.allowed_misses,
            "options": certificate.options,
        },
    }


def _data(study: Study) -> dict[str, Any]:
    timeline = study.timeline
    digests = [recording.digest for recording in timeline.recordings]
    labels = hashlib.sha256(timeline.label.tobytes())
    for column in fields(timeline.labels):
        labels.update(getattr(timeline.labels, column.name).tobytes())
    data: dict[str, Any] = {
        "recordings": len(digests),
        "frames": len(timeline.label),
        "sha256": hashlib.sha256(" ".join(sorted(digests)).encode()).hexdigest(),
        "labels_sha256": labels.hexdigest(),
    }
    if len(digests) <= LISTED_RECORDINGS:
        data["digests"] = {recording.name: recording.digest for recording in timeline.recordings}
    return data
