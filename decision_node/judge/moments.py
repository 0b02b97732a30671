"""When to look at a recording, and how much time the answers can speak for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from decision_node.core.policy import Opinion
from decision_node.core.units import NS_PER_HOUR, NS_PER_MS, NS_PER_S
from decision_node.labels.marks import stop_span_ns
from decision_node.recording import Ints, Label, Recording, Stop
from decision_node.stats.spans import Spans, common, join_spans, minus, union

CLEAR_GAP_NS = 1250 * NS_PER_MS
"""Time between two clear pictures is clear if they are this close: a second, and some jitter."""
MOMENT_NS = 100 * NS_PER_MS
"""What a clear picture speaks for by itself."""
REACH_NS = 500 * NS_PER_MS
"""A hazard or a doubt reaches halfway to the pictures on either side, and at most this far."""
CLOCK_STEP_NS = NS_PER_HOUR
"""A shorter time with no frame is looked through: the detector may have been blind in it."""


def moments_ns(recording: Recording, stops: Sequence[Stop], every_ns: int) -> Ints:
    """Even steps through all recorded time, and the frame that began each stop."""
    spans = Spans.of(recording.recorded_spans_ns())
    first, last = join_spans(spans.start_ns, spans.end_ns, CLOCK_STEP_NS)
    recorded = list(zip(spans.start_ns[first], spans.end_ns[last], strict=True))
    found: list[Sequence[int] | Ints] = [
        np.append(np.arange(start_ns, end_ns, every_ns), end_ns) for start_ns, end_ns in recorded
    ]
    for stop in (stop for stop in stops if stop.sighted):
        start_ns, end_ns = stop_span_ns(recording, stop)
        found.append([start_ns, *(ns for ns, _ in stop.sightings[:1] if ns > stop.start_ns)])
        if every_ns > NS_PER_S:  # A stop is false only if all of it is clear.
            for from_ns, until_ns in recorded:
                found.append(np.arange(max(start_ns, from_ns), min(end_ns, until_ns), NS_PER_S))
            found.append([end_ns])
    return np.unique(np.concatenate([np.empty(0, np.int64), *found]))


def stretches(
    cameras: Sequence[Mapping[int, Opinion]], duration_ns: int
) -> list[tuple[int, int, Label]]:
    """From each camera's answers by time. Any camera makes a hazard, and it takes all to clear."""
    seen = [_spans(answers) for answers in cameras]
    hazard = union(*(each[Opinion.HAZARD] for each in seen))
    unsure = minus(union(*(each[Opinion.UNSURE] for each in seen)), hazard)
    clear = minus(common(*(each[Opinion.CLEAR] for each in seen)), union(hazard, unsure))
    found = []
    for label, spans in ((Label.HAZARD, hazard), (Label.UNLABELLED, unsure), (Label.CLEAR, clear)):
        inside = spans.clip(0, duration_ns + 1)
        pairs = zip(inside.start_ns.tolist(), inside.end_ns.tolist(), strict=True)
        found += [(*pair, label) for pair in pairs]
    return sorted(found)


def _spans(answers: Mapping[int, Opinion]) -> dict[Opinion, Spans]:
    time_ns = np.array(sorted(answers), np.int64)
    said = {
        each: np.array([answers[ns] is each for ns in time_ns.tolist()], bool) for each in Opinion
    }
    before_ns = np.diff(time_ns, prepend=time_ns[:1] - 2 * REACH_NS)
    after_ns = np.diff(time_ns, append=time_ns[-1:] + 2 * REACH_NS)
    around = Spans(
        time_ns - np.minimum(before_ns - before_ns // 2, REACH_NS),
        time_ns + np.minimum(after_ns - after_ns // 2, REACH_NS),
    )
    joined = np.append(said[Opinion.CLEAR], False)[1:] & (after_ns <= CLEAR_GAP_NS)
    onwards = Spans(time_ns, time_ns + np.where(joined, after_ns, MOMENT_NS))
    return {
        each: union((onwards if each is Opinion.CLEAR else around).take(said[each]))
        for each in Opinion
    }
