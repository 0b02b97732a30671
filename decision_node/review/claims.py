"""Which case each labeller has open, so that no two work on one at the same time.

Each keeps a small file beside the label files. It is only a hint: if it cannot be written or read,
two people answer one case, which then counts towards their kappa.
"""

from __future__ import annotations

import time
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

LASTS_S = 15
"""An open page renews its claim every few seconds."""
_PREFIX = ".review-open-"


class Claims:
    def __init__(self, folders: Iterable[Path], me: str) -> None:
        self._folders = set(folders)
        self._name = f"{_PREFIX}{zlib.crc32(me.encode(errors='replace')):08x}"
        self._own: Path | None = None

    def claim(self, labels: Path, case_id: str) -> None:
        path = labels.with_name(self._name)
        if path != self._own:
            self.release()
        with suppress(OSError):
            path.write_text(f"{labels.name}/{case_id}", "utf-8", "surrogateescape")
            self._own = path

    def release(self) -> None:
        if self._own:
            with suppress(OSError):
                self._own.unlink()
        self._own = None

    def of_others(self) -> set[tuple[Path, str]]:
        """Each as a label file and a case's id."""
        found = set()
        for path in (path for folder in self._folders for path in folder.glob(f"{_PREFIX}*")):
            with suppress(OSError):
                if path.name != self._name and time.time() - path.stat().st_mtime < LASTS_S:
                    name, _, case_id = path.read_text("utf-8", "surrogateescape").partition("/")
                    found.add((path.parent / name, case_id))
        return found
