"""What a reviewer must see: every missed or released event, and the worst false stops."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from decision_node.core.policy import Policy
from decision_node.core.units import NS_PER_S, to_ns
from decision_node.data.rescoring import with_detections
from decision_node.explain.events import EventExplainer, MissCause
from decision_node.explain.false_stops import FalseStopCause, StopExplainer
from decision_node.recording import Floats, Label, Recording, Stop
from decision_node.replay.dataset import DatasetReplay, ReplayFigures, names_of
from decision_node.review.above import Plan, Plans
from decision_node.review.camera import CameraView, Footage, Picture, PictureReader
from decision_node.review.travel import motion_words, present_twist
from decision_node.stats.timeline import times

WORST_FALSE_STOPS = 10
MOST_PICTURED = 200
"""Further events are listed without pictures, so that the page stays under about 20 MB."""
AROUND_NS, LONGEST_TRACE_NS = 2 * NS_PER_S, 10 * NS_PER_S
_PICTURE_PX = 400


class Kind(Enum):
    MISSED = "missed"
    RELEASED = "released"
    FALSE_STOP = "false stop"


@dataclass(frozen=True)
class Shot:
    """What one camera showed. Without a picture there may still be boxes."""

    title: str
    picture: Picture | None
    sources: Mapping[str, CameraView]


@dataclass(frozen=True)
class Incident:
    """Times are from its recording's start."""

    kind: Kind
    recording: Recording
    name: str
    """The recording's, with its path if another has the same."""
    start_ns: int
    end_ns: int
    moment_ns: int
    """The one that is pictured: within the deadline, at the release, or at the stop."""
    stopped_after_s: float | None = None
    counted: bool = True
    released: bool = False
    cause: MissCause | FalseStopCause | None = None
    motion: str = ""
    shots: Sequence[Shot] = ()
    plans: Sequence[Plan] = ()
    scores: Mapping[str, tuple[Floats, Floats]] | None = None
    """Each source's, around the moment, with their times in seconds."""


def incidents_of(run: DatasetReplay, deadline_s: float, reader: PictureReader) -> list[Incident]:
    """Missed events, then released ones, each in the data's order; then the longest false stops."""
    dataset, figures = run.dataset, run.figures
    found = [*(_events(run, figures, deadline_s) if figures else ()), *_false_stops(run)]
    found.sort(key=lambda each: list(Kind).index(each[0].kind))
    by_name = defaultdict(list)
    for index, (incident, _) in enumerate(found):
        by_name[incident.name].append(index)
    incidents = [incident for incident, _ in found]
    recordings = [incidents[own[0]].recording for own in by_name.values()]
    with closing(with_detections(dataset, recordings)) as detailed:
        for own, recording in zip(by_name.values(), detailed, strict=True):
            events = EventExplainer(recording, dataset.policy, deadline_s)
            stops, footage = StopExplainer(recording, dataset.policy), reader.footage(recording)
            plans = Plans(footage, dataset.policy)
            for index in own:
                incident, about = found[index]
                if isinstance(about, Stop):
                    incident = replace(incident, cause=stops.explain(*about.sightings[0]).cause)
                elif figures and incident.kind is Kind.MISSED:
                    span = incident.start_ns, incident.end_ns
                    cause = events.why_missed(*span, figures.outcomes, about).cause
                    incident = replace(incident, cause=cause)
                if index < MOST_PICTURED or isinstance(about, Stop):
                    incident = _pictured(incident, footage, plans, dataset.policy)
                incidents[index] = incident
    return incidents


