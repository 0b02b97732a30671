"""The requests that the review page makes. Times are seconds into a recording."""

from __future__ import annotations

import secrets
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import lru_cache
from typing import TypeVar

import numpy as np

from decision_node.core.units import NS_PER_MS, NS_PER_S, to_ns
from decision_node.errors import InputError
from decision_node.labels.label_file import Sampling, label_word
from decision_node.recording import Label
from decision_node.review import views
from decision_node.review.above import Plans
from decision_node.review.answers import CaseAnswer, Overlap, Speaker
from decision_node.review.camera import Footage, PictureReader
from decision_node.review.cases import Case, Span
from decision_node.review.session import ReviewSession
from decision_node.review.travel import travel_words
from decision_node.review.views import Json, seconds
from decision_node.stats.timeline import times

CONTEXT_NS = 2 * NS_PER_S
"""Shown either side of a case."""
MAX_HAZARDS = 500
MAX_CLIP_NS, MAX_SCORES_NS = 5 * NS_PER_S, 600 * NS_PER_S
THUMBNAIL_PX = 240

_LABELS = {label_word(label): label for label in Label}
_OVERLAPS = {each.value: each for each in Overlap}
_BLIND = (Sampling.RANDOM, Sampling.STAGED, Sampling.SCORE)
"""These cases measure the detector or the judge, so neither is shown until they are answered."""

_Chosen = TypeVar("_Chosen")


