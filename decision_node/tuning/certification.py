"""The certificate that a study's events give, under the requirements' terms."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from decision_node.recording import Floats
from decision_node.stats.certificate import Certificate, allowed_misses, certify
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
    used = study.certifying(without)
    critical = study.critical_scores(effective, asked)[used]
    if asked.independent == "recordings":
        # A recording is as good as its worst event, however alike its events are.
        first = np.flatnonzero(np.diff(study.events.recording[used], prepend=-1))
        critical = np.minimum.reduceat(critical, first)
    return certify(critical, asked.min_recall, asked.confidence_level, options)


def count_units(study: Study, asked: Requirements, without: Collection[int] = ()) -> int:
    """How many independent units a certificate has outside the folds ``without``."""
    used = study.certifying(without)
    if asked.independent == "recordings":
        return len(np.unique(study.events.recording[used]))
    return int(np.count_nonzero(used))


def payable_options(study: Study, asked: Requirements, options: int, without: int) -> int:
    """A fold has fewer events than the whole, and pays for as many options as it can."""
    if asked.confidence_level is None:
        return 1
    all_caught = asked.min_recall ** count_units(study, asked, [without])
    if all_caught * options <= 1 - asked.confidence_level:
        return options
    return max(math.floor((1 - asked.confidence_level) / all_caught), 1)


def affordable_misses(
    study: Study, asked: Requirements, options: int, without: Collection[int]
) -> int | None:
    """About how many events may be missed; None when there is no certificate to keep."""
    if asked.confidence_level is None:
        return None
    units = count_units(study, asked, without)
    return allowed_misses(units, asked.min_recall, (1 - asked.confidence_level) / options)


def certificate_record(
    study: Study, certificate: Certificate | None, asked: Requirements, spent: Collection[int]
) -> dict[str, Any] | str:
    """The terms, for a policy's provenance."""
    if not certificate:
        return UNCERTIFIED
    used = study.certifying(spent)
    return {
        "min_recall": asked.min_recall,
        "recall_lower_bound": certificate.recall_lower_bound,
        "confidence_level": asked.confidence_level,
        "deadline_s": asked.deadline_s,
        "independent": asked.independent,
        "units": certificate.units,
        "events": int(used.sum()),
        "staged": int((used & study.events.staged).sum()),
        "left_out": int((~used).sum()),
        "allowed_misses": certificate.allowed_misses,
        "options": certificate.options,
    }
