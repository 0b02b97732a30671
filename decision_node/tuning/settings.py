"""The search for tracking, zones, the trigger and the hold, each with its best thresholds.

A setting's options are few and fixed before any label is read, and the certificate pays for every
combination of them. Nothing here changes ``robot``, or shortens a hold or a memory.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import NamedTuple

from decision_node.core.policy import Policy, Source, Tracking, Trigger, Zone
from decision_node.data.rescoring import rescored
from decision_node.errors import InputError
from decision_node.recording import Dataset, Frames, Recording
from decision_node.stats.false_stops import Stops
from decision_node.stats.spans import Spans
from decision_node.tuning.advice import explain_threshold, without_frame_limits
from decision_node.tuning.earlier import earlier_options
from decision_node.tuning.effective import Prediction
from decision_node.tuning.refusal import Refusal
from decision_node.tuning.requirements import SEARCHES, Requirements
from decision_node.tuning.search import Fitted, Search
from decision_node.tuning.study import Folds, Study
from decision_node.tuning.sweep import Choice
from decision_node.tuning.threshold import ThresholdSearch
from decision_node.tuning.zones import STEPS, Edges

TRIGGERS = (Trigger(1, 1), Trigger(2, 2), Trigger(2, 3), Trigger(3, 4), Trigger(3, 5))
HOLDS_S = (0.5, 1.0, 2.0, 3.0)
EVIDENCES_S = (0.1, 0.3)
NEW_MEMORY_S = 0.3
"""For a fixed zone that had no tracking: it bridges a dropout, and adds little waiting."""
LEAST_GAIN = 0.15
"""A change delays a stop or gives up ground, so it must remove this share of what F-beta lacks."""
LEAST_STOPS_SAVED = 10
"""Or it must halve the false stops and save this many, at no cost in F-beta."""
_KEPT_FRAMES = 8_000_000
"""In the sweeps that are kept for another fit."""

_OF_PLACES = ("tracking", "zone")

_Scenes = tuple[tuple[Zone, Tracking | None], ...]


class Settings(NamedTuple):
    """What a search may change in a policy, besides the thresholds."""

    scenes: _Scenes
    """Each source's zone and tracking."""
    trigger: Trigger
    hold_s: float

    @classmethod
    def of(cls, policy: Policy) -> Settings:
        scenes = tuple((each.reading.zone, each.tracking) for each in policy.sources.values())
        return cls(scenes, policy.trigger, policy.hold_s)

    @property
    def trackings(self) -> list[Tracking | None]:
        return [tracking for _, tracking in self.scenes]

    def applied_to(self, policy: Policy) -> Policy:
        sources = {
            name: replace(each, reading=replace(each.reading, zone=zone), tracking=tracking)
            for (name, each), (zone, tracking) in zip(
                policy.sources.items(), self.scenes, strict=True
            )
        }
        return replace(policy, sources=sources, trigger=self.trigger, hold_s=self.hold_s)


def _trackings(policy: Policy, _: Dataset) -> Iterator[Policy]:
    def with_evidence(name: str, source: Source, evidence_s: float) -> Source:
        new = Tracking() if source.follows_robot else Tracking(memory_s=NEW_MEMORY_S)
        changed = replace(source, tracking=replace(source.tracking or new, evidence_s=evidence_s))
        too_slow = replace(policy, sources={name: changed}).reaction_problem()
        return source if too_slow or not (source.tracking or evidence_s) else changed

    for evidence_s in (0.0, *EVIDENCES_S):
        sources = {n: with_evidence(n, s, evidence_s) for n, s in policy.sources.items()}
        yield replace(policy, sources=sources)


def _zones(policy: Policy, dataset: Dataset) -> Iterator[Policy]:
    """Each source alone comes first, so that none gives up ground for another's false stops."""
    edges = {n: Edges.of(s.reading, dataset.recordings) for n, s in policy.sources.items()}
    for moving in (*([name] for name in edges), list(edges)):
        for step in STEPS:
            moved = policy
            for name in moving:
                reading = replace(policy.sources[name].reading, zone=edges[name].moved(step))
                moved = moved.with_source(name, reading=reading)
            yield moved


def _triggers(policy: Policy, _: Dataset) -> Iterator[Policy]:
    return (replace(policy, trigger=each) for each in TRIGGERS if not policy.follows_robot)


def _holds(policy: Policy, _: Dataset) -> Iterator[Policy]:
    return (replace(policy, hold_s=each) for each in HOLDS_S if each > policy.hold_s)


_OPTIONS: Mapping[str, Callable[[Policy, Dataset], Iterator[Policy]]] = {
    "tracking": _trackings,
    "zone": _zones,
    "trigger": _triggers,
    "hold": _holds,
}


def other_options(name: str, now: Settings, dataset: Dataset) -> list[Settings]:
    """What the search of that name tries in place of these settings."""
    found = map(Settings.of, _OPTIONS[name](now.applied_to(dataset.policy), dataset))
    return [each for each in dict.fromkeys(found) if each != now]


