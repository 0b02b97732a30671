"""Child processes that never outlive their parent."""

from __future__ import annotations

import ctypes
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from decision_node.errors import InputError

_GRACE_S = 10.0
_PR_SET_PDEATHSIG = 1


class Processes:
    """Python modules run by name, each with its output in a scratch file. Ends them on exit."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self._environment = {**os.environ, **(environment or {})}
        self._logs = tempfile.TemporaryDirectory(prefix="decision_node_")
        self.running: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Processes:
        return self

    def __exit__(self, *_: object) -> None:
        for child in self.running.values():
            child.terminate()
        deadline = time.monotonic() + _GRACE_S
        for child in self.running.values():
            with suppress(subprocess.TimeoutExpired):
                child.wait(max(deadline - time.monotonic(), 0))
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
        self._logs.cleanup()

    def start(self, name: str, module: str, *arguments: str) -> None:
        prctl = ctypes.CDLL(None).prctl
        with Path(self._logs.name, name).open("wb") as log:
            self.running[name] = subprocess.Popen(
                [sys.executable, "-m", module, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self._environment,
                # Ctrl-C reaches only the parent. Should that be killed, the kernel ends the child.
                start_new_session=True,
                preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
            )

    def check(self) -> None:
        """Raise, with its last words, if one has ended."""
        for name, child in self.running.items():
            if child.poll() is not None:
                lines = Path(self._logs.name, name).read_text(errors="replace").strip().split("\n")
                words = lines[-1].removeprefix("error: ") or "it said nothing"
                raise InputError(f"the {name} ended with code {child.returncode}: {words}")