class ReviewApi:
    """The page names cases and recordings by number, and never a file. Any thread may call this."""

    def __init__(
        self, session: ReviewSession, camera: PictureReader, events_needed: int | None
    ) -> None:
        self._session, self._camera, self._events_needed = session, camera, events_needed
        self._lock, self._camera_lock = threading.Lock(), threading.Lock()
        """Two, so that reading pictures does not hold up an answer."""
        self._plans = lru_cache(maxsize=3)(lambda footage: Plans(footage, session.policy))
        self.session_id = secrets.token_hex(8)
        """Cases are numbered anew in each session, so a tab from an earlier one must not write."""
        self._on_labels: dict[str, Callable[[Json], Json]] = {
            "/api/overview": self._overview,
            "/api/progress": self._poll,
            "/api/answer": self._answer,
            "/api/undo": lambda _: {"case": session.undo(), **self._progress()},
            "/api/redo": lambda _: {"case": session.redo(), **self._progress()},
            "/api/answers": self._answers,
            "/api/recordings": self._recordings,
            "/api/scores": self._scores,
            "/api/played": self._played,
            "/api/forget": self._forget,
            "/api/save": self._save,
        }
        self._on_pictures: dict[str, Callable[[Json], Json]] = {
            "/api/case": self._case,
            "/api/recording": self._recording,
            "/api/clip": self._clip,
            "/api/thumbnails": self._thumbnails,
            "/api/sight": self._sight,
        }

    def close(self) -> None:
        with self._lock, self._camera_lock:  # Let an answer that is being written finish.
            self._session.claims.release()
            self._camera.close()

    def call(self, path: str, request: Json) -> Json | None:
        """None for a path that is no route."""
        if path not in self._on_labels and path not in self._on_pictures:
            return None
        if path != "/api/overview" and request.get("sitting") != self.session_id:
            raise InputError("review was restarted since this page was opened; reload it")
        if path in self._on_pictures:
            return self._on_pictures[path](request)
        with self._lock:
            return self._on_labels[path](request)

    # The whole session

    def _overview(self, _: Json) -> Json:
        session = self._session
        return {
            "sitting": self.session_id,
            "names": [recording.name for recording in session.recordings],
            "sources": list(session.policy.sources),
            "taken": session.claim(None),
            **self._progress(),
        }

    def _poll(self, request: Json) -> Json:
        """Renews the claim on the open case, and tells what others have done since ``version``."""
        session = self._session
        taken = session.claim(None if request.get("case") is None else self._case_index(request))
        session.refresh()
        is_news = request.get("version") != session.version
        return {"taken": taken, **(self._progress() if is_news else {})}

    def _progress(self) -> Json:
        session, progress = self._session, self._session.progress()
        return {
            "version": session.version,
            "queues": list(session.queues),
            "overlap_is_due": session.overlap_is_due(),
            "answers": {i: label_word(answer.label) for i, answer in session.answers.items()},
            "events": progress.events,
            "staged": progress.staged,
            "left_out": progress.left_out,
            "needed": self._events_needed,
            "agreements": [
                f"{first or 'unnamed'} and {second or 'unnamed'}: {agreement}"
                for (first, second), agreement in progress.agreements.items()
            ],
        }

    def _recordings(self, _: Json) -> Json:
        indices = range(len(self._session.recordings))
        return {"recordings": [views.recording_row(self._session, index) for index in indices]}

    def _answers(self, _: Json) -> Json:
        indices = range(len(self._session.recordings))
        return {"answers": [row for i in indices for row in views.answer_rows(self._session, i)]}

    # A case

    def _case(self, request: Json) -> Json:
        session, index = self._session, self._case_index(request)
        case = session.cases[index]
        view = self._view_ns(case)
        about = {
            "recording": session.recordings[case.recording].name,
            "recording_index": case.recording,
            "sampling": case.sampling.value,
            "watched": case.watched,
            "span": seconds((case.start_ns, case.end_ns)),
            "view": seconds(view),
        }
        if case.watched or request.get("place_only"):
            return about
        with self._camera_lock:
            footage = self._footage(case.recording)
            cameras = views.cameras_json(footage, session.policy)
            pictured = footage.has_picture((case.start_ns + case.end_ns) // 2)
        with self._lock:
            drawn, unled = (
                session.drawn(index),
                case.sampling in _BLIND and index not in session.answers,
            )
            hidden = [Speaker.OTHER] * (case.sampling is not Sampling.DISAGREEMENT)
            hidden += [Speaker.MODEL] * (unled or session.judge_waits(case.recording, view))
            hidden += [Speaker.OPERATOR] * unled
            if not (unled and pictured):
                session.logs[case.recording].sent_hints(*view)
            return {
                **about,
                **views.scores_json(session, case.recording, view, case.start_ns),
                "zone": asdict(session.policy.sources[self._source(case)].reading.zone),
                "cameras": cameras,
                "pictured": pictured,
                "blind": unled and pictured,
                "lanes": list(views.lanes_json(session.lanes[case.recording], view, hidden)),
                "opinions": [
                    {"by": row.by, "label": label_word(row.label)} for row in session.opinions(case)
                ],
                "hazards": [seconds(span) for span in drawn.hazards],
                "hazard_sources": drawn.sources,
                "other_parts": session.other_parts(index),
            }

    def _sight(self, request: Json) -> Json:
        """One source's picture at one moment of a case. The page itself asks for clips."""
        session, case = self._session, self._session.cases[self._case_index(request)]
        recording, name = session.recordings[case.recording], self._source(case)
        time_ns = _time_ns(request.get("time"), self._view_ns(case), (case.start_ns, case.end_ns))
        with self._camera_lock:
            view = self._camera.look(recording, name, time_ns)
        with self._lock:
            session.logs[case.recording].sent_hints(*self._view_ns(case))
        picture = view.picture and views.picture_json(view.picture)
        shown = {"picture": picture, "boxes": views.boxes_json(view), "problem": view.problem}
        if session.policy.robot and session.policy.sources[name].follows_robot:
            return {**shown, "travel": travel_words(recording, session.policy.robot, time_ns)}
        return shown

    def _answer(self, request: Json) -> Json:
        index = self._case_index(request)
        case = self._session.cases[index]
        answer = self._given(request, self._view_ns(case), (case.start_ns, case.end_ns))
        self._session.answer(index, answer, _overlap(request))
        return self._progress()

    # A whole recording

    def _recording(self, request: Json) -> Json:
        session, index = self._session, self._recording_index(request)
        recording, whole = session.recordings[index], self._whole_ns(index)
        with self._camera_lock:
            footage = self._footage(index)
        blind = request.get("blind") is True and not footage.unfair
        hidden = [Speaker.OTHER, Speaker.MODEL, Speaker.OPERATOR] * blind
        with self._lock:
            if not blind:
                session.logs[index].sent_hints(*whole)
            return {
                **views.recording_row(session, index),
                "duration": (recording.duration_ns or 0) / NS_PER_S,
                "spans": [seconds(span) for span in recording.recorded_spans_ns()],
                "cameras": views.cameras_json(footage, session.policy),
                "unfair": footage.unfair,
                "blind": blind,
                "lanes": list(views.lanes_json(session.lanes[index], whole, hidden)),
                "fair_spans": views.all_seconds(views.fair_time(session, index)),
                "stops": [] if blind else views.stops_json(session, index, whole),
                "watched": views.watched_json(session, index),
            }

    def _scores(self, request: Json) -> Json:
        index = self._recording_index(request)
        view = self._window_ns(request, index, MAX_SCORES_NS)
        self._session.logs[index].sent_hints(*view)
        return views.scores_json(self._session, index, view, view[0])

    def _clip(self, request: Json) -> Json:
        """Every camera's pictures for a moment, or with a ``step`` some of them."""
        session, index = self._session, self._recording_index(request)
        span, blind = self._window_ns(request, index, MAX_CLIP_NS), request.get("blind") is True
        step_ns = _time_ns(request.get("step", 0), (0, MAX_CLIP_NS))
        with self._camera_lock:
            footage = self._footage(index)
            pictures, plans = footage.between(*span, step_ns), self._plans(footage)
            clip = views.clip_json(footage, plans, session.policy, pictures, span, step_ns, blind)
        with self._lock:
            if not blind:
                session.logs[index].sent_hints(*span)
            elif not step_ns:
                session.logs[index].sent_blind(*span, pictures, not footage.unfair)
        return clip

    def _thumbnails(self, request: Json) -> Json:
        index = self._recording_index(request)
        time_ns = _time_ns(request.get("time"), self._whole_ns(index))
        with self._camera_lock:
            footage = self._footage(index)
            found = [footage.nearest(camera, time_ns, THUMBNAIL_PX) for camera in footage.cameras]
        return {"urls": [views.picture_json(each)["url"] for each in found if each and each.jpeg]}

    def _played(self, request: Json) -> Json:
        index, speed, count = (
            self._recording_index(request),
            request.get("speed"),
            request.get("pictures"),
        )
        if not isinstance(speed, (int, float)) or type(count) is not int:
            raise InputError("say at what speed it was played, and how many pictures were drawn")
        recorded_ns = self._session.recordings[index].duration_ns or 0
        span = (
            min(max(ns, 0), recorded_ns) for ns in self._window_ns(request, index, MAX_SCORES_NS)
        )
        log, blind = self._session.logs[index], request.get("blind") is True
        log.played(next(span), next(span), blind, speed, count, time.monotonic())
        return {"watched": views.watched_json(self._session, index)}

    def _forget(self, request: Json) -> Json:
        self._session.logs[self._recording_index(request)].forget()
        return {}

    def _save(self, request: Json) -> Json:
        index = self._recording_index(request)
        whole = self._whole_ns(index)
        removed = [_span_ns(span, whole) for span in _listed(request, "removed")]
        self._session.answer_watched(index, self._given(request, whole), removed, _overlap(request))
        return self._progress()

    # Reading a request

    def _case_index(self, request: Json) -> int:
        return _index(request, "case", self._session.cases)

    def _recording_index(self, request: Json) -> int:
        return _index(request, "recording", self._session.recordings)

    def _given(self, request: Json, view: Span, edges_ns: Sequence[int] = ()) -> CaseAnswer:
        label = _one_of(_LABELS, request.get("label"), "a label")
        hazards = tuple(_span_ns(span, view, edges_ns) for span in _listed(request, "hazards"))
        names = {name: name for name in ("", *self._session.policy.sources)}
        sources = tuple(_one_of(names, s, "a source") for s in _listed(request, "hazard_sources"))
        if sources and len(sources) != len(hazards):
            raise InputError("hazard_sources names one source for each hazard")
        return CaseAnswer(label, hazards, sources)

    def _window_ns(self, request: Json, index: int, longest_ns: int) -> Span:
        first_ns, last_ns = self._whole_ns(index)
        around = first_ns - MAX_CLIP_NS, last_ns + MAX_CLIP_NS
        start_ns, end_ns = (_time_ns(request.get(key), around) for key in ("from", "to"))
        if not 0 <= end_ns - start_ns <= longest_ns:
            raise InputError(f"from and to lie 0 to {longest_ns // NS_PER_S} s apart")
        return start_ns, end_ns

    def _footage(self, index: int) -> Footage:
        return self._camera.footage(self._session.recordings[index])

    def _whole_ns(self, index: int) -> Span:
        """The first frames are stamped before the first message is logged."""
        return -NS_PER_S, (self._session.recordings[index].duration_ns or 0) + 1

    def _view_ns(self, case: Case) -> Span:
        duration_ns = self._session.recordings[case.recording].duration_ns or 0
        first_ns = max(case.start_ns - CONTEXT_NS, min(case.start_ns, 0))
        return first_ns, min(case.end_ns + CONTEXT_NS, max(case.end_ns, duration_ns))

    def _source(self, case: Case) -> str:
        """The source that came closest to its threshold."""
        frames = self._session.recordings[case.recording].frames

        def closeness(name: str) -> float:
            stamp_ns = times(frames[name])[1]
            scores = frames[name].score[(stamp_ns >= case.start_ns) & (stamp_ns < case.end_ns)]
            peak = float(np.nan_to_num(scores).max(initial=0))
            return peak / self._session.policy.sources[name].threshold

        return max(self._session.policy.sources, key=closeness)


def _index(request: Json, key: str, among: Sequence[object]) -> int:
    index = request.get(key)
    if type(index) is not int or not 0 <= index < len(among):
        raise InputError(f"there is no such {key}; reload the page")
    return index


def _one_of(choices: dict[str, _Chosen], word: object, what: str) -> _Chosen:
    if not isinstance(word, str) or word not in choices:
        raise InputError(f"{what} is one of {', '.join(filter(None, choices))}")
    return choices[word]


def _overlap(request: Json) -> Overlap:
    return _one_of(_OVERLAPS, request.get("overlap", Overlap.ASK.value), "overlap")


def _listed(request: Json, key: str) -> list[object]:
    items = request.get(key, [])
    if not isinstance(items, list) or len(items) > MAX_HAZARDS:
        raise InputError(f"{key} is a list of at most {MAX_HAZARDS}; save more often")
    return items


def _time_ns(time_s: object, view: Span, edges_ns: Sequence[int] = ()) -> int:
    first_s, last_s = seconds(view)
    if not isinstance(time_s, (int, float)) or not first_s <= time_s <= last_s:
        raise InputError(f"a time here lies from {first_s} to {last_s} s")
    # Seconds are rounded; a sliver beside an edge would become a row of its own.
    return next((ns for ns in edges_ns if abs(ns - to_ns(time_s)) < NS_PER_MS), to_ns(time_s))


def _span_ns(span: object, view: Span, edges_ns: Sequence[int] = ()) -> Span:
    if isinstance(span, list) and len(span) == 2:
        start_ns, end_ns = (_time_ns(time_s, view, edges_ns) for time_s in span)
        if start_ns < end_ns:
            return start_ns, end_ns
    raise InputError("a hazard is a start and a later end")