def count_options(asked: Requirements, dataset: Dataset) -> int:
    start = Settings.of(dataset.policy)
    return math.prod(1 + len(other_options(name, start, dataset)) for name in asked.searched)


def open_searches(asked: Requirements, dataset: Dataset, has_places: bool) -> dict[str, int]:
    """Those that were not asked for and have something to try, with all the options then."""
    start = Settings.of(dataset.policy)
    possible = (name for name in SEARCHES if has_places or name not in _OF_PLACES)
    return {
        name: count_options(replace(asked, search=(*asked.search, name)), dataset)
        for name in possible
        if name not in asked.searched and other_options(name, start, dataset)
    }


def search_for(study: Study, dataset: Dataset, asked: Requirements, n_searches: int = 1) -> Search:
    """``n_searches`` is the number of searches, this one included, among which a caller chooses."""
    n_searches *= earlier_options(dataset)
    if not asked.searched:
        return ThresholdSearch(study, dataset.policy, n_searches)
    start = Settings.of(dataset.policy)
    reachable = [start]
    for name in (each for each in asked.searched if each in _OF_PLACES):
        if dataset.options is None:
            raise InputError(
                f"--search {name} needs each detection's place, and a table has only scores; "
                "give recordings, or search the trigger and the hold"
            )
        reachable = [s for now in reachable for s in (now, *other_options(name, now, dataset))]
    return SettingsSearch(study, dataset, _scored(dataset, reachable[1:]), n_searches)


def _scored(dataset: Dataset, others: Sequence[Settings]) -> dict[_Scenes, tuple[Recording, ...]]:
    """A source's scores do not depend on another's zone, so each zone is scored only once."""
    start, names = Settings.of(dataset.policy), list(dataset.policy.sources)

    def parts(settings: Settings) -> dict[str, object]:
        zones = (zone for zone, _ in settings.scenes)
        return {n: (n, zone, *settings.trackings) for n, zone in zip(names, zones, strict=True)}

    giver = dict.fromkeys(parts(start).values(), start)
    for each in reversed(others):  # Those that move every zone come last, and cover the rest.
        giver = dict.fromkeys(parts(each).values(), each) | giver
    needed = [each for each in others if each in giver.values()]
    found = {start: dataset.recordings}
    if needed:
        policies = [each.applied_to(dataset.policy) for each in needed]
        found |= zip(needed, rescored(dataset, policies), strict=True)

    def frames(settings: Settings, index: int) -> dict[str, Frames]:
        return {n: found[giver[part]][index].frames[n] for n, part in parts(settings).items()}

    return {
        each.scenes: found.get(each)
        or tuple(replace(r, frames=frames(each, n)) for n, r in enumerate(dataset.recordings))
        for each in (start, *others)
    }


@dataclass(frozen=True)
class _Tried:
    settings: Settings
    choice: Choice
    held: int
    """The events that are caught, and in which the robot is not released."""
    false_stops: float


