"""Which stops were false, and how much time was lost for nothing. Every command asks here.

A stop is one braking. It is false when a sighting is ever among its causes and it lies wholly in
time labelled clear. Needless time is time stopped for a sighting while labelled clear, away from
any hazard. Time without good frames counts for nothing, so a clock step changes no rate.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from decision_node.core.units import NS_PER_S
from decision_node.recording import Flags, Floats, Ints, Label, Stop
from decision_node.stats.coverage import Coverage, in_runs, parked
from decision_node.stats.rates import LONGEST_BURST_GAP_S, NO_SIGHTING, JudgedStops, StopFigures
from decision_node.stats.slowing import SlowedTime
from decision_node.stats.spans import Spans, Weights, common, minus, union
from decision_node.stats.timeline import check_span

BEFORE_HAZARD_NS, AFTER_HAZARD_NS = NS_PER_S, 2 * NS_PER_S
"""Stopping a little early and holding a little late is what a careful robot does."""

_SPACING_NS = 10 * NS_PER_S


@dataclass(frozen=True)
class Stops:
    """When a robot was stopped, on a judge's axis."""

    stopped: Spans
    sightings: Spans
    """The part of that time in which a sighting was among the causes."""

    @classmethod
    def union(cls, parts: Sequence[Stops]) -> Stops:
        return cls(union(*(p.stopped for p in parts)), union(*(p.sightings for p in parts)))

    def within(self, kept: Spans) -> Stops:
        return Stops(common(self.stopped, kept), common(self.sightings, kept))


