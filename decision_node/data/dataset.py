"""A command's DATA, loaded and checked as a whole: bags, rollouts, their folders, or tables."""

from __future__ import annotations

import difflib
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from decision_node.core.policy import Policy, Reading
from decision_node.data.bags.files import ANNOTATIONS, find_recordings, is_bag_file
from decision_node.data.extraction import own_policy, readings_of
from decision_node.data.scene_run import same_scene
from decision_node.data.workers import extract_all
from decision_node.errors import IMPORT_ADVICE, InputError
from decision_node.labels import label_file
from decision_node.labels.attach import LabelReader, apply_labels
from decision_node.messages.classes import class_key
from decision_node.messages.definitions import check_folders
from decision_node.policy_file import load_policy, policy_id
from decision_node.recording import DataOptions, Dataset, Recording
from decision_node.tables.scores import FOLDER_TABLE, is_table, read_tables

_TABLE_OPTIONS = (
    "score_column",
    "label_column",
    "group_column",
    "time_column",
    "verifier_column",
    "score_ms",
    "verifier_ms",
)
_OTHER_TABLES = (".xlsx", ".xls", ".ods", ".numbers")
RECORDED_MOTION = (
    "the robot moves as it was recorded, and not as this policy would have slowed and stopped it; "
    "so its stops are estimates, and its time lost to slowing is unknown"
)

Progress = Callable[[int, int], None]
"""Told how many recordings have been read, and of how many."""
_OPENING_FRAMES = 1000
_TELLING_SCORES = 20
"""With fewer distinct scores, as in an empty aisle, two recordings may be alike by chance."""


def load_dataset(
    paths: Sequence[Path], options: DataOptions, progress: Progress | None = None
) -> Dataset:
    """All of DATA under one policy, labelled, or an ``InputError`` that says why not."""
    notes: list[str] = []
    found = list(_read(paths, options, progress, notes))
    policy = _shared_policy(found)
    recordings = [recording for recording, _ in found]
    notes += _check_detectors(recordings, policy, options.mix_detectors)
    notes += _check_twins(recordings, next(iter(policy.sources)))
    recordings, label_notes = apply_labels(recordings, options)
    read_by = None if is_table(recordings[0].path) else options
    return Dataset(tuple(recordings), policy, (*notes, *label_notes), read_by)


def iter_recordings(
    paths: Sequence[Path],
    options: DataOptions,
    progress: Progress | None = None,
    notes: list[str] | None = None,
) -> Iterator[tuple[Recording, Policy]]:
    """Each labelled recording with the policy it was read by; a fleet's need not agree.

    What the user must be told is added to ``notes``, and is complete at the end.
    """
    notes = [] if notes is None else notes
    labels = LabelReader(options)

    def labelled(found: Sequence[tuple[Recording, Policy]]) -> Iterator[tuple[Recording, Policy]]:
        recordings, policies = zip(*found, strict=True)
        return zip(labels.apply(recordings), policies, strict=True)

    if options.min_kappa is None:
        for pair in _read(paths, options, progress, notes):
            yield from labelled([pair])
    else:
        # A model's agreement with people is measured over all the recordings at once. Their
        # detections are too many to hold, so those are read again, one recording at a time.
        bare = list(_read(paths, replace(options, keep_detections=False), progress, notes))
        again = _read(paths, options, None, [])
        for (recording, policy), (whole, _) in zip(labelled(bare), again, strict=False):
            yield replace(recording, detections=whole.detections), policy
    notes += labels.finish()


def _read(
    paths: Sequence[Path], options: DataOptions, progress: Progress | None, notes: list[str]
) -> Iterator[tuple[Recording, Policy]]:
    # A shell's `rollouts/*` also names the label files, which are found by themselves.
    paths = [path for path in paths if not path.name.endswith(label_file.SUFFIX)]
    if not paths:
        raise InputError("no DATA was given; name recordings, folders of them, or score tables")
    given = load_policy(options.policy) if options.policy else None
    if sheet := next((p for p in paths if p.suffix.lower() in _OTHER_TABLES and p.is_file()), None):
        raise InputError(f'{sheet} is not read as a table; save it as "CSV UTF-8", ending in .csv')
    if text := next((p for p in paths if p.suffix.lower() in ANNOTATIONS and p.is_file()), None):
        raise InputError(
            f"{text} is not DATA; {IMPORT_ADVICE} (a score table's name ends in .csv or .jsonl)"
        )
    paths = list(map(_table_or_itself, paths))
    tables = [path for path in paths if is_table(path)]
    bags = find_recordings([path for path in paths if not is_table(path)])
    if tables and bags:
        raise InputError(
            f"{tables[0]} is a table and {bags[0]} a recording; give only tables or only "
            "recordings, and a file of labels with --labels"
        )
    found = (
        _read_tables(tables, options, given, notes)
        if tables
        else _read_bags(bags, options, given, progress, notes)
    )
    repeats = _Repeats()
    with closing(found):
        for recording, policy in found:
            repeats.check(recording)
            if not options.keep_detections:
                recording = replace(recording, detections={})
            yield (
                recording,
                policy if options.hold_s is None else replace(policy, hold_s=options.hold_s),
            )


