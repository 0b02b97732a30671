"""Pairing each question with the image, or the second detector's score, of the same stamp."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

Question = TypeVar("Question")
Partner = TypeVar("Partner")

MAX_KEPT = 64
MAX_KEPT_BYTES = 256 << 20


class Pairing(Generic[Question, Partner]):
    """Either may come first. A question ends in one call of ``paired`` or of ``missing``."""

    def __init__(
        self,
        patience_ns: int,
        paired: Callable[[int, Question, Partner], None],
        missing: Callable[[int], None],
    ) -> None:
        self._patience_ns, self._paired, self._missing = patience_ns, paired, missing
        self._questions: dict[int, Question] = {}
        self._kept: dict[int, tuple[Partner, int]] = {}
        """In order of stamp, each with its size."""
        self._kept_bytes = 0

    def ask(self, stamp_ns: int, question: Question) -> None:
        self._give_up_before(stamp_ns - self._patience_ns)
        if stamp_ns in self._kept:
            self._paired(stamp_ns, question, self._take(stamp_ns))
        elif self._kept and next(reversed(self._kept)) > stamp_ns:
            self._missing(stamp_ns)
        else:
            self._questions[stamp_ns] = question
            if len(self._questions) > MAX_KEPT:
                self._give_up(next(iter(self._questions)))

    def offer(self, stamp_ns: int, partner: Partner, size_bytes: int = 0) -> None:
        # After time jumps back, stamps repeat, and an old image must not answer for a new frame.
        while self._kept and (newest_ns := next(reversed(self._kept))) > stamp_ns:
            self._take(newest_ns)
        if stamp_ns in self._kept:
            return  # The first of a stamp counts, as it does offline.
        self._give_up_before(stamp_ns)
        if stamp_ns in self._questions:
            self._paired(stamp_ns, self._questions.pop(stamp_ns), partner)
            return
        self._kept[stamp_ns] = partner, size_bytes
        self._kept_bytes += size_bytes
        while len(self._kept) > MAX_KEPT or self._kept_bytes > MAX_KEPT_BYTES:
            self._take(next(iter(self._kept)))

    def _take(self, stamp_ns: int) -> Partner:
        partner, size_bytes = self._kept.pop(stamp_ns)
        self._kept_bytes -= size_bytes
        return partner

    def _give_up_before(self, limit_ns: int) -> None:
        for stamp_ns in [stamp_ns for stamp_ns in self._questions if stamp_ns < limit_ns]:
            self._give_up(stamp_ns)

    def _give_up(self, stamp_ns: int) -> None:
        del self._questions[stamp_ns]
        self._missing(stamp_ns)
