"""What a person has watched of one recording, and which of that may count for a certificate.

The page says what it played. That is believed only as far as it fits what the server sent: every
camera's pictures without a gap, nothing of the detector's, and no sooner than the clock allows.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from decision_node.core.units import NS_PER_MS, NS_PER_S, to_ns
from decision_node.review.camera import STANDS_NS, Picture
from decision_node.stats.spans import Spans, common, minus, union

FASTEST = 4
"""Times the recorded speed."""
LEAD_NS = 150 * NS_PER_MS
"""A camera's first picture also stands for this long before it."""
_HEAD_START_NS = 250 * NS_PER_MS
"""So that a step to the next picture need not wait."""
_MOST_SAVED_UP_NS = 20 * NS_PER_S
"""Reports that a slow connection held up come in a burst."""


class WatchLog:
    def __init__(self) -> None:
        self.watched = Spans.of([])
        """Played, and not yet saved."""
        self.verified = Spans.of([])
        """Played as a certificate demands, with none of the detector's output shown since."""
        self._pictures: dict[int, set[tuple[int, float]]] = defaultdict(set)
        """By the second, the camera and the time of each that was sent without boxes."""
        self._complete = self._pictured = Spans.of([])
        """Where every camera had one of those, and where any had."""
        self._reached_ns: int | None = None
        self._allowed_ns, self._reported_s = _HEAD_START_NS, 0.0

    def sent_blind(
        self, start_ns: int, end_ns: int, cameras: Sequence[Sequence[Picture]], fair: bool
    ) -> None:
        """All the pictures of a stretch, each camera's beginning with the one on show by then.

        They are ``fair`` unless the detector chose which were kept, or drew in them.
        """
        if not cameras:
            return
        covered = [_covered(pictures).clip(start_ns, end_ns) for pictures in cameras]
        if fair:
            self._complete = union(self._complete, common(*covered))
        self._pictured = union(self._pictured, *covered)
        for camera, pictures in enumerate(cameras):
            for each in pictures:
                self._pictures[each.time_ns // NS_PER_S].add((camera, each.time_ns / NS_PER_S))

    def sent_hints(self, start_ns: int, end_ns: int) -> None:
        """Boxes, scores or a model's labels may lead whatever is saved for this time next."""
        self.verified = minus(self.verified, Spans.of([(start_ns, end_ns)]))

    def played(
        self, start_ns: int, end_ns: int, blind: bool, speed: float, pictures: int, now_s: float
    ) -> None:
        """``pictures`` were drawn after the start. A report of no length says that play begins."""
        earned_ns = to_ns(min(now_s - self._reported_s, 3600) * FASTEST)
        self._allowed_ns = min(self._allowed_ns + earned_ns, _MOST_SAVED_UP_NS)
        goes_on, self._reached_ns, self._reported_s = start_ns == self._reached_ns, end_ns, now_s
        if start_ns == end_ns:
            self._allowed_ns = min(self._allowed_ns, _HEAD_START_NS)
            return
        in_time = goes_on and speed <= FASTEST and end_ns - start_ns <= self._allowed_ns
        self._allowed_ns = max(self._allowed_ns - (end_ns - start_ns), 0)
        span = Spans.of([(start_ns, end_ns)])
        # With scores hidden and no picture, there was nothing to judge by.
        self.watched = union(self.watched, common(span, self._pictured) if blind else span)
        # In seconds, which are what the page compares.
        due = sum(
            start_ns / NS_PER_S < time_s <= end_ns / NS_PER_S
            for second in range(start_ns // NS_PER_S - 1, end_ns // NS_PER_S + 2)
            for _, time_s in self._pictures.get(second, ())
        )
        if blind and in_time and pictures == due:
            self.verified = union(self.verified, common(span, self._complete))

    def forget(self) -> None:
        self.watched = Spans.of([])


def _covered(pictures: Sequence[Picture]) -> Spans:
    spans = []
    for index, picture in enumerate(pictures):
        ends_ns = [picture.time_ns + STANDS_NS, *(p.time_ns for p in pictures[index + 1 :][:1])]
        if not picture.problem:
            spans.append((picture.time_ns - LEAD_NS * (index == 0), min(ends_ns)))
    return union(Spans.of(spans))
