"""What a search changed in the starting policy, and what that may cost a person near the robot."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from decision_node.core.policy import Policy, Zone
from decision_node.explain.tuning import Explanation
from decision_node.policy_file import to_document
from decision_node.recording import Flags
from decision_node.tuning.study import Figures
from decision_node.tuning.tune import Tuning

_BOUNDS = ("x_px", "min_height_px", "x_m", "y_m", "z_m")


def scene_settings(name: str, policy: Policy, start: Policy) -> str:
    """What follows a source's threshold: its zone and tracking, where they are not the start's."""
    source, was = policy.sources[name], start.sources[name]
    parts = [f"{key} {now}" for key, _, now in _moved(was.reading.zone, source.reading.zone)]
    if (tracking := source.tracking) and tracking != was.tracking:
        parts.append(f"evidence_s {tracking.evidence_s:g}, memory_s {tracking.memory_s:g}")
    return f" ({', '.join(parts)})" if parts else ""


def search_findings(tuning: Tuning, explanation: Explanation) -> Iterator[str]:
    if not (policy := tuning.policy):
        return
    for name in tuning.narrowed:
        moved = _moved(tuning.start.sources[name].reading.zone, policy.sources[name].reading.zone)
        changes = ", ".join(f"{key} {now} in place of {was}" for key, was, now in moved)
        yield (
            f"The zone of {name} is narrower: {changes}. The robot no longer stops for anyone in "
            "between, so check that it still covers the robot's width and stopping distance."
        )
    if nearest := explanation.nearest_catch:
        room, unit = nearest.room, nearest.room.key.rpartition("_")[2]
        amount = f"{room.amount:.2f} m" if unit == "m" else f"{room.amount:.0f} px"
        yield (
            f"The nearest hazard that it still caught was {amount} inside the new {room.key}, "
            f"in {nearest.recording} at {nearest.start_s:,.1f} s."
        )
    if kept := [name for name in tuning.requirements.searched if name not in _changed(tuning)]:
        yield f"Kept as they were, because the search found no clearly better: {', '.join(kept)}."
    if tuning.events_given_up:
        fewer = "one event" if tuning.events_given_up == 1 else f"{tuning.events_given_up:,} events"
        yield f"Warning: on this data it catches {fewer} fewer than tuning the threshold alone."
    alone = tuning.held_out.baselines.get("threshold_alone")
    if alone and (searched := tuning.held_out.figures):
        ours, theirs = (each.events.summary()["caught"] for each in (searched, alone.figures))
        if ours < theirs:
            yield (
                f"Warning: held out, the search catches {ours:,} events, and the threshold alone "
                f"{theirs:,}."
            )
    yield from _sudden(tuning, policy, explanation)


def search_json(tuning: Tuning, explanation: Explanation) -> dict[str, Any]:
    policy, nearest, flags = tuning.policy, explanation.nearest_catch, explanation.not_seen_before
    sources = to_document(policy)["sources"] if policy else {}
    sudden = None
    if flags is not None and tuning.fit:
        sudden = {
            "fit": _among(tuning.fit, flags),
            "held_out": tuning.held_out.figures and _among(tuning.held_out.figures, flags),
            "detected_in_time": explanation.sudden,
        }
    return {
        "hold_s": policy and policy.hold_s,
        "zones": {name: source.get("zone") for name, source in sources.items()},
        "tracking": {name: source.get("tracking") for name, source in sources.items()},
        "search": {
            "searched": tuning.requirements.searched,
            "changed": _changed(tuning),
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


def _sudden(tuning: Tuning, policy: Policy, explanation: Explanation) -> Iterator[str]:
    evidence_s, flags = policy.longest_evidence_s, explanation.not_seen_before
    if tuning.fit and flags is not None and (fit := _among(tuning.fit, flags))["count"]:
        held_out = tuning.held_out.figures and _among(tuning.held_out.figures, flags)
        yield (
            f"Of the events whose object was not seen beforehand, it catches {fit['caught']:,} of "
            f"{fit['count']:,}"
            + (
                f" (held out, {held_out['caught']:,} of {held_out['count']:,})."
                if held_out
                else "."
            )
        )
    if evidence_s and not explanation.sudden:
        yield (
            f"Warning: evidence_s {evidence_s:g} delays someone who steps out suddenly, and this "
            "data shows no such event, so that delay is untested. Stage some before relying on it."
        )


def _among(figures: Figures, flags: Flags) -> dict[str, Any]:
    summary = figures.events.among(flags).summary()
    count, caught = summary["count"], summary["caught"]
    return {"count": count, "caught": caught, "recall": caught / count if count else None}


def _changed(tuning: Tuning) -> list[str]:
    start, policy = tuning.start, tuning.policy or tuning.start
    pairs = [(start.sources[name], source) for name, source in policy.sources.items()]
    differs = {
        "tracking": any(was.tracking != now.tracking for was, now in pairs),
        "zone": any(was.reading.zone != now.reading.zone for was, now in pairs),
        "trigger": start.trigger != policy.trigger,
        "hold": start.hold_s != policy.hold_s,
    }
    return [name for name in differs if differs[name]]


def _moved(start: Zone, zone: Zone) -> Iterator[tuple[str, str, str]]:
    """Each bound that differs, as it was and as it is."""

    def text(value: Any) -> str:
        if isinstance(value, tuple):
            return f"[{', '.join(map(text, value))}]"
        return "null" if value is None else f"{value:g}"

    for key in _BOUNDS:
        if getattr(start, key) != getattr(zone, key):
            yield key, text(getattr(start, key)), text(getattr(zone, key))
