"""The lock beside a specification: what was frozen, how often, and the holdout's one opening.

It holds the SHA-256 of the specification and of every recording, label file, policy and model.
Freezing again is allowed, and every later report lists it, but gives no second opening.
"""

from __future__ import annotations

import fcntl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timezone
from pathlib import Path

import yaml

from decision_node.core.policy_schema import TEXT, listing, mapping
from decision_node.documents import MAX_BYTES, read_yaml, validate
from decision_node.errors import InputError
from decision_node.files import write_atomically

FORMAT = 1
_NAMED = 5
"""How many of the changed files a message or the history names."""

_SCHEMA = mapping(
    ("format", "freezes", "hashes"),
    format={"const": FORMAT},
    freezes=listing(mapping(("at", "changes"), at=TEXT, changes=listing(TEXT, 0)), 1, 10_000),
    opening=mapping(
        ("at", "candidate", "freezes", "failures"),
        at=TEXT,
        candidate=TEXT,
        freezes={"type": "integer"},
        failures={**listing(TEXT, 0), "type": ["array", "null"]},
    ),
    hashes={"type": "object", "additionalProperties": TEXT},
)


@dataclass(frozen=True)
class Freeze:
    at: str
    changes: list[str]
    """Since the freeze before it."""


@dataclass(frozen=True)
class Opening:
    at: str
    candidate: str
    freezes: int
    """How often the specification had been frozen by then."""
    failures: list[str] | None = None
    """Empty when the holdout confirmed it, and None when the run ended before its result."""


@dataclass(frozen=True)
class Lock:
    freezes: tuple[Freeze, ...]
    hashes: Mapping[str, str]
    """By path from the specification's folder, so that the folder can be moved."""
    opening: Opening | None = None


def lock_path(spec: Path) -> Path:
    return spec.with_suffix(".lock" if spec.suffix in (".yaml", ".yml") else f"{spec.suffix}.lock")


def read_lock(spec: Path) -> Lock | None:
    if not (path := lock_path(spec)).exists():
        return None
    try:
        document = read_yaml(path, "lock")
        validate(document, _SCHEMA, str(path))
    except InputError as error:
        raise InputError(f"{error}; restore the lock from version control") from error
    opening = Opening(**document["opening"]) if "opening" in document else None
    return Lock(tuple(Freeze(**each) for each in document["freezes"]), document["hashes"], opening)


def freeze(spec: Path, hashes: Mapping[str, str]) -> Lock:
    """Freezing again keeps the history and the opening. With nothing changed, it does nothing."""
    with _exclusive(spec):
        if not (lock := read_lock(spec)):
            return _write(spec, Lock((Freeze(_now(), []),), hashes))
        if changes := _changes(lock.hashes, hashes):
            freezes = (*lock.freezes, Freeze(_now(), changes))
            return _write(spec, replace(lock, freezes=freezes, hashes=hashes))
        return lock


def check_unchanged(spec: Path, lock: Lock, hashes: Mapping[str, str]) -> None:
    if changes := _changes(lock.hashes, hashes):
        raise InputError(
            f"since {spec} was frozen, {', '.join(changes)}; undo that, or use --freeze again, "
            "which the report will show"
        )


def check_unopened(spec: Path, lock: Lock) -> None:
    if opening := lock.opening:
        raise InputError(
            f"the holdout of {spec} was already opened on {opening.at}, for {opening.candidate}, "
            "and opens only once; write a new specification with a holdout that nobody has seen"
        )


def record_opening(spec: Path, hashes: Mapping[str, str], candidate: str) -> None:
    """Before the holdout is scored, so that an interrupted look still counts as one."""
    with _exclusive(spec):
        lock = _existing(spec)
        check_unchanged(spec, lock, hashes)
        check_unopened(spec, lock)
        _write(spec, replace(lock, opening=Opening(_now(), candidate, len(lock.freezes))))


def record_result(spec: Path, failures: list[str]) -> Lock:
    with _exclusive(spec):
        lock = _existing(spec)
        opening = lock.opening and replace(lock.opening, failures=failures)
        return _write(spec, replace(lock, opening=opening))


def _existing(spec: Path) -> Lock:
    if not (lock := read_lock(spec)):
        raise InputError(f"{lock_path(spec)} has gone; restore it from version control")
    return lock


def _changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    changes = [
        f"{name} {'was added' if name not in old else 'changed' if name in new else 'was removed'}"
        for name in {**new, **old}
        if old.get(name) != new.get(name)
    ]
    more = len(changes) - _NAMED
    return changes[:_NAMED] + [f"{more:,} more files differ"] * (more > 0)


def _write(spec: Path, lock: Lock) -> Lock:
    opening = {"opening": asdict(lock.opening)} if lock.opening else {}
    freezes = [asdict(each) for each in lock.freezes]
    document = {"format": FORMAT, "freezes": freezes, **opening, "hashes": dict(lock.hashes)}
    text = yaml.safe_dump(document, sort_keys=False)  # A line for each file suits a diff.
    if len(text) > MAX_BYTES * 0.9 and not lock.opening:  # The rest is room for the opening.
        raise InputError(f"{len(lock.hashes):,} files are too many for a lock; use fewer")
    write_atomically(lock_path(spec), text)
    return lock


@contextmanager
def _exclusive(spec: Path) -> Iterator[None]:
    """Two runs at once must not both find the holdout unopened."""
    with spec.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _now() -> str:
    return datetime.now(timezone.utc).strftime("%Y-%m-%d %H:%M UTC")
