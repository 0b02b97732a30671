"""What a search changed in the starting policy, after a threshold and as JSON."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from decision_node.core.policy import Policy
from decision_node.explain.findings import (
    changed_settings,
    moved_bounds,
    recall_among,
    search_findings,
)
from decision_node.explain.tuning import Explanation
from decision_node.policy_file import to_document
from decision_node.tuning.tune import Tuning


def scene_settings(name: str, policy: Policy, start: Policy) -> str:
    """What follows a source's threshold: its zone and tracking, where they are not the start's."""
    source, was = policy.sources[name], start.sources[name]
    parts = [f"{key} {now}" for key, _, now in moved_bounds(was.reading.zone, source.reading.zone)]
    if (tracking := source.tracking) and tracking != was.tracking:
        parts.append(f"evidence_s {tracking.evidence_s:g}, memory_s {tracking.memory_s:g}")
    return f" ({', '.join(parts)})" if parts else ""


def search_json(tuning: Tuning, explanation: Explanation) -> dict[str, Any]:
    policy, nearest, flags = tuning.policy, explanation.nearest_catch, explanation.not_seen_before
    sources = to_document(policy)["sources"] if policy else {}
    sudden = None
    if flags is not None and tuning.fit:
        sudden = {
            "fit": recall_among(tuning.fit, flags),
            "held_out": tuning.held_out.figures and recall_among(tuning.held_out.figures, flags),
            "detected_in_time": explanation.sudden,
        }
    return {
        "hold_s": policy and policy.hold_s,
        "zones": {name: source.get("zone") for name, source in sources.items()},
        "tracking": {name: source.get("tracking") for name, source in sources.items()},
        "search": {
            "searched": tuning.requirements.searched,
            "changed": changed_settings(tuning),
            "narrowed": tuning.narrowed,
            "nearest_catch": nearest
            and {
                **asdict(nearest.room),
                "recording": nearest.recording,
                "start_s": nearest.start_s,
            },
            "events_given_up": tuning.events_given_up,
        },
        "not_seen_beforehand": sudden,
        "search_findings": list(search_findings(tuning, explanation)),
    }