class SettingsSearch:
    """Takes the settings in turn, and keeps a change only where it helps."""

    def __init__(
        self,
        study: Study,
        dataset: Dataset,
        scored: Mapping[_Scenes, tuple[Recording, ...]],
        n_searches: int,
    ) -> None:
        self.plain = ThresholdSearch(study, dataset.policy, n_searches)
        self.study, self.start = study, self.plain.start
        self._dataset, self._scored, self._n_searches = dataset, scored, n_searches
        self._first = Settings.of(self.start)
        self._tried: dict[tuple[Settings, Requirements, int | None], _Tried] = {}
        self._caught_alone: dict[tuple[Requirements, int | None], int] = {}
        kept = max(_KEPT_FRAMES // len(study.timeline.label), 2)
        self._search_with = lru_cache(kept)(self._new_search)

    def fit(self, requirements: Requirements, without: int | None = None) -> Fitted:
        best = self._best(requirements, without)
        if not best.choice.threshold and requirements.search:
            # A ceiling may take two changes, of which neither meets it alone.
            nearest = self._best(without_frame_limits(requirements), without).settings
            if (tried := self._try(nearest, requirements, without)).choice.threshold:
                best = tried
        if not best.choice.threshold and requirements.search and requirements.confidence_level:
            # A refusal must not blame a floor on frames that another setting would meet.
            loose = replace(requirements, confidence_level=None, growing=False)
            if not self._try(best.settings, loose, without).choice.threshold:
                tried = self._best(loose, without)
                best = tried if tried.choice.threshold else best
        fitted = self._fit(best.settings, requirements, without)
        return replace(fitted, swept_by=self._search_with(best.settings))

    def predict(self, policy: Policy) -> Prediction:
        return self._search_with(Settings.of(policy)).predict(policy)

    def stops(self, policy: Policy, during: Spans) -> Stops:
        return self._search_with(Settings.of(policy)).stops(policy, during)

    def explain(self, fitted: Fitted, requirements: Requirements) -> Refusal:
        refusal = explain_threshold(self, fitted, requirements)
        unsearched = replace(requirements, search=(), search_trigger=False)
        if self.plain.fit(unsearched).policy:
            return replace(refusal, alternatives=(unsearched, *refusal.alternatives))
        return refusal

    def given_up(self, fitted: Fitted, requirements: Requirements) -> int:
        """How many fewer events a fit on all the data catches than the threshold alone.

        If that breaks a limit on stopping, it is taken without those limits.
        """
        assert isinstance(fitted.swept_by, ThresholdSearch)
        plain = self.plain.fit(requirements)
        plain = plain if plain.policy else self.plain.fit(without_frame_limits(requirements))
        alone = self.plain.caught(plain, requirements, None)
        return max(alone - fitted.swept_by.caught(fitted, requirements, None), 0)

    def on(self, folds: Folds) -> SettingsSearch:
        study = replace(self.study, folds=folds)
        return SettingsSearch(study, self._dataset, self._scored, self._n_searches)

    def _best(self, asked: Requirements, without: int | None) -> _Tried:
        """A setting that stayed is tried once more, because a later change may let it help."""
        best, changed = self._try(self._first, asked, without), set()
        for name in asked.searched * 2:
            before = best
            options = [] if name in changed else other_options(name, best.settings, self._dataset)
            for option in options:
                if _helps(name, tried := self._try(option, asked, without), best, asked):
                    best = tried
            if best is not before:
                changed.add(name)
        return best

    def _try(self, settings: Settings, asked: Requirements, without: int | None) -> _Tried:
        """For every fold at once, because a sweep is too large to keep until the next one asks."""
        if (settings, asked, without) not in self._tried:
            for fold in (None, *(() if without is None else self.study.folds.held_out)):
                self._tried[settings, asked, fold] = self._measure(settings, asked, fold)
        return self._tried[settings, asked, without]

    def _measure(self, settings: Settings, asked: Requirements, without: int | None) -> _Tried:
        search, fitted = self._search_with(settings), self._fit(settings, asked, without)
        if not fitted.policy:
            return _Tried(settings, fitted.choice, 0, math.nan)
        assert self.study.judge
        stops = search.stops(fitted.policy, self.study.judge.everywhere)
        figures = self.study.stop_figures(stops, () if without is None else (without,))
        held = search.caught(fitted, replace(asked, catch="held"), without)
        # Stops that nobody has labelled may be false, or a change could hide its own among them.
        return _Tried(settings, fitted.choice, held, figures.false_stops + figures.unlabelled_stops)

    def _fit(self, settings: Settings, asked: Requirements, without: int | None) -> Fitted:
        """Fewer false stops are not worth missed people, so the threshold is kept low enough.

        Averaging evidence always costs whoever only just reached the threshold for a frame, so it
        may lose one event in all. A search of only the trigger goes by the floors alone.
        """
        options = count_options(asked, self._dataset)
        fit = partial(self._search_with(settings).fit, asked, without, options)
        if asked.searched == ("trigger",):
            return fit()
        if (asked, without) not in self._caught_alone:
            alone = self.plain.fit(asked, without)
            self._caught_alone[asked, without] = self.plain.caught(alone, asked, without)
        caught = self._caught_alone[asked, without]
        if settings.hold_s != self._first.hold_s:
            # F-beta would pay for the longer stops with a higher threshold, and so with misses.
            shorter = settings._replace(hold_s=self._first.hold_s)
            if level := self._try(shorter, asked, without).choice.threshold:
                return fit(0, level)
        fitted = fit(caught)
        if caught and settings.trackings != self._first.trackings:
            one_fewer = fit(caught - 1)
            if _is_clearly_better(one_fewer.choice, fitted.choice, asked):
                return one_fewer
        return fitted

    def _new_search(self, settings: Settings) -> ThresholdSearch:
        if settings == self._first:
            return self.plain
        study, start = (
            self.study.scored_as(self._scored[settings.scenes]),
            settings.applied_to(self.start),
        )
        return ThresholdSearch(study, start, self._n_searches)


def _helps(name: str, tried: _Tried, best: _Tried, asked: Requirements) -> bool:
    new, old = tried.choice, best.choice
    if asked.searched == ("trigger",):
        return new.rank > old.rank
    comparable = new.threshold and new.certified == old.certified
    if name == "hold" and comparable and tried.held != best.held:
        return tried.held > best.held
    saved = best.false_stops - tried.false_stops
    if comparable and new.merit >= old.merit and saved >= max(LEAST_STOPS_SAVED, tried.false_stops):
        return True
    return _is_clearly_better(new, old, asked)


def _is_clearly_better(new: Choice, old: Choice, asked: Requirements) -> bool:
    if not (new.threshold and old.threshold) or new.certified != old.certified:
        return new.rank > old.rank
    perfect = 0.0 if asked.by_cost else 1.0
    return perfect - new.merit < (1 - LEAST_GAIN) * (perfect - old.merit)