class StopJudge:
    """Lays recordings on one time axis, on which rotated rollouts follow without a break."""

    def __init__(self, parts: Sequence[Coverage]) -> None:
        self._parts, self.runs = parts, in_runs(parts)
        starts_ns, ends_ns, at_ns = [0] * len(parts), [0] * len(parts), 0
        for run in self.runs:
            # A stop may begin with the run's last moment, so that moment is inside it.
            rotations_ns = np.diff([parts[index].start_ns for index in run]).tolist()
            lengths_ns = [*rotations_ns, parts[run[-1]].end_ns + 1]
            for index, length_ns in zip(run, lengths_ns, strict=True):
                starts_ns[index], at_ns = at_ns, at_ns + length_ns
                ends_ns[index] = at_ns
            at_ns += _SPACING_NS
        check_span(at_ns)
        self.extents = Spans(np.array(starts_ns), np.array(ends_ns))
        """Of each recording, in the order given."""
        self.everywhere = union(self.extents)
        self._edges_ns = starts_ns, ends_ns
        self._run_ends_ns = {index: ends_ns[run[-1]] for run in self.runs for index in run}
        self._run_starts_ns = self.extents.start_ns[[run[0] for run in self.runs]]

        self.watched = union(self._on_axis(part.watched for part in parts))
        self._hazard, self._clear = (union(self._labelled(hazard)) for hazard in (True, False))
        self._unlabelled = minus(self.watched, union(self._hazard, self._clear))
        near = Spans(
            self._hazard.start_ns - BEFORE_HAZARD_NS, self._hazard.end_ns + AFTER_HAZARD_NS
        )
        self._needless = minus(common(self.watched, self._clear), union(near))
        self._maybe_needless = minus(self._unlabelled, union(near))

    def extent_of(self, run: Sequence[int]) -> tuple[int, int]:
        return int(self.extents.start_ns[run[0]]), int(self.extents.end_ns[run[-1]])

    def place(self, by_recording: Sequence[Sequence[Stop]]) -> Stops:
        """Each recording's stops on the axis, where one that a rotation cut is whole again."""
        stopped: list[tuple[int, int]] = []
        sightings: list[tuple[int, int]] = []
        for recording, stops in enumerate(by_recording):
            for stop in stops:
                stopped.append(self._placed(recording, stop.start_ns, stop.end_ns, stop.ongoing))
                sightings += (
                    self._placed(recording, start_ns, end_ns, end_ns > stop.end_ns)
                    for start_ns, end_ns in stop.sightings
                )
        return Stops(union(Spans.of(stopped)), union(Spans.of(sightings)))

    def whole(
        self, placed: Stops, by_recording: Sequence[Sequence[Stop]]
    ) -> list[tuple[int, Stop]]:
        """For each placed stop, the recording where it begins, and all of it in that one's time."""
        found: dict[int, tuple[int, Stop]] = {}
        starts_ns = self._edges_ns[0]
        for recording in (index for run in self.runs for index in run):
            own = by_recording[recording]
            spans = Spans.of(self._placed(recording, s.start_ns, s.end_ns, s.ongoing) for s in own)
            for index, stop in zip(placed.stopped.index(spans.start_ns).tolist(), own, strict=True):
                if index in found:
                    first, begun = found[index]
                    rest = stop.moved(starts_ns[recording] - starts_ns[first])
                    sightings = begun.sightings + rest.sightings
                    found[index] = first, replace(begun, end_ns=rest.end_ns, sightings=sightings)
                else:
                    found[index] = recording, stop
        return [found[index] for index in sorted(found)]

    def judge(self, stops: Stops, weights: Weights | None = None) -> JudgedStops:
        weights = self.weights_for(stops, weights) if weights else Weights.over(self.everywhere)
        stopped, sightings = stops.stopped, stops.sightings
        label = np.where(sightings.touches(stopped), self.label(stopped), NO_SIGHTING)
        owner = stopped.index(sightings.start_ns)
        needless_s, unlabelled_s = (
            np.bincount(owner, weights.within(where).seconds(sightings), len(stopped)).astype(float)
            for where in (self._needless, self._maybe_needless)
        )
        weight = self.stop_weights(stopped, weights)
        clock_s = self._clock_s(stopped.start_ns), self._clock_s(stopped.end_ns)
        exposure = self.exposure(weights)
        sighted_s = np.bincount(owner, exposure.seconds(sightings), len(stopped))
        seconds = needless_s, unlabelled_s, exposure.seconds(stopped) - sighted_s
        return JudgedStops(label.astype(np.int8), weight, *seconds, *clock_s)

    def stop_weights(self, stopped: Spans, weights: Weights) -> Floats:
        """That of a stop's start, unless some of it was certain to be labelled."""
        onset_ns = self.onset_ns(stopped)
        certain = weights.spans.take(weights.values == 1).touches(stopped)
        return np.where(certain & weights.spans.covers(onset_ns), 1.0, weights.at(onset_ns))

    def weights_for(self, stops: Stops, weights: Weights) -> Weights:
        """Draws that met none of the stops say nothing of the others, which then all count."""
        sighted = stops.stopped.take(stops.sightings.touches(stops.stopped))
        return weights if (self.stop_weights(sighted, weights) > 1).any() else weights.at_least(1)

    def figures(self, stops: Stops, weights: Weights | None = None) -> StopFigures:
        return StopFigures(self.judge(stops, weights), self.hours(weights))

    def slowed(self, lost: Sequence[Weights | None]) -> SlowedTime:
        """From each recording's ``lost_share``."""
        parts = []
        for origin_ns, own in zip(self._edges_ns[0], lost, strict=True):
            if own is None:
                return SlowedTime()
            if len(spans := own.spans):
                moved = Spans(spans.start_ns + origin_ns, spans.end_ns + origin_ns)
                wheres = self._needless, self._maybe_needless
                seconds = (Weights.over(where).seconds(moved) @ own.values for where in wheres)
                parts.append(SlowedTime(own.total_s, *map(float, seconds)))
        return SlowedTime.total([SlowedTime(0.0, 0.0, 0.0), *parts])

    def label(self, stopped: Spans) -> NDArray[np.int8]:
        """For stops with a sighting: HAZARD for a right one and CLEAR for a false one."""
        # The moment before serves a stop that begins where the recording and its labels end.
        clear = self._clear.touches(replace(stopped, start_ns=stopped.start_ns - 1))
        label = np.where(clear & ~self._unlabelled.touches(stopped), Label.CLEAR, Label.UNLABELLED)
        return np.where(self._hazard.touches(stopped), Label.HAZARD, label).astype(np.int8)

    def onset_ns(self, stopped: Spans) -> Ints:
        """The moment whose weight a stop takes: its first one with good frames, if it has any."""
        coming = np.searchsorted(self.watched.end_ns, stopped.start_ns, side="right")
        from_ns = np.maximum(np.append(self.watched.start_ns, 0)[coming], stopped.start_ns)
        return np.where(from_ns < stopped.end_ns, from_ns, stopped.start_ns)

    def exposure(self, weights: Weights | None = None) -> Weights:
        """The time with good frames, wherever the weights give a value, be it 0."""
        return Weights.over(common(self.watched, union(weights.spans)) if weights else self.watched)

    def hours(self, weights: Weights | None = None) -> float:
        return self.exposure(weights).total_s / 3600

    def watched_between_ns(self) -> list[int]:
        """For each recording, the watched time between its end and the next rollout's start."""
        end_ns = self.extents.start_ns + np.array([part.end_ns for part in self._parts], np.int64)
        between_ns = np.where(self.watched.covers(end_ns), self.extents.end_ns - end_ns, 0)
        return [int(each) for each in between_ns]

    def possibly_needless(self, weights: Weights) -> Weights:
        """What a second of sighting costs if all unlabelled time is clear."""
        return weights.within(union(self._needless, self._maybe_needless))

    def in_service(self, sightings: Spans) -> Spans:
        """All the time in which the robot was not parked."""
        still = union(self._on_axis(part.still for part in self._parts))
        return minus(self.everywhere, parked(still, sightings))

    @cached_property
    def sampling_weights(self) -> Weights:
        """Random draws stand for the unlabelled time of their recordings, which so weighs 0.

        They are scaled to the time with good frames that they stand for, which is known exactly.
        """
        weight = np.concatenate([part.labels.weight for part in self._parts])
        if (weight == 1).all():
            return Weights.over(self.everywhere)
        drawn = [(part.labels.weight > 1) & part.labels.unbiased for part in self._parts]
        labelled, is_drawn = self._labelled(), np.concatenate(drawn)
        watched_s = Weights.over(self.watched).seconds(labelled)
        if stated_s := float(weight[is_drawn] @ watched_s[is_drawn]):
            rest_s = self.hours() * 3600 - float(weight[~is_drawn] @ watched_s[~is_drawn])
            weight[is_drawn] *= max(rest_s, watched_s[is_drawn].sum()) / stated_s

        edges = (labelled.start_ns, labelled.end_ns, self.extents.start_ns, self.extents.end_ns)
        edges_ns = np.unique(np.concatenate(edges))
        pieces = Spans(edges_ns[:-1], edges_ns[1:])
        order = np.lexsort((labelled.end_ns, labelled.start_ns))
        values = Weights(labelled.take(order), weight[order]).at(pieces.start_ns)
        undrawn = union(self.extents.take(np.array([not flags.any() for flags in drawn])))
        return Weights(pieces, np.where(values > 0, values, undrawn.covers(pieces.start_ns)))

    def _placed(self, recording: int, start_ns: int, end_ns: int, ongoing: bool) -> tuple[int, int]:
        """A stop or a sighting. If it was replayed with its whole run, it may pass a rotation."""
        origin_ns, own_end_ns = (edges_ns[recording] for edges_ns in self._edges_ns)
        until_ns = max(origin_ns + end_ns + 1, own_end_ns) if ongoing else origin_ns + end_ns
        until_ns = min(until_ns, self._run_ends_ns[recording])
        return min(origin_ns + start_ns, until_ns - 1), until_ns

    def _labelled(self, hazard: bool | None = None) -> Spans:
        every = self._on_axis(Spans(p.labels.start_ns, p.labels.end_ns) for p in self._parts)
        if hazard is None:
            return every
        kind: Flags = np.concatenate([part.labels.hazard for part in self._parts])
        return every.take((kind == hazard) & (every.length_ns > 0))

    def _on_axis(self, by_recording: Iterable[Spans]) -> Spans:
        """What reaches a recording's end lasts until the next rollout begins."""
        own = list(by_recording)
        recording = np.repeat(np.arange(len(own)), [len(spans) for spans in own])
        extent = self.extents.take(recording)
        start_ns = np.concatenate([spans.start_ns for spans in own])
        end_ns = np.concatenate([spans.end_ns for spans in own])
        last_ns = np.array([part.end_ns for part in self._parts])[recording]
        cut = ~np.isin(extent.end_ns, self.everywhere.end_ns)
        end_ns = np.where(cut & (end_ns >= last_ns), extent.length_ns, end_ns)
        return Spans(*(extent.start_ns + ns.clip(0, extent.length_ns) for ns in (start_ns, end_ns)))

    def _clock_s(self, time_ns: Ints) -> Floats:
        """Seconds of good frames so far, with room between runs so that no burst spans two."""
        so_far_s = Weights.over(self.watched).seconds(Spans(np.zeros_like(time_ns), time_ns))
        runs = np.searchsorted(self._run_starts_ns, time_ns, side="right")
        clock_s: Floats = so_far_s + runs * LONGEST_BURST_GAP_S
        return clock_s


def judged_label(code: int) -> Label | None:
    """One of ``JudgedStops.label``, with None for a stop that had no sighting."""
    return None if code == NO_SIGHTING else Label(code)
