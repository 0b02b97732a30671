"""Mistakes that only show when a command's recordings are seen together."""

from __future__ import annotations

import difflib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from decision_node.core.policy import Policy, Reading
from decision_node.data.extraction import readings_of
from decision_node.errors import InputError
from decision_node.messages.classes import class_key
from decision_node.recording import Recording

_OPENING_FRAMES = 1000
_TELLING_SCORES = 20
"""With fewer distinct scores, as in an empty aisle, two recordings may be alike by chance."""


class Repeats:
    """Refuses data that is given twice: it would count twice, and leak between folds."""

    def __init__(self) -> None:
        self._paths: dict[str, Path] = {}

    def check(self, recording: Recording) -> None:
        identity = recording.rollout.id if recording.rollout else recording.digest
        if first := self._paths.get(identity):
            what = "is given twice" if first == recording.path else f"is a copy of {first}"
            raise InputError(f"{recording.path} {what}; give each recording once")
        self._paths[identity] = recording.path


def shared_policy(found: Sequence[tuple[Recording, Policy]]) -> Policy:
    """The newest rollout's policy, provided that all of them read their sources alike."""
    newest, policy = max(found, key=lambda pair: pair[0].wall_start_ns or 0)
    for recording, own in found:
        if readings_of(own) != readings_of(policy):
            raise InputError(
                f"{recording.path} and {newest.path} were recorded with different sources, classes "
                "or zones; give --policy FILE to read them alike"
            )
    return policy


def check_detectors(recordings: Sequence[Recording], policy: Policy, mix: bool) -> Iterator[str]:
    """Refuses different detectors unless ``mix``, and yields what the user must be told."""
    for name, source in policy.sources.items():
        groups = defaultdict(list)
        for recording in recordings:
            groups[recording.detector_ids.get(name)].append(recording.name)
        unknown = groups.pop(None, [])
        listed = ", ".join(f"{id_!r} (in {names[0]})" for id_, names in groups.items())
        if len(groups) > 1 and not mix:
            raise InputError(
                f"{name} comes from different detectors: {listed}; use one detector's recordings, "
                "or give --mix-detectors"
            )
        if len(groups) > 1:
            yield f"{name} mixes different detectors: {listed}"
        elif groups and source.detector_id not in (None, *groups):
            yield f"the policy's {name} is for detector {source.detector_id!r}, not {listed}"
        if groups and unknown:
            yield f"{len(unknown):,} recording(s), such as {unknown[0]}, have no detector id"


def check_twins(recordings: Sequence[Recording], source: str) -> Iterator[str]:
    """A converted bag or a table saved again is no copy by its bytes, but is by its scores."""
    first: dict[bytes, Recording] = {}
    for recording in recordings:
        opening = recording.frames[source].score[:_OPENING_FRAMES]
        twin = first.setdefault(opening.tobytes(), recording)
        if twin is not recording and len(set(opening.tolist())) >= _TELLING_SCORES:
            yield (
                f"{recording.name} ({recording.path}) begins with the same scores as {twin.name} "
                f"({twin.path}); if it is a copy, its events count twice and no certificate holds"
            )
            return


def classes_in(recording: Recording, reading: Reading) -> set[str]:
    found = recording.detections_of(reading)
    classes = found.classes if found else ()
    return {str(word) for each in classes for word in (each.name, each.number) if word is not None}


def check_classes(
    policy: Policy, seen: Mapping[str, Collection[str]], scored: Collection[str]
) -> Iterator[str]:
    """Refuses classes that leave a source blind or look misspelt; yields notes on the others."""
    for name, source in policy.sources.items():
        listed = {class_key(each): each for each in source.reading.classes or ()}
        occurring = set(map(class_key, seen[name]))
        blind = name not in scored and occurring.isdisjoint(listed)
        others = sorted(occurring - listed.keys())
        for key, absent in listed.items():
            if key in occurring or not (blind or isinstance(absent, str)):
                continue
            problem = f"class {str(absent)!r} of source {name} never occurs in the data"
            occur = ", ".join(sorted(seen[name])[:30])
            if not occur:
                yield f"{problem}, which holds no detections"
            elif blind or difflib.get_close_matches(key, others, 1, 0.8):
                raise InputError(f"{problem}; list classes that do: {occur}")
            else:
                yield f"{problem}; these do: {occur}"
