"""Where the tuning page's misses lie: a list of them, and a strip of time for each recording."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os.path import commonpath

import numpy as np
from matplotlib.ticker import MaxNLocator

from decision_node.core.policy import DEFAULT_THRESHOLD
from decision_node.core.units import NS_PER_S
from decision_node.recording import Ints, Recording
from decision_node.reports.slider import Moves, Slider
from decision_node.tuning.tune import Tuning

STRIP_COLUMNS = 1000
MOST_STRIPS = 60
_ONLY_HELD_OUT = "its fold's policy only"

Runs = list[tuple[int, int]]
"""The first column and the width of each filled stretch of a strip."""


@dataclass(frozen=True)
class MissedEvent:
    recording: str
    """A name that no other recording has."""
    start_s: float
    end_s: float
    caught_up_to: Sequence[str]
    """The slider's columns at the highest level that catches it."""
    missed_by: str

    @property
    def only_held_out(self) -> bool:
        return self.missed_by == _ONLY_HELD_OUT


@dataclass(frozen=True)
class Strip:
    """One recording's timeline."""

    name: str
    duration_s: float
    misses: Sequence[MissedEvent]
    clear: Runs
    hazard: Runs
    stops: Runs

    @property
    def ticks(self) -> dict[float, str]:
        """Round times in seconds, few enough for a phone, and the text of each."""
        times_s = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, self.duration_s)
        return {float(s): f"{s:,.10g} s" for s in times_s if 0 <= s <= self.duration_s}

    def percent(self, time_s: float) -> float:
        """How far along the strip a time lies. A label may begin just before its recording."""
        return round(100 * min(max(time_s / self.duration_s, 0), 1), 2)


def missed_events(tuning: Tuning, slider: Slider) -> Iterator[MissedEvent]:
    """Without a policy, the events that no threshold catches."""
    study, banded = tuning.study, slider.moves is Moves.BOTTOM
    timeline, events = study.timeline, study.events
    if banded:  # Under the top, a frame stops the robot for a hazard only once its verdict is in.
        delay_ns = timeline.optional_column("verdict_delay_ns", 0).clip(0)
        study = study.delayed(delay_ns * (timeline.column("score") < slider.end))
    critical = study.critical_scores(tuning.sweep.effective.positive, tuning.requirements)
    missed = {"every bottom" if banded else "every threshold": critical <= 0}
    if tuning.fit:
        missed["the policy"] = ~tuning.fit.events.caught
    if tuning.fit and (held_out := tuning.held_out.figures):
        missed[_ONLY_HELD_OUT] = held_out.events.counted & ~held_out.events.caught
    names = _distinct_names(timeline.recordings)
    for event in np.flatnonzero(np.any(list(missed.values()), axis=0)):
        recording = events.recording[event]
        yield MissedEvent(
            names[recording],
            timeline.seconds(recording, events.start_ns[event]),
            timeline.seconds(recording, events.end_ns[event]),
            _caught_up_to(slider, float(critical[event])),
            next(name for name, flags in missed.items() if flags[event]),
        )


def _caught_up_to(slider: Slider, critical: float) -> list[str]:
    if critical <= 0:
        return ["-"] * (1 + len(slider.tuning.scales))
    if slider.moves is Moves.BOTTOM and critical >= slider.end:
        return ["any"]
    return slider.cells(critical)


def strips(tuning: Tuning, misses: Sequence[MissedEvent]) -> Iterator[Strip]:
    """Recordings with a miss come first, because a fleet's would not all fit on a page."""
    timeline, labels = tuning.study.timeline, tuning.study.timeline.labels
    positive = tuning.sweep.effective.at(DEFAULT_THRESHOLD).positive
    stops = timeline.stops(tuning.fit.prediction.positive if tuning.fit else positive)
    clear, hazard = (
        (labels.start_ns[k], labels.end_ns[k]) for k in (~labels.hazard, labels.hazard)
    )
    names, misses_in = _distinct_names(timeline.recordings), defaultdict(list)
    for miss in misses:
        misses_in[miss.recording].append(miss)
    for index, name in sorted(enumerate(names), key=lambda r: not misses_in[r[1]])[:MOST_STRIPS]:
        span = int(timeline.origin_ns[index]), max(timeline.recordings[index].duration_ns or 0, 1)
        runs = (_runs(*stretches, *span) for stretches in (clear, hazard, stops))
        yield Strip(name, span[1] / NS_PER_S, misses_in[name], *runs)


def _runs(start_ns: Ints, end_ns: Ints, origin_ns: int, duration_ns: int) -> Runs:
    """A column is filled when any stretch touches it, so that no short stop vanishes."""
    edges_ns = origin_ns + np.linspace(0, duration_ns, STRIP_COLUMNS + 1).astype(np.int64)
    filled = np.searchsorted(start_ns, edges_ns[1:]) > np.searchsorted(
        end_ns, edges_ns[:-1], "right"
    )
    changes = np.flatnonzero(np.diff(filled, prepend=False, append=False)).tolist()
    return [
        (first, after - first) for first, after in zip(changes[::2], changes[1::2], strict=True)
    ]


def _distinct_names(recordings: Sequence[Recording]) -> list[str]:
    """Each one's name; namesakes also get their paths, from where those begin to differ."""
    paths = defaultdict(list)
    for each in recordings:
        paths[each.name].append(each.path.absolute())
    shared = {name: commonpath(found) for name, found in paths.items() if len(found) > 1}
    return [
        f"{r.name} ({r.path.absolute().relative_to(shared[r.name])})"
        if r.name in shared
        else r.name
        for r in recordings
    ]