def _table_or_itself(path: Path) -> Path:
    """A folder that ``import`` filled with a table is DATA, as one with recordings is."""
    table = path / FOLDER_TABLE
    if not os.path.isfile(table):
        return path
    others = (each for each in path.iterdir() if each != table)
    return path if any(p.is_dir() or is_bag_file(p) or is_table(p) for p in others) else table


def _read_tables(
    paths: Sequence[Path], options: DataOptions, given: Policy | None, notes: list[str]
) -> Generator[tuple[Recording, Policy], None, None]:
    if options.label_topic:
        raise InputError(f"{paths[0]} is a table, which has no topics; use --label-column")
    for name, source in given.sources.items() if given else ():
        if source.has_state:
            key = "zone: stopping_path" if source.follows_robot else "tracking"
            raise InputError(
                f"{paths[0]} is a table, which has no places, so its scores are not those that "
                f"{name} gives with {key}; give recordings, or a policy without it"
            )
    tables, policy = read_tables(paths, options, given, notes)
    yield from ((recording, policy) for table in tables for recording in table)


def _read_bags(
    paths: Sequence[Path],
    options: DataOptions,
    given: Policy | None,
    progress: Progress | None,
    notes: list[str],
) -> Generator[tuple[Recording, Policy], None, None]:
    for name in _TABLE_OPTIONS:
        if getattr(options, name):
            raise InputError(
                f"--{name.replace('_', '-')} is for tables, and {paths[0]} is a recording; drop it"
            )
    check_folders(options.msg_path)
    seen: dict[str, set[str]] = defaultdict(set)
    scored: set[str] = set()
    warned: dict[str, list[str]] = defaultdict(list)
    skipped = []
    with closing(extract_all(paths, options, given)) as outcomes:
        for done, outcome in enumerate(outcomes, 1):
            if progress:
                progress(done, len(paths))
            if isinstance(outcome, InputError):
                skipped.append(outcome)
                if not options.skip_bad or len(skipped) == len(paths):
                    raise skipped[0] from skipped[0].__cause__
                notes.append(f"skipped: {outcome}")
                continue
            recording = outcome.recording
            notes += [f"{recording.path}: {note}" for note in outcome.notes]
            for warning in dict.fromkeys(outcome.warnings):
                warned[warning].append(recording.name)
            if given and given.follows_robot and not _was_run_with(recording, given):
                warned[RECORDED_MOTION].append(recording.name)
            for name, source in given.sources.items() if given else ():
                seen[name].update(_classes_in(recording, source.reading))
            scored.update(name for name, each in recording.frames.items() if (each.score > 0).any())
            yield recording, given or own_policy(recording)
    for warning, (first, *others) in warned.items():
        notes.append(f"{first}{f' and {len(others):,} more' if others else ''}: {warning}")
    if given:
        notes += _check_classes(given, seen, scored)


def _was_run_with(recording: Recording, policy: Policy) -> bool:
    policies = recording.rollout.policies if recording.rollout else ()
    return {policy_id(own) for _, own in policies} == {policy_id(policy)}


class _Repeats:
    """Refuses data that is given twice: it would count twice, and leak between folds."""

    def __init__(self) -> None:
        self._paths: dict[str, Path] = {}

    def check(self, recording: Recording) -> None:
        identity = recording.rollout.id if recording.rollout else recording.digest
        if first := self._paths.get(identity):
            what = "is given twice" if first == recording.path else f"is a copy of {first}"
            raise InputError(f"{recording.path} {what}; give each recording once")
        self._paths[identity] = recording.path


def _shared_policy(found: Sequence[tuple[Recording, Policy]]) -> Policy:
    """The newest rollout's policy, provided that all of them read their sources alike."""
    newest, policy = max(found, key=lambda pair: pair[0].wall_start_ns or 0)
    for recording, own in found:
        if readings_of(own) != readings_of(policy):
            raise InputError(
                f"{recording.path} and {newest.path} were recorded with different sources, classes "
                "or zones; give --policy FILE to read them alike"
            )
        if not same_scene(own, policy):
            raise InputError(
                f"{recording.path} and {newest.path} were recorded with different robots, mounts "
                "or tracking; give --policy FILE to score them alike"
            )
    return policy


def _check_detectors(recordings: Sequence[Recording], policy: Policy, mix: bool) -> Iterator[str]:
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


def _check_twins(recordings: Sequence[Recording], source: str) -> Iterator[str]:
    """A converted bag or a table saved again is no copy by its bytes, but is by its scores."""
    first: dict[bytes, Recording] = {}
    for recording in recordings:
        opening = recording.frames[source].score[:_OPENING_FRAMES]
        twin = first.setdefault(opening.tobytes(), recording)
        if twin is not recording and len(set(opening.tolist())) >= _TELLING_SCORES:
            yield (
                f"{recording.name} ({recording.path}) begins with the same scores as {twin.name} "
                f"({twin.path}); if it is a copy, its events count twice and no bound holds"
            )
            return


def _classes_in(recording: Recording, reading: Reading) -> set[str]:
    found = recording.detections_of(reading)
    classes = found.classes if found else ()
    return {str(word) for each in classes for word in (each.name, each.number) if word is not None}


def _check_classes(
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
