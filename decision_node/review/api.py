"""The JSON that the review page reads and writes. Times are seconds into a recording."""

from __future__ import annotations

import base64
import secrets
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from typing import Any

import numpy as np

from decision_node.core.units import NS_PER_MS, NS_PER_S, to_ns
from decision_node.errors import InputError
from decision_node.labels.label_file import label_word
from decision_node.recording import Label, Recording
from decision_node.review.camera import PictureReader
from decision_node.review.cases import Case, Span
from decision_node.review.session import CaseAnswer, ReviewSession
from decision_node.review.travel import travel_words
from decision_node.stats.timeline import times

CONTEXT_NS = 2 * NS_PER_S
"""Shown either side of a case."""
MAX_HAZARDS = 100

Json = dict[str, Any]
_LABELS = {label_word(label): label for label in Label}


class ReviewApi:
    """The page names cases by number, and never a file. Any thread may call this."""

    def __init__(
        self, session: ReviewSession, camera: PictureReader, events_needed: int | None
    ) -> None:
        self._session, self._camera, self._events_needed = session, camera, events_needed
        self._lock = threading.Lock()
        self.session_id = secrets.token_hex(8)
        """Cases are numbered anew in each session, so a tab from an earlier one must not write."""
        self._camera_thread = ThreadPoolExecutor(max_workers=1)

    def close(self) -> None:
        with self._lock:  # Let an answer that is being written finish.
            self._camera_thread.submit(self._camera.close)
            self._camera_thread.shutdown()

    def call(self, path: str, request: Json) -> Json | None:
        """None for a path that is no route."""
        if path == "/api/overview":
            return self._overview()
        if path not in ("/api/case", "/api/sight", "/api/answer", "/api/undo"):
            return None
        if request.get("sitting") != self.session_id:
            raise InputError("review was restarted since this page was opened; reload it")
        if path == "/api/undo":
            with self._lock:
                return {"case": self._session.undo(), **self._progress()}
        index = request.get("case")
        if type(index) is not int or not 0 <= index < len(self._session.cases):
            raise InputError("there is no such case; reload the page")
        if path == "/api/answer":
            return self._answer(index, request.get("label"), request.get("hazards", []))
        if path == "/api/sight":
            return self._camera_view(self._session.cases[index], request.get("time"))
        return self._case(index)

    def _overview(self) -> Json:
        session = self._session
        queues = [
            "second_look" if case in session.second_looks else case.sampling.value
            for case in session.cases
        ]
        with self._lock:
            return {"sitting": self.session_id, "queues": queues, **self._progress()}

    def _case(self, index: int) -> Json:
        session, case = self._session, self._session.cases[index]
        recording, (first_ns, last_ns) = session.recordings[case.recording], self._view_ns(case)
        marks = recording.rollout.marks if recording.rollout else ()
        with self._lock:
            answer, opinions = session.answers.get(index), session.opinions(case)
        return {
            "recording": recording.name,
            "sampling": case.sampling.value,
            "span": _seconds((case.start_ns, case.end_ns)),
            "view": _seconds((first_ns, last_ns)),
            "traces": [self._trace(recording, name, case) for name in session.policy.sources],
            "zone": asdict(session.policy.sources[self._source(case)].reading.zone),
            "stops": [
                {"span": _seconds((stop.start_ns, stop.end_ns)), "reason": stop.reason.word}
                for stop in session.stops[case.recording]
                if stop.start_ns < last_ns and first_ns < stop.end_ns
            ],
            "marks": [
                {"time": time_ns / NS_PER_S, "action": action.value}
                for time_ns, action in marks
                if first_ns <= time_ns <= last_ns
            ],
            "opinions": [{"by": row.by, "label": label_word(row.label)} for row in opinions],
            "hazards": [_seconds(span) for span in answer.hazards] if answer else [],
        }

    def _camera_view(self, case: Case, time_s: object) -> Json:
        recording = self._session.recordings[case.recording]
        moment = recording, self._source(case), self._time_ns(case, time_s)
        view = self._camera_thread.submit(self._camera.look, *moment).result()
        picture = view.picture and {
            "topic": view.picture.topic,
            "size": view.picture.size_px,
            "url": "data:image/jpeg;base64," + base64.b64encode(view.picture.jpeg).decode(),
        }
        boxes = [
            {"box": d.box, "score": d.score, "name": d.object_class.name, "counts": counts}
            for d, counts in view.detections
            if d.box and np.isfinite([d.score, *d.box]).all()
        ]
        shown = {"picture": picture, "boxes": boxes, "problem": view.problem}
        policy = self._session.policy
        if policy.robot and policy.sources[moment[1]].follows_robot:
            return {**shown, "travel": travel_words(recording, policy.robot, moment[2])}
        return shown

    def _answer(self, index: int, label: object, hazards: object) -> Json:
        case = self._session.cases[index]
        if not isinstance(label, str) or label not in _LABELS:
            raise InputError(f"a label is one of {', '.join(_LABELS)}")
        if not isinstance(hazards, list) or len(hazards) > MAX_HAZARDS:
            raise InputError(f"hazards is a list of at most {MAX_HAZARDS} spans")
        answer = CaseAnswer(_LABELS[label], tuple(self._span_ns(case, span) for span in hazards))
        with self._lock:
            self._session.answer(index, answer)
            return self._progress()

    def _progress(self) -> Json:
        progress = self._session.progress()
        return {
            "answers": {i: label_word(a.label) for i, a in self._session.answers.items()},
            "events": progress.events,
            "staged": progress.staged,
            "left_out": progress.left_out,
            "needed": self._events_needed,
            "agreements": [
                f"{first or 'unnamed'} and {second or 'unnamed'}: {agreement}"
                for (first, second), agreement in progress.agreements.items()
            ],
        }

    def _view_ns(self, case: Case) -> Span:
        duration_ns = self._session.recordings[case.recording].duration_ns or 0
        first_ns = max(case.start_ns - CONTEXT_NS, min(case.start_ns, 0))
        return first_ns, min(case.end_ns + CONTEXT_NS, max(case.end_ns, duration_ns))

    def _time_ns(self, case: Case, time_s: object) -> int:
        first_s, last_s = _seconds(self._view_ns(case))
        if not isinstance(time_s, (int, float)) or not first_s <= time_s <= last_s:
            raise InputError(f"a time of this case lies from {first_s} to {last_s} s")
        # Seconds are rounded; a sliver beside an edge would become a row of its own.
        edges = (e for e in (case.start_ns, case.end_ns) if abs(e - to_ns(time_s)) < NS_PER_MS)
        return next(edges, to_ns(time_s))

    def _span_ns(self, case: Case, span: object) -> Span:
        if isinstance(span, list) and len(span) == 2:
            start_ns, end_ns = (self._time_ns(case, time_s) for time_s in span)
            if start_ns < end_ns:
                return start_ns, end_ns
        raise InputError("a hazard is a start and a later end")

    def _source(self, case: Case) -> str:
        """The source whose camera to show: the one that came closest to its threshold."""
        frames = self._session.recordings[case.recording].frames

        def closeness(name: str) -> float:
            stamp_ns = times(frames[name])[1]
            scores = frames[name].score[(stamp_ns >= case.start_ns) & (stamp_ns < case.end_ns)]
            peak = float(np.nan_to_num(scores).max(initial=0))
            return peak / self._session.policy.sources[name].threshold

        return max(self._session.policy.sources, key=closeness)

    def _trace(self, recording: Recording, name: str, case: Case) -> Json:
        frames, (first_ns, last_ns) = recording.frames[name], self._view_ns(case)
        stamp_ns = times(frames)[1]
        shown = np.flatnonzero((stamp_ns >= first_ns) & (stamp_ns <= last_ns))
        shown = shown[np.argsort(stamp_ns[shown], kind="stable")]
        policy = self._session.policy
        if recording.rollout and self._session.stops[case.recording] is recording.rollout.stops:
            for since_ns, then in recording.rollout.policies:
                policy = then if since_ns <= case.start_ns and name in then.sources else policy
        return {
            "source": name,
            "threshold": policy.sources[name].threshold,
            "times": (stamp_ns[shown] / NS_PER_S).tolist(),
            "scores": [None if np.isnan(s) else round(s, 4) for s in frames.score[shown].tolist()],
        }


def _seconds(span: Span) -> tuple[float, float]:
    return span[0] / NS_PER_S, span[1] / NS_PER_S
