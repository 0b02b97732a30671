"""Recordings and labels as the JSON that the page draws. Times are seconds into a recording."""

from __future__ import annotations

import base64
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from decision_node.core.policy import Policy
from decision_node.core.units import NS_PER_MS, NS_PER_S
from decision_node.labels.label_file import Interval, label_word
from decision_node.recording import Label, Recording
from decision_node.review.above import Plan, Plans
from decision_node.review.answers import Lane, Speaker, Stretch, joined, pairs_of, standing, within
from decision_node.review.camera import CameraView, Footage, Picture
from decision_node.review.cases import Span
from decision_node.review.session import ReviewSession
from decision_node.scene.outline import Segment
from decision_node.stats.spans import Spans, common, minus, union
from decision_node.stats.timeline import times

Json = dict[str, Any]

_PLAN_STEP_NS = 90 * NS_PER_MS


def seconds(span: Span) -> tuple[float, float]:
    return span[0] / NS_PER_S, span[1] / NS_PER_S


def all_seconds(spans: Spans) -> list[tuple[float, float]]:
    return [seconds(span) for span in pairs_of(spans)]


# Labels


def stretch_json(stretch: Stretch) -> Json:
    return {
        "span": seconds(stretch[:2]),
        "label": label_word(stretch.label),
        "source": stretch.source,
    }


def lanes_json(lanes: Iterable[Lane], view: Span, hidden: Sequence[Speaker]) -> Iterator[Json]:
    """A hidden labeller still shows where they have looked, so that work can be shared."""
    for speaker, name, stretches in lanes:
        shown = [stretch_json(each) for each in within(stretches, *view)]
        if speaker is Speaker.OTHER and speaker in hidden:
            looked = joined(Stretch(*each[:2], Label.CLEAR) for each in within(stretches, *view))
            shown = [{**stretch_json(each), "label": "hidden"} for each in looked]
        elif speaker in hidden:
            continue
        if shown:
            yield {"speaker": speaker.value, "name": name, "stretches": shown}


def fair_time(session: ReviewSession, index: int) -> Spans:
    """The labelled time in which an event counts towards a certificate."""
    labels = session.store.labels[index].labelled.labels
    return union(Spans(labels.start_ns, labels.end_ns).take(labels.unbiased))


def recording_row(session: ReviewSession, index: int) -> Json:
    """How many seconds were recorded, how many have a label, and how many in a fair sample."""
    recording, labels = session.recordings[index], session.store.labels[index].labelled.labels
    recorded, labelled = (
        Spans.of(recording.recorded_spans_ns()),
        Spans(labels.start_ns, labels.end_ns),
    )
    parts = {
        "recorded": recorded,
        "labelled": common(recorded, labelled),
        "fair": common(recorded, fair_time(session, index)),
    }
    rest = minus(recorded, labelled)
    if log := session.logs.get(index):
        parts["unsaved"] = log.watched
    return {
        "name": recording.name,
        **{name: int(spans.length_ns.sum()) / NS_PER_S for name, spans in parts.items()},
        "events": int(session.events[index, 0]),
        "first_unlabelled": int(rest.start_ns[0]) / NS_PER_S if len(rest) else 0.0,
    }


def answer_rows(session: ReviewSession, index: int) -> Iterator[Json]:
    """People's answers in one recording. A row that was made elsewhere is an answer by itself."""
    rows, answers = [row for row in session.rows(index) if not row.by_model], defaultdict(list)
    for number, row in enumerate(rows):
        answers[(row.labeller, row.case, row.at) if row.case else number].append(row)
    stands = {
        by: standing(r for r in rows if r.labeller == by) for by in {r.labeller for r in rows}
    }
    for own in answers.values():
        first, span = own[0], (min(r.start_ns for r in own), max(r.end_ns for r in own))
        mine = first.labeller == session.by.casefold()
        said = standing(own)
        yield {
            "recording": index,
            "case": session.index_of(index, first.case) if mine else None,
            "span": seconds(span),
            "label": label_word(max(row.label for row in own)),
            "hazards": [stretch_json(each) for each in said if each.label is Label.HAZARD],
            "sampling": sorted({row.sampling.value for row in own}),
            "by": first.by,
            "mine": mine,
            "at": first.at,
            "overruled": _overruled(own, within(stands[first.labeller], *span)),
        }


def _overruled(rows: Sequence[Interval], stands: Sequence[Stretch]) -> bool:
    return any(each.label != r.label for r in rows for each in within(stands, r.start_ns, r.end_ns))


def watched_json(session: ReviewSession, index: int) -> Json:
    """The time that was played and is not yet saved, by the sampling that it would get."""
    log = session.logs[index]
    full, score = common(log.watched, log.verified), minus(log.watched, log.verified)
    return {"full": all_seconds(full), "score": all_seconds(score)}


# What the detector did


