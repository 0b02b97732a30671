"""A judge's corrected false-stop rate, as ``monitor`` prints it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from decision_node.fleet.judges import JudgeFigures
from decision_node.reports.stops import rate_text


def judges_json(judges: Sequence[JudgeFigures]) -> dict[str, Any]:
    """Data that no judge has seen has no such key."""
    found = {
        each.model: {
            "kappa": each.agreement.kappa,
            "kappa_s": each.agreement.shared_s,
            "false_stops": each.false_stops,
            "right_stops": each.right_stops,
            "undecided_stops": each.undecided_stops,
            "sampled_stops": each.sampled_stops,
            "false_stops_per_hour": asdict(each.false_stops_per_hour),
        }
        for each in judges
    }
    return {"judges": found} if found else {}


def judge_findings(judges: Sequence[JudgeFigures]) -> Iterator[str]:
    for each in judges:
        said = (
            f"The judge {each.model} calls {each.false_stops:,} stop(s) false and "
            f"{each.right_stops:,} right, and leaves {each.undecided_stops:,} undecided."
        )
        if math.isnan(each.false_stops_per_hour.rate):
            yield f"{said} That gives no rate until random stretches in `review` have met a stop."
        else:
            yield (
                f"{said} Corrected by people's labels, with {each.sampled_stops:,} stop(s) in "
                f"random stretches: {rate_text(each.false_stops_per_hour)} false stops an hour."
            )
