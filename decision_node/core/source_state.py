"""What the state machine remembers about one source."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from decision_node.core.decision import Cause


class Question(NamedTuple):
    """A frame in the band whose verdict is pending."""

    arrived_ns: int
    due_ns: int
    stops: bool


@dataclass(slots=True)
class SourceState:
    """Times other than stamps are the machine's own, which never run backwards."""

    window: dict[int, bool | None] = field(default_factory=dict)
    """The last good frames by stamp: positive, negative, or None without a clear verdict."""
    holds: dict[Cause, int] = field(default_factory=dict)
    """When each held cause last occurred, or later where it must outlast the policy's hold."""
    questions: dict[int, Question] = field(default_factory=dict)
    unsure_ns: int | None = None
    shown_clear: bool = False
    cleared_behind: int = 0
    """Frames since ``doubted_ns`` that a verdict cleared after they had left the window."""
    doubted_ns: int = -1
    good_ns: int | None = None
    accepted_stamp_ns: int | None = None
    detected_stamp_ns: int | None = None
    """Likewise, among the frames that are not a liveness topic's count."""
    seen_stamp_ns: int | None = None

    def count(self, outcome: bool) -> int:
        return list(self.window.values()).count(outcome)

    def is_newer(self, stamp_ns: int, counted: bool) -> bool:
        """A count must be newer than every frame; detections, only than other detections."""
        last_ns = self.accepted_stamp_ns if counted else self.detected_stamp_ns
        return last_ns is None or stamp_ns > last_ns

    def accept(self, stamp_ns: int, counted: bool, now_ns: int) -> None:
        self.good_ns = now_ns
        if counted or self.is_newer(stamp_ns, counted=True):
            self.accepted_stamp_ns = stamp_ns
        if not counted:
            self.detected_stamp_ns = stamp_ns

    def hold(self, cause: Cause, since_ns: int) -> None:
        self.holds[cause] = max(since_ns, self.holds.get(cause, since_ns))

    def keep_ends(self, shortened_ns: int, now_ns: int) -> None:
        """The policy's hold has become this much shorter, and no running hold may end sooner."""

        def moved(since_ns: int) -> int:
            return max(since_ns + shortened_ns, min(since_ns, now_ns))

        self.holds = {cause: moved(since_ns) for cause, since_ns in self.holds.items()}
        if self.unsure_ns is not None:
            self.unsure_ns = moved(self.unsure_ns)

    def fail(self, cause: Cause, now_ns: int) -> None:
        self.hold(cause, now_ns)
        self.forget_scene(now_ns)

    def forget_scene(self, now_ns: int) -> None:
        self.window.clear()
        self.shown_clear = False
        self.doubt(now_ns)

    def doubt(self, now_ns: int) -> None:
        """What was asked before a fault or a positive frame cannot show the scene clear."""
        self.cleared_behind, self.doubted_ns = 0, now_ns

    def looks_clear(self, frames: int) -> bool:
        return self.count(False) + self.cleared_behind >= frames

    def abandon_questions(self, now_ns: int) -> None:
        if self.questions:
            self.questions.clear()
            self.hold(Cause.ESCALATION, now_ns)

    def release(self, until_ns: int) -> None:
        """End whatever last occurred at or before ``until_ns``."""
        self.holds = {cause: ns for cause, ns in self.holds.items() if ns > until_ns}
        if self.unsure_ns is not None and self.unsure_ns <= until_ns:
            self.unsure_ns = None

    def causes(self) -> list[Cause]:
        active = list(self.holds)
        if self.questions and any(question.stops for question in self.questions.values()):
            active.append(Cause.ESCALATION)
        # Start-up outranks `stale`, so it waits its turn: a dead detector is reported as dead.
        if not self.shown_clear and Cause.STALE not in self.holds:
            active.append(Cause.STARTUP)
        return active

    def snapshot(self) -> dict[str, Any]:
        """These keys are stored in rollouts, whatever the fields come to be called."""
        return {
            "window": list(self.window.items()),
            "holds": {cause.word: ns for cause, ns in self.holds.items()},
            "questions": [
                (s, (q.arrived_ns, q.due_ns, q.stops)) for s, q in self.questions.items()
            ],
            "unsure_ns": self.unsure_ns,
            "shown_clear": self.shown_clear,
            "cleared_behind": self.cleared_behind,
            "doubted_ns": self.doubted_ns,
            "good_ns": self.good_ns,
            "accepted_stamp_ns": self.accepted_stamp_ns,
            "detected_stamp_ns": self.detected_stamp_ns,
            "seen_stamp_ns": self.seen_stamp_ns,
        }

    @classmethod
    def restore(cls, snapshot: dict[str, Any]) -> SourceState:
        """Older rollouts lack some of the keys."""
        return cls(
            window=dict(snapshot["window"]),
            holds={Cause.from_word(word): ns for word, ns in snapshot["holds"].items()},
            questions={
                stamp_ns: Question(arrived_ns=arrived_ns, due_ns=due_ns, stops=stops)
                for stamp_ns, (arrived_ns, due_ns, stops) in snapshot["questions"]
            },
            unsure_ns=snapshot.get("unsure_ns"),
            shown_clear=snapshot.get("shown_clear", False),
            cleared_behind=snapshot.get("cleared_behind", 0),
            doubted_ns=snapshot.get("doubted_ns", -1),
            good_ns=snapshot.get("good_ns"),
            accepted_stamp_ns=snapshot["accepted_stamp_ns"],
            detected_stamp_ns=snapshot.get("detected_stamp_ns", snapshot["accepted_stamp_ns"]),
            seen_stamp_ns=snapshot.get("seen_stamp_ns"),
        )