def scores_json(session: ReviewSession, index: int, view: Span, at_ns: int) -> Json:
    """The thresholds are those in force at ``at_ns``."""
    recording = session.recordings[index]
    marks = recording.rollout.marks if recording.rollout else ()
    return {
        "traces": [
            _trace(recording, name, view, _threshold(session, recording, name, at_ns))
            for name in session.policy.sources
        ],
        "stops": stops_json(session, index, view),
        "marks": [
            {"time": time_ns / NS_PER_S, "action": action.value}
            for time_ns, action in marks
            if view[0] <= time_ns <= view[1]
        ],
    }


def stops_json(session: ReviewSession, index: int, view: Span) -> list[Json]:
    return [
        {"span": seconds((stop.start_ns, stop.end_ns)), "reason": stop.reason.word}
        for stop in session.stops.every[index]
        if stop.start_ns < view[1] and view[0] < stop.end_ns
    ]


def _threshold(session: ReviewSession, recording: Recording, name: str, at_ns: int) -> float:
    policy = session.policy
    if recording.rollout and session.own_policies:
        for since_ns, then in recording.rollout.policies:
            policy = then if since_ns <= max(at_ns, 0) and name in then.sources else policy
    return policy.sources[name].threshold


def _trace(recording: Recording, name: str, view: Span, threshold: float) -> Json:
    frames = recording.frames[name]
    stamp_ns = times(frames)[1]
    shown = np.flatnonzero((stamp_ns >= view[0]) & (stamp_ns <= view[1]))
    shown = shown[np.argsort(stamp_ns[shown], kind="stable")]
    return {
        "source": name,
        "threshold": threshold,
        "times": (stamp_ns[shown] / NS_PER_S).tolist(),
        "scores": [None if np.isnan(s) else round(s, 4) for s in frames.score[shown].tolist()],
    }


# What the robot saw


def cameras_json(footage: Footage, policy: Policy) -> list[Json]:
    return [
        {
            "topic": camera.topic,
            "sources": camera.sources,
            "zones": [asdict(policy.sources[name].reading.zone) for name in camera.sources],
        }
        for camera in footage.cameras
    ]


def picture_json(picture: Picture) -> Json:
    return {
        "topic": picture.topic,
        "size": picture.size_px,
        "url": "data:image/jpeg;base64," + base64.b64encode(picture.jpeg).decode(),
    }


def boxes_json(view: CameraView) -> list[Json]:
    return [
        {"box": d.box, "score": d.score, "name": d.object_class.name, "counts": counts}
        for d, counts in view.detections
        if d.box and np.isfinite([d.score, *d.box]).all()
    ]


def clip_json(
    footage: Footage,
    plans: Plans,
    policy: Policy,
    pictures: Sequence[Sequence[Picture]],
    span: Span,
    step_ns: int,
    blind: bool,
) -> Json:
    """``times`` are those of the frames: the pictures', or with none the detector's."""

    def framed(picture: Picture, sources: Sequence[str]) -> Json:
        readings = () if blind else (policy.sources[name].reading for name in sources)
        views = [footage.view(picture, reading, picture.time_ns) for reading in readings]
        return {
            "time": picture.time_ns / NS_PER_S,
            "boxes": [box for view in views for box in boxes_json(view)],
            "problem": picture.problem or next(filter(None, (v.problem for v in views)), None),
            **(picture_json(picture) if picture.jpeg else {}),
        }

    times_ns = {picture.time_ns for own in pictures for picture in own}
    for frames in footage.recording.frames.values() if not (times_ns or blind) else ():
        stamp_ns = times(frames)[1]
        near = (stamp_ns > span[0] - _PLAN_STEP_NS) & (stamp_ns <= span[1])
        times_ns.update(stamp_ns[near].tolist())
    planned_ns = [span[0]] if len(plans) else []
    for time_ns in sorted(times_ns) or range(*span, _PLAN_STEP_NS) if len(plans) else ():
        planned_ns += [time_ns] * (time_ns - planned_ns[-1] >= max(step_ns, _PLAN_STEP_NS))
    return {
        "times": [time_ns / NS_PER_S for time_ns in sorted(times_ns)],
        "pictures": [
            [framed(picture, camera.sources) for picture in own]
            for camera, own in zip(footage.cameras, pictures, strict=True)
        ],
        "plans": [
            {"time": ns / NS_PER_S, "plans": [_plan_json(plan, blind) for plan in plans.at(ns)]}
            for ns in planned_ns
        ],
    }


def _plan_json(plan: Plan, blind: bool) -> Json:
    def point(place: complex) -> tuple[float, float]:
        return round(float(place.real), 3), round(float(place.imag), 3)

    def lines(segments: Sequence[Segment]) -> list[tuple[float, ...]]:
        return [(*point(start), *point(end)) for start, end in segments]

    return {
        "title": plan.title,
        "words": plan.words,
        "remembers": plan.remembers and not blind,
        "corners": [point(corner) for corner in plan.corners],
        **{name: lines(getattr(plan, name)) for name in ("robot", "zone", "present")},
        "objects": [
            {
                "place": None if place is None else point(place),
                "score": detection.score,
                "name": detection.object_class.name,
                "counts": bool(counts),
            }
            for place, detection, counts in (() if blind else plan.objects)
            if np.isfinite(detection.score)
        ],
    }
