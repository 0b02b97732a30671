"""The certificate that a study's events give, under the requirements' terms."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from decision_node.errors import InputError
from decision_node.recording import Floats
from decision_node.stats.certificate import (
    Certificate,
    allowed_misses,
    certify,
    certify_averages,
    supports,
)
from decision_node.stats.new_conditions import new_conditions_bound
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.study import Study

UNCERTIFIED = "uncertified"


def certificate_for(
    study: Study,
    effective: Floats,
    asked: Requirements,
    options: int = 1,
    without: Collection[int] = (),
) -> Certificate | None:
    """What the events outside the folds ``without`` allow; None if none is asked for."""
    if asked.confidence_level is None:
        return None
    if asked.growing and len(sources := study.timeline.recordings[0].frames) > 1:
        raise InputError(
            f"--growing is for one source, and there are {len(sources)} ({', '.join(sources)}): "
            "their scores are compared anew as data grows, which its bound cannot allow for; "
            "tune each with a policy of its own, or decide the amount of data beforehand"
        )
    used = study.certifying(without)
    critical = study.critical_scores(effective, asked)[used]
    terms = asked.min_recall, asked.confidence_level, options, asked.growing
    if asked.averaged:
        return certify_averages(critical, study.events.recording[used], *terms)
    if asked.by_recording:
        # A recording is as good as its worst event, however alike its events are.
        first = np.flatnonzero(np.diff(study.events.recording[used], prepend=-1))
        return certify(np.minimum.reduceat(critical, first), *terms)
    if asked.independent == "rows":
        return certify(critical, *terms)
    return replace(certify(critical, *terms), critical=tuple(critical.tolist()))


def count_units(study: Study, asked: Requirements, without: Collection[int] = ()) -> int:
    """How many independent units a certificate has outside the folds ``without``."""
    used = study.certifying(without)
    if asked.by_recording:
        return len(np.unique(study.events.recording[used]))
    return int(np.count_nonzero(used))


def payable_options(study: Study, asked: Requirements, options: int, without: int) -> int:
    """A fold has fewer events than the whole, and pays for as many options as it can."""
    if asked.confidence_level is None:
        return 1
    units, risk = count_units(study, asked, [without]), 1 - asked.confidence_level

    def too_many(count: int) -> bool:
        return not supports(units, 0, asked.min_recall, risk / count, asked.growing)

    return max(bisect_left(range(1, options + 1), True, key=too_many), 1)


def affordable_misses(
    study: Study, asked: Requirements, options: int, without: Collection[int]
) -> int | None:
    """About how many events may be missed; None when there is no certificate to keep."""
    if asked.confidence_level is None:
        return None
    units, risk = count_units(study, asked, without), (1 - asked.confidence_level) / options
    misses = allowed_misses(units, asked.min_recall, risk, asked.growing)
    if misses is None or not asked.averaged:
        return misses
    # Each recording that may be missed whole is worth its events.
    return (misses + 1) * int(study.certifying(without).sum()) // units - 1


def certificate_record(
    study: Study, certificate: Certificate | None, asked: Requirements, spent: Collection[int]
) -> dict[str, Any] | str:
    """The terms, for a policy's provenance."""
    if not certificate or asked.confidence_level is None:
        return UNCERTIFIED
    used, elsewhere = study.certifying(spent), None
    recording = study.events.recording[used]
    if certificate.critical and certificate.allowed_misses is not None:
        risk = (1 - asked.confidence_level) / certificate.options
        critical = np.array(certificate.critical)
        elsewhere = new_conditions_bound(critical, recording, certificate.allowed_misses, risk)
    return {
        "min_recall": asked.min_recall,
        "recall_lower_bound": certificate.recall_lower_bound,
        "new_conditions_lower_bound": elsewhere,
        "confidence_level": asked.confidence_level,
        "deadline_s": asked.deadline_s,
        "independent": asked.independent,
        "growing": asked.growing,
        "units": certificate.units,
        "recordings": len(np.unique(recording)),
        "events": int(used.sum()),
        "staged": int((used & study.events.staged).sum()),
        "left_out": int((~used).sum()),
        "allowed_misses": certificate.allowed_misses,
        "options": certificate.options,
    }
