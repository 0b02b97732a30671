"""Tuning for notebooks: arrays in, a typed result out."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from decision_node.core.policy import Policy
from decision_node.errors import InputError
from decision_node.recording import Dataset, Floats, Frames, Ints, Label, Recording
from decision_node.tables.scores import DEFAULT_COLUMN, default_policy
from decision_node.tables.times import MAX_TIME_S
from decision_node.tables.timing import label_stretches
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.tune import Tuning, tune


def calibrate(
    scores: ArrayLike | Mapping[str, ArrayLike],
    labels: ArrayLike,
    requirements: Requirements | None = None,
    *,
    times_s: ArrayLike | None = None,
    recordings: ArrayLike | None = None,
    policy: Policy | None = None,
) -> Tuning:
    """Tune a policy as ``decision-node calibrate`` does on a table, with one value per frame.

    Args:
        scores: From 0 to 1, with 0 for no detection; or such an array for each source, by name.
        labels: 1 or True for hazard, 0 or False for clear, NaN for unlabelled.
        requirements: The floors and the certificate; by default those of the command.
        times_s: Seconds within each recording. Without them there is no debounce and no hold.
        recordings: The name of each frame's recording.
        policy: The starting policy, which gives the topics, the trigger and the hold.

    Raises:
        InputError: For bad input. When nothing qualifies, the result says so instead.
    """
    if not isinstance(policy, Policy | None):
        raise InputError(f"policy is {policy!r}; give a Policy, such as load_policy(path)")
    dataset = as_dataset(scores, labels, times_s, recordings, policy)
    return tune(dataset, requirements or Requirements())


def as_dataset(
    scores: ArrayLike | Mapping[str, ArrayLike],
    labels: ArrayLike,
    times_s: ArrayLike | None = None,
    recordings: ArrayLike | None = None,
    policy: Policy | None = None,
) -> Dataset:
    label = _labels(labels)
    columns = _scores(scores, policy, len(label))
    time_s = None
    if times_s is not None:
        if np.asarray(times_s).dtype.kind in "mM":  # As numbers, these count in their own unit.
            raise InputError("times_s holds dates or durations; convert them to seconds")
        time_s = _column(times_s, "times_s", len(label))
        _refuse(~(np.abs(time_s) < MAX_TIME_S), time_s, "times_s", "use seconds")
    groups = {"data": np.arange(len(label))}
    if recordings is not None:
        names, code = np.unique(
            _column(recordings, "recordings", len(label), str), return_inverse=True
        )
        members = np.split(np.argsort(code, kind="stable"), np.bincount(code).cumsum()[:-1])
        groups = dict(zip(names.tolist(), members, strict=True))
    parts = [_recording(name, rows, columns, label, time_s) for name, rows in groups.items()]
    return Dataset(tuple(parts), policy or default_policy(parts))


def _recording(
    name: str,
    rows: Ints,
    columns: Mapping[str, Floats],
    label: NDArray[np.int8],
    time_s: Floats | None,
) -> Recording:
    time_ns = None
    if time_s is not None:
        rows = rows[np.argsort(time_s[rows], kind="stable")]
        time_ns = np.rint((time_s[rows] - time_s[rows[0]]) * 1e6).astype(np.int64) * 1000
        if not np.diff(time_ns).all():
            raise InputError(f"times_s repeat within {name!r}; name each frame's recording")
    frames = {s: Frames(score[rows], label[rows], time_ns, time_ns) for s, score in columns.items()}
    digest = hashlib.sha256(b"".join(part.score.tobytes() for part in frames.values())).hexdigest()
    return Recording(name, Path(name), digest, frames, *label_stretches(time_ns, label[rows]))


def _scores(
    scores: ArrayLike | Mapping[str, ArrayLike], policy: Policy | None, length: int
) -> dict[str, Floats]:
    only = next(iter(policy.sources)) if policy else DEFAULT_COLUMN
    named = scores if isinstance(scores, Mapping) else {only: scores}
    if not named or (policy and set(named) != set(policy.sources)):
        wanted = ", ".join(policy.sources) if policy else only
        raise InputError(
            f"scores has the sources {list(named)}; give an array for each of {wanted}"
        )
    columns = {name: _column(values, "scores", length) for name, values in named.items()}
    for score in columns.values():
        _refuse(
            ~((score >= 0) & (score <= 1)), score, "scores", "use 0 to 1, and 0 for no detection"
        )
    return columns


def _labels(labels: ArrayLike) -> NDArray[np.int8]:
    values = _column(labels, "labels")
    unlabelled = np.isnan(values)
    _refuse(~(unlabelled | (values == 0) | (values == 1)), values, "labels", "use 1, 0 or NaN")
    return np.where(unlabelled, Label.UNLABELLED, values).astype(np.int8)


def _column(
    values: ArrayLike, name: str, length: int | None = None, kind: type = float
) -> NDArray[Any]:
    try:
        column: NDArray[Any] = np.asarray(values, kind)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array of numbers: {error}") from error
    if column.ndim != 1 or not column.size or length not in (None, len(column)):
        raise InputError(f"{name} has the shape {column.shape}; give one value for each frame")
    return column


def _refuse(wrong: NDArray[np.bool_], values: Floats, name: str, fix: str) -> None:
    if wrong.any():
        raise InputError(f"{name}[{wrong.argmax()}] is {values[wrong.argmax()]:g}; {fix}")
