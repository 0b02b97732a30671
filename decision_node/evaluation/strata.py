"""Groups of recordings by their tags, and weights that restore the mix found in production."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
from numpy.typing import NDArray

from decision_node.errors import InputError, suggest
from decision_node.evaluation.specification import Data, Specification
from decision_node.recording import Flags, Floats, Label, Recording
from decision_node.stats.timeline import Timeline
from decision_node.tuning.study import Study

LABEL_TAG = "label"
"""In a production mix, the shares of hazard and clear frames."""
MAX_STRATA = 200

_RAKING_ROUNDS = 200
_MIX_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Stratum:
    name: str
    recordings: Flags
    events: int


def tags_to_read(spec: Specification) -> tuple[str, ...]:
    """Those that the data itself must bring."""
    used = dict.fromkeys([*spec.strata, *spec.data.production_mix])
    return tuple(tag for tag in used if tag not in (LABEL_TAG, *spec.data.tags))


def find_strata(spec: Specification, study: Study) -> tuple[Stratum, ...]:
    """One for each value of each tag. Refuses one with too few events to be judged."""
    events, strata = study.events, []
    for tag in spec.strata:
        values = _values(study.timeline.recordings, tag, spec.data)
        if len(kinds := np.unique(values)) > MAX_STRATA:
            raise InputError(f"strata.by: {tag} has over {MAX_STRATA} values; use a coarser tag")
        for value in kinds:
            members = values == value
            count = int((events.counted & members[events.recording]).sum())
            if count < spec.min_events:
                timed = study.timeline.arrival_ns is not None or len(events)
                raise InputError(
                    f"the stratum {tag}={value} has {count} events and strata.min_events is "
                    f"{spec.min_events}; "
                    + ("add data there" if timed else "name a time_column, as rows are no events")
                )
            strata.append(Stratum(f"{tag}={value}", members, count))
    return tuple(strata)


def mix_weights(data: Data, timeline: Timeline) -> Floats:
    """Shape (recordings, 2): a factor for each recording's clear and hazard frames.

    Raking (Deming and Stephan, 1940) scales one tag after another until all have their shares.
    """
    found = np.column_stack(
        [
            per_recording(timeline, (timeline.label == label) * frame_weights(timeline))
            for label in (Label.CLEAR, Label.HAZARD)
        ]
    )
    margins = [
        _margin(tag, shares, found, timeline, data) for tag, shares in data.production_mix.items()
    ]
    factor = np.ones_like(found)
    for _ in range(_RAKING_ROUNDS):
        moved = 0.0
        for group, wanted in margins:
            step = wanted / np.bincount(group.ravel(), (factor * found).ravel())
            factor *= step[group]
            moved = max(moved, np.abs(step - 1).max())
        if moved < _MIX_TOLERANCE**3:
            break
    if moved > _MIX_TOLERANCE:
        raise InputError(
            "data.production_mix: no weights give every tag its shares, because the tags go "
            "together in this data; keep one of them"
        )
    return factor


def per_recording(timeline: Timeline, values: Floats) -> Floats:
    filled = np.diff(timeline.bounds) > 0
    sums = np.zeros(len(filled))
    sums[filled] = np.add.reduceat(values, timeline.bounds[:-1][filled], dtype=float)
    return sums


def frame_weights(timeline: Timeline) -> Floats:
    """One over each frame's chance of being labelled."""
    return np.ones(len(timeline.label)) if timeline.weight is None else timeline.weight


def _margin(
    tag: str, shares: Mapping[str, float], found: Floats, timeline: Timeline, data: Data
) -> tuple[NDArray[np.intp], Floats]:
    """The group of each cell of ``found``, and the weight that each group should have."""
    if tag == LABEL_TAG:
        values = np.array([["clear", "hazard"]])
    else:
        values = _values(timeline.recordings, tag, data)[:, None]
    values = np.broadcast_to(values, found.shape)
    present, where = set(values[found > 0].tolist()), f"data.production_mix.{tag}"
    for value in sorted(set(shares) - present):
        raise InputError(f"{where}: no labelled frame has {value!r}; {suggest(value, present)}")
    for value in sorted(present - set(shares)):
        raise InputError(f"{where}: the data also has {value!r}; give it a share")
    group = np.zeros(found.shape, np.intp)
    for index, value in enumerate(shares):
        group[values == value] = index
    wanted = np.array(list(shares.values()))
    return group, wanted / wanted.sum() * found.sum()


def _values(recordings: Sequence[Recording], tag: str, data: Data) -> NDArray[np.str_]:
    return np.array([_value(recording, tag, data) for recording in recordings])


def _value(recording: Recording, tag: str, data: Data) -> str:
    given = [
        value
        for value, patterns in data.tags.get(tag, {}).items()
        if any(recording.name == each or fnmatchcase(recording.name, each) for each in patterns)
    ]
    if len(given) > 1:
        raise InputError(f"data.tags.{tag}: {recording.name} is {' and '.join(given)}; keep one")
    if value := (given[0] if given else recording.tags.get(tag)):
        return value
    raise InputError(f"{recording.name} has no tag {tag!r}; give it one under data.tags")