def _events(
    run: DatasetReplay, figures: ReplayFigures, deadline_s: float
) -> Iterator[tuple[Incident, int | Stop]]:
    outcomes, events, names = figures.outcomes, figures.events, names_of(run.dataset)
    for event in np.flatnonzero(~outcomes.caught | outcomes.released_early).tolist():
        index, start_ns, end_ns = figures.place_of(event)
        after_s = float(outcomes.time_to_stop_s[event])
        if after_s <= deadline_s and outcomes.released_early[event]:
            own = slice(*events.owner.searchsorted((event, event + 1)))
            stopped = figures.positive[events.frame[own]]
            released = int((np.maximum.accumulate(stopped) & ~stopped).argmax())
            kind, into_ns = Kind.RELEASED, int(events.delay_ns[own][released])
        else:
            kind, into_ns = Kind.MISSED, min(to_ns(deadline_s), end_ns - start_ns) // 2
        place = run.dataset.recordings[index], names[index], start_ns, end_ns, start_ns + into_ns
        stopped_after_s = None if np.isnan(after_s) else after_s
        flags = bool(outcomes.counted[event]), bool(outcomes.released_early[event])
        yield Incident(kind, *place, stopped_after_s, *flags), event


def _false_stops(run: DatasetReplay) -> Iterator[tuple[Incident, int | Stop]]:
    recordings = dict(zip(names_of(run.dataset), run.dataset.recordings, strict=True))
    false = [each for each in run.stops if each.label is Label.CLEAR and each.stop.sightings]
    false.sort(key=lambda each: sum(start_ns - end_ns for start_ns, end_ns in each.stop.sightings))
    for each in false[:WORST_FALSE_STOPS]:
        recording, stop = recordings[each.recording], each.stop
        moment_ns = _stamp_before(recording, stop.source, stop.sightings[0][0])
        place = recording, each.recording, stop.start_ns, stop.end_ns, moment_ns
        yield Incident(Kind.FALSE_STOP, *place), stop


def _stamp_before(recording: Recording, source: str | None, time_ns: int) -> int:
    """That of the frame that had just arrived, because a ghost may be in no other picture."""
    frames = recording.frames.get(source or "") or next(iter(recording.frames.values()))
    arrival_ns, stamp_ns = times(frames)
    last = int(arrival_ns.searchsorted(time_ns, side="right")) - 1
    return (
        int(stamp_ns[last]) if last >= 0 and 0 <= time_ns - stamp_ns[last] < NS_PER_S else time_ns
    )


def _pictured(incident: Incident, footage: Footage, plans: Plans, policy: Policy) -> Incident:
    recording, moment_ns = footage.recording, incident.moment_ns
    from_ns = max(incident.start_ns, moment_ns - LONGEST_TRACE_NS // 2) - AROUND_NS
    until_ns = min(incident.end_ns + AROUND_NS, from_ns + LONGEST_TRACE_NS)
    scores = {}
    for name in policy.sources:
        frames = recording.frames[name]
        stamp_ns = times(frames)[1]
        near = (stamp_ns >= from_ns) & (stamp_ns <= until_ns)
        scores[name] = stamp_ns[near] / NS_PER_S, frames.score[near]
    twist = present_twist(recording, moment_ns)
    return replace(
        incident,
        motion=motion_words(twist) if twist else "",
        shots=list(_shots(footage, policy, moment_ns)),
        plans=plans.at(moment_ns),
        scores=scores,
    )


def _shots(footage: Footage, policy: Policy, time_ns: int) -> Iterator[Shot]:
    """Every camera, because whoever was missed may be in the picture of any."""
    unseen = dict(policy.sources)
    for camera in footage.cameras:
        picture = footage.nearest(camera, time_ns, _PICTURE_PX)
        if picture and picture.jpeg:
            views = {
                name: footage.view(picture, unseen.pop(name).reading, picture.time_ns)
                for name in camera.sources
            }
            yield Shot(", ".join(views) or camera.topic, picture, views)
    for name, source in unseen.items():
        found = footage.recording.detections_of(source.reading)
        if found and found.box and "x_px" in found.zone_keys and not source.follows_robot:
            view = footage.view(None, source.reading, time_ns)
            yield Shot(f"{name}, with no picture recorded", None, {name: view})
