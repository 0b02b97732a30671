"""What a search changed in the starting policy, and what that may cost a person near the robot."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from decision_node.core.policy import Policy, Zone
from decision_node.explain.tuning import Explanation
from decision_node.recording import Flags
from decision_node.tuning.study import Figures
from decision_node.tuning.tune import Tuning

_BOUNDS = ("x_px", "min_height_px", "x_m", "y_m", "z_m")


def search_findings(tuning: Tuning, explanation: Explanation) -> Iterator[str]:
    if not (policy := tuning.policy):
        return
    for name in tuning.narrowed:
        moved = moved_bounds(
            tuning.start.sources[name].reading.zone, policy.sources[name].reading.zone
        )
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
    elif tuning.narrowed:
        yield "Warning: no caught hazard shows how near to the new edge people come."
    if kept := [
        name for name in tuning.requirements.searched if name not in changed_settings(tuning)
    ]:
        yield f"Kept as they were, because the search found no clearly better: {', '.join(kept)}."
    if tuning.events_given_up:
        fewer = "one event" if tuning.events_given_up == 1 else f"{tuning.events_given_up:,} events"
        yield f"Warning: on this data it catches {fewer} fewer than tuning the threshold alone."
    alone = tuning.held_out.baselines.get("threshold_alone")
    if alone and (searched := tuning.held_out.figures):
        # A person who is lost is worth a warning, whether or not the event is a fair sample.
        ours, theirs = (int(each.events.caught.sum()) for each in (searched, alone.figures))
        if ours < theirs:
            yield (
                f"Warning: held out, the search catches {ours:,} events, and the threshold alone "
                f"{theirs:,}."
            )
    yield from _sudden(tuning, policy, explanation)


def _sudden(tuning: Tuning, policy: Policy, explanation: Explanation) -> Iterator[str]:
    evidence_s, flags = policy.longest_evidence_s, explanation.not_seen_before
    if tuning.fit and flags is not None and (fit := recall_among(tuning.fit, flags))["count"]:
        held_out = tuning.held_out.figures and recall_among(tuning.held_out.figures, flags)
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
        fair = "" if tuning.study.events.counted.all() else " that is a fair sample"
        yield (
            f"Warning: evidence_s {evidence_s:g} delays someone who steps out suddenly, and this "
            f"data shows no such event{fair}, so that delay is untested. Stage some before "
            "relying on it."
        )


def recall_among(figures: Figures, flags: Flags) -> dict[str, Any]:
    summary = figures.events.among(flags).summary()
    count, caught = summary["count"], summary["caught"]
    return {"count": count, "caught": caught, "recall": caught / count if count else None}


def changed_settings(tuning: Tuning) -> list[str]:
    start, policy = tuning.start, tuning.policy or tuning.start
    pairs = [(start.sources[name], source) for name, source in policy.sources.items()]
    differs = {
        "tracking": any(was.tracking != now.tracking for was, now in pairs),
        "zone": any(was.reading.zone != now.reading.zone for was, now in pairs),
        "trigger": start.trigger != policy.trigger,
        "hold": start.hold_s != policy.hold_s,
    }
    return [name for name in differs if differs[name]]


def moved_bounds(start: Zone, zone: Zone) -> Iterator[tuple[str, str, str]]:
    """Each bound that differs, as it was and as it is."""

    def text(value: Any) -> str:
        if isinstance(value, tuple):
            return f"[{', '.join(map(text, value))}]"
        return "null" if value is None else f"{value:g}"

    for key in _BOUNDS:
        if getattr(start, key) != getattr(zone, key):
            yield key, text(getattr(start, key)), text(getattr(zone, key))
