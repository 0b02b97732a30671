"""One person's answers in label files that others write too: saving, undoing and redoing."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timezone

from decision_node.errors import InputError
from decision_node.labels.attach import LabelReader
from decision_node.labels.label_file import Interval, editing, label_path, read_intervals
from decision_node.labels.votes import LabelPieces, merge_labels
from decision_node.recording import DataOptions, Recording
from decision_node.review.cases import WATCHED
from decision_node.review.history import Reason, read_history, remember
from decision_node.tables.layout import shared_engine

_FileState = tuple[int, int, int] | None


@dataclass(frozen=True)
class RecordingLabels:
    saved: Sequence[Interval]
    """The file beside the recording, as it is."""
    rows: Sequence[Interval]
    """All that label the recording, from any file."""
    labelled: Recording
    pieces: LabelPieces | None


class LabelStore:
    """A method that raises has changed no label file. Recordings are given by their index."""

    def __init__(self, recordings: Sequence[Recording], options: DataOptions, by: str) -> None:
        self._recordings, self._me = recordings, by.casefold()
        self._paths = [label_path(recording) for recording in recordings]
        for recording, path in zip(recordings, self._paths, strict=True):
            if recording.duration_ns is None:
                raise InputError(
                    f"{recording.path} has no times to review by; give it a time column"
                )
            if not os.access(path.parent, os.W_OK):
                raise InputError(
                    f"cannot write labels in {path.parent}; copy the recordings elsewhere"
                )
        shared_engine()  # Start it now, and not at the first key press.
        beside = {path.resolve() for path in self._paths}
        given = tuple(path for path in options.labels if path.resolve() not in beside)
        self._reader = LabelReader(replace(options, labels=given))
        self._states: dict[int, _FileState] = {}
        self.labels: dict[int, RecordingLabels] = {}
        self.changed: set[int] = set()
        """The recordings whose labels changed since the caller last emptied this."""
        self._newest: dict[int, Interval] = {}
        """In each recording that has one, a row of this person's latest answer."""
        self.refresh()

    def refresh(self) -> None:
        """Read again the files that anybody has written."""
        for index, path in enumerate(self._paths):
            try:
                found = path.stat()
                state = found.st_ino, found.st_mtime_ns, found.st_size
            except FileNotFoundError:
                state = None
            if index not in self._states or state != self._states[index]:
                saved = read_intervals(path) if state else []
                if index not in self.labels or saved != self.labels[index].saved:
                    self._adopt(index, self.checked(index, saved))
                self._states[index] = state

    def checked(self, index: int, saved: Sequence[Interval]) -> RecordingLabels:
        """Raises whatever the other commands would say against a file with these rows."""
        recording = self._recordings[index]
        rows = self._reader.rows(recording, saved)
        (labelled,), _, pieces = merge_labels([recording], [rows], None)
        return RecordingLabels(list(saved), rows, labelled, pieces[0] if pieces else None)

    def next_at(self) -> str:
        """Now, or just after this person's last answer: a later answer must overrule it."""
        now_s = max(datetime.now(timezone.utc).timestamp(), self._newest_s() + 0.002)
        return datetime.fromtimestamp(now_s, timezone.utc).isoformat(timespec="milliseconds")

    @contextmanager
    def editing(self, index: int) -> Iterator[list[Interval]]:
        with editing(self._paths[index]) as saved:
            yield saved
            labels = self.checked(index, saved)
        self._adopt(index, labels)

    def put(self, index: int, saved: list[Interval], rows: Sequence[Interval]) -> None:
        """While ``editing``, add an answer in place of this person's earlier one to its case."""
        case = rows[0].case
        earlier = [] if case.startswith(WATCHED) else self._answering(index, saved, case)
        if earlier:
            remember(self._paths[index], Reason.REPLACED, rows[0].at, earlier)
        saved[:] = [*(row for row in saved if row not in earlier), *rows]

    def undo(self) -> tuple[int, Interval] | None:
        """Take back the latest answer, of any session. Returns its recording and a row of it."""
        self.refresh()
        if not self._newest:
            return None
        index, last = max(self._newest.items(), key=lambda pair: pair[1].made_s)
        path = self._paths[index]
        with self.editing(index) as saved:
            rows = [row for row in self._answering(index, saved, last.case) if row.at == last.at]
            if not rows:
                raise InputError(f"{path} has just been changed; try again")
            # A spreadsheet may have written the same time in another way.
            replaced = [
                removal.rows
                for removal in read_history(path)
                if removal.reason is Reason.REPLACED
                and replace(last, at=removal.answer_at).made_s == last.made_s
                and self._answering(index, removal.rows, last.case)
            ]
            remember(path, Reason.UNDONE, last.at, rows)
            saved[:] = [row for row in saved if row not in rows]
            saved += replaced[-1] if replaced else ()
        return index, last

    def redo(self) -> tuple[int, Interval] | None:
        """Bring back the answer that was undone last, unless another was given since."""
        self.refresh()
        newest_s = self._newest_s()
        undone = [
            (removal.removed_at, -removal.rows[0].made_s, index, removal.rows)
            for index, path in enumerate(self._paths)
            for removal in read_history(path)
            if removal.reason is Reason.UNDONE
            and self._answering(index, removal.rows, removal.rows[0].case)
            and removal.rows[0].made_s >= newest_s
            and removal.rows[0] not in self.labels[index].saved
        ]
        if not undone:
            return None
        *_, index, rows = max(undone, key=lambda each: each[:3])
        with self.editing(index) as saved:
            self.put(index, saved, rows)
        return index, rows[0]

    def _newest_s(self) -> float:
        return max((row.made_s for row in self._newest.values()), default=0.0)

    def _answering(self, index: int, rows: Sequence[Interval], case: str | None) -> list[Interval]:
        """This person's rows for one case, or for any."""
        name = self._recordings[index].name
        return [
            row
            for row in rows
            if row.case
            and case in (row.case, None)
            and row.labeller == self._me
            and row.is_about(name)
        ]

    def _adopt(self, index: int, labels: RecordingLabels) -> None:
        self.labels[index] = labels
        self.changed.add(index)
        self._newest.pop(index, None)
        if mine := self._answering(index, labels.saved, None):
            self._newest[index] = max(reversed(mine), key=lambda row: row.made_s)
