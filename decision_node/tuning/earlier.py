"""The searches that made a starting policy. Tuning it again on their data must pay for them too.

Otherwise an uncertified search and then a plain run would certify the search for nothing.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from decision_node.core.policy import Policy
from decision_node.recording import Dataset

SEARCHES_KEY = "searches"
_NAMED_RECORDINGS, _DIGITS = 20, 12
"""A policy travels in every rollout. The lowest digests are a random sample of a fleet's."""


def search_record(dataset: Dataset, options: int) -> dict[str, Any]:
    return {"options": options, "recordings": sorted(_digests(dataset))[:_NAMED_RECORDINGS]}


def earlier_searches(policy: Policy) -> list[Mapping[str, Any]]:
    """Provenance is free-form, so what is not such a record is passed over."""
    records = policy.provenance.get(SEARCHES_KEY)
    return [
        each
        for each in (records if isinstance(records, list) else ())
        if isinstance(each, Mapping)
        and isinstance(each.get("options"), int)
        and isinstance(each.get("recordings"), list)
    ]


def earlier_options(dataset: Dataset) -> int:
    """Among how many the starting policy was chosen, with some of these recordings in view."""
    digests = _digests(dataset)
    return math.prod(
        max(each["options"], 1)
        for each in earlier_searches(dataset.policy)
        if digests.intersection(map(str, each["recordings"]))
    )


def _digests(dataset: Dataset) -> set[str]:
    return {recording.digest[:_DIGITS] for recording in dataset.recordings}
