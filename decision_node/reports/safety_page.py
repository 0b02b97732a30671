"""The page that ``replay --report`` writes for a safety review."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import Any

from markupsafe import Markup

from decision_node import __version__
from decision_node.core.policy import Policy
from decision_node.core.units import NS_PER_S
from decision_node.policy_file import policy_id
from decision_node.recording import Recording
from decision_node.reports import safety, safety_drawings
from decision_node.reports.causes import cause_text
from decision_node.reports.page import render
from decision_node.reports.settings import settings
from decision_node.reports.stops import count_text, seconds_text, slowing_findings, stop_findings
from decision_node.safety.findings import Findings
from decision_node.safety.incidents import MOST_PICTURED, Incident, Kind
from decision_node.safety.layout import Sensor
from decision_node.scene.scene import Scene

ReviewCommand = Callable[[Recording, float], str]
"""The command that opens a recording at so many seconds."""


def safety_page(
    found: Findings, definition: str | None, notes: Sequence[str], review: ReviewCommand
) -> str:
    run, policy, stops = found.run, found.policy, found.run.stop_figures
    incidents: dict[str, list[dict[str, Any]]] = {kind.name: [] for kind in Kind}
    for each in found.incidents:
        incidents[each.kind.name].append(_incident(each, policy, review))
    timed = len(found.stopping.reactions_s) > 0
    return render(
        "safety.html",
        found=found,
        words=safety,
        definition=definition,
        settings=list(settings(policy)),
        layouts=list(_layouts(found)),
        pixel_zones=list(_pixel_zones(found.sensors)),
        reactions=safety_drawings.reactions(found.stopping) if timed else None,
        incidents=incidents,
        most_pictured=MOST_PICTURED,
        false_stops=stops and (count_text(stops), seconds_text(stops)),
        stop_findings=[*stop_findings(stops), *slowing_findings(run.slowed)] if stops else [],
        notes=notes,
        policy_id=policy_id(policy),
        written=f"{datetime.now().astimezone():%Y-%m-%d %H:%M %Z}, by decision-node {__version__}",
    )


def _layouts(found: Findings) -> Iterator[Markup]:
    placed = [each for each in found.sensors if each.camera]
    together = [each for each in placed if each.on_robot]
    speeds_mps = [each.speed_mps for each in found.margins]
    slow_and_top = list(dict.fromkeys([speeds_mps[(len(speeds_mps) - 1) // 2], speeds_mps[-1]]))
    for sensors in filter(None, [together, *([each] for each in placed if not each.on_robot)]):
        yield safety_drawings.from_above(sensors, found.policy, slow_and_top)


def _pixel_zones(sensors: Sequence[Sensor]) -> Iterator[safety_drawings.Sketch]:
    for each in sensors:
        if each.picture or Scene(each.zone).needs_boxes:
            caption = f"The view of {each.name}" + ", with its zone" * Scene(each.zone).needs_boxes
            caption += "" if each.picture else ". No picture was recorded, so its size is unknown"
            yield safety_drawings.picture(caption, each.picture, [(each.zone, ())])


def _incident(incident: Incident, policy: Policy, review: ReviewCommand) -> dict[str, Any]:
    start_s, end_s, moment_s = (
        each / NS_PER_S for each in (incident.start_ns, incident.end_ns, incident.moment_ns)
    )
    sketches = [
        safety_drawings.picture(
            shot.title,
            shot.picture,
            [(policy.sources[n].reading.zone, view.detections) for n, view in shot.sources.items()],
        )
        for shot in incident.shots
    ]
    sketches += map(safety_drawings.plan, incident.plans)
    sketches += safety_drawings.traces(incident, policy)
    return {
        "place": f"{incident.name}, {start_s:,.1f} to {end_s:,.1f} s",
        "words": " ".join(_what_happened(incident, moment_s)),
        "sketches": sketches,
        "command": review(incident.recording, round(max(moment_s, 0.0), 2)),
    }


def _what_happened(incident: Incident, moment_s: float) -> Iterator[str]:
    if incident.kind is not Kind.FALSE_STOP:
        after_s = incident.stopped_after_s
        yield "Never stopped." if after_s is None else f"Stopped after {after_s:.2f} s."
    if incident.kind is Kind.RELEASED:
        yield f"Released at {moment_s:,.1f} s."
    elif incident.released:
        yield "Then released while the hazard lasted."
    if incident.cause:
        yield f"Likely cause: {cause_text(incident.cause)}."
    if incident.motion:
        yield f"The robot was {incident.motion}."
    if not incident.counted:
        yield "It is no fair sample, or its start is unknown, so it is in no count."
    if incident.scores is not None:
        pictured = any(shot.picture for shot in incident.shots)
        yield f"Shown at {moment_s:,.1f} s{'' if pictured else '; no picture was recorded'}."
