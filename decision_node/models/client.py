"""The node's handle on an inference process. It needs no ROS, NumPy or onnxruntime."""

from __future__ import annotations

import math
import os
import pickle
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from decision_node.core.policy import Model
from decision_node.core.units import NS_PER_S
from decision_node.messages.layout import Layout
from decision_node.models.crops import WHOLE, Crops
from decision_node.models.model_file import check_runtime, checked_sha256

Answer = Callable[[int, float, str | None], None]
"""Takes a frame's stamp, and either its score and None, or NaN and why there is no score."""

BUSY = "busy"
NICENESS = 10
LOAD_LIMIT_S = 600.0  # TensorRT builds its engine while it loads.
MIN_HANG_S = 2.0
HANG_P95S = 10
RESTART_DELAYS_S = (0.1, 1.0, 5.0, 30.0)
_POLL_S = 0.1


class Channel:
    """Python values between the node and its inference process, over a private socket pair.

    Both directions obey the socket's timeout: a hung peer does not read either.
    """

    def __init__(self, end: socket.socket) -> None:
        self._end = end

    def send(self, value: object) -> None:
        self._end.sendall(pickle.dumps(value))

    def receive(self) -> Any:
        # The two sides take turns, so a buffer never holds the start of the next value.
        with self._end.makefile("rb") as stream:
            try:
                return pickle.load(stream)
            except pickle.UnpicklingError as error:
                raise EOFError from error

    def exchange(self, request: object, timeout_s: float) -> Any:
        self._end.settimeout(timeout_s)
        self.send(request)
        return self.receive()


class _ImageJob(NamedTuple):
    stamp_ns: int
    image: bytes
    crops: Crops


class Verifier:
    """Scores images in a process of its own, and restarts that when it crashes or hangs.

    No method waits for the model. Every question is answered once, unless ``close`` comes first:
    from the caller's thread when it is refused or displaced, otherwise from the verifier's own.
    """

    def __init__(self, model: Model, image_layout: Layout, answer: Answer) -> None:
        check_runtime()
        # Pinned, so that a restart never loads a file that was replaced in the meantime.
        self._model = replace(model, path=os.path.abspath(model.path), sha256=checked_sha256(model))
        self._image_layout = image_layout
        self._answer = answer
        self._changed = threading.Condition()
        self._waiting: _ImageJob | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False
        self._failures = 0
        self.ready = False
        self.p95_ns: int | None = None
        self.problem: str | None = None
        """Why the process is down or its last answer failed."""
        self._thread = threading.Thread(target=self._supervise, name="verifier", daemon=True)
        self._thread.start()

    def ask(self, stamp_ns: int, image: bytes, crops: Crops = WHOLE) -> None:
        """Queue an image message. It displaces any other that has not started."""
        with self._changed:
            ready, displaced = self.ready, self._waiting
            if ready:
                self._waiting = _ImageJob(stamp_ns, image, crops)
                self._changed.notify()
        if not ready:
            self._answer(stamp_ns, math.nan, self.problem or "the model is still loading")
        elif displaced:
            self._answer(displaced.stamp_ns, math.nan, BUSY)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
            if self._process:
                self._process.kill()
        self._thread.join(_POLL_S)  # Time to reap it; one stuck in a driver must not hold the node.

    def _supervise(self) -> None:
        while not self._closed:
            try:
                with self._started() as (process, channel):
                    self._serve(process, channel)
            except OSError as error:
                self._go_down(f"cannot start the inference process: {error}")
            delay_s = RESTART_DELAYS_S[min(self._failures, len(RESTART_DELAYS_S) - 1)]
            self._failures += 1
            with self._changed:
                self._changed.wait_for(lambda: self._closed, delay_s)

    @contextmanager
    def _started(self) -> Iterator[tuple[subprocess.Popen[bytes], Channel]]:
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-m", "decision_node.models.worker"],
                    stdin=theirs.fileno(),
                    cwd=Path(__file__).parents[2],  # Where -m finds this copy of the package.
                    start_new_session=True,  # Ctrl-C is for the node, which then ends this.
                )
            try:
                os.setpriority(os.PRIO_PROCESS, process.pid, os.nice(0) + NICENESS)
                with self._changed:
                    self._process = process
                    if self._closed:
                        process.kill()
                yield process, Channel(ours)
            finally:
                process.kill()
                process.wait()

    def _serve(self, process: subprocess.Popen[bytes], channel: Channel) -> None:
        """Run one process until it fails or the verifier closes."""
        job, limit_s = None, LOAD_LIMIT_S
        try:
            p95_ns, refusal = channel.exchange((self._model, self._image_layout), limit_s)
            if refusal:
                self._go_down(refusal)
                return
            self.p95_ns, self.problem, self.ready = p95_ns, None, True
            while job := self._next_job(process):
                limit_s = max(MIN_HANG_S, HANG_P95S * len(job.crops) * p95_ns / NS_PER_S)
                score, self.problem = channel.exchange((job.image, job.crops), limit_s)
                self._failures = 0
                self._answer(job.stamp_ns, score, self.problem)
        except TimeoutError:
            self._go_down(f"the inference process hung for {limit_s:.0f} s and is restarting", job)
            return
        except (EOFError, OSError):
            pass
        self._go_down("the inference process died and is restarting", job)

    def _next_job(self, process: subprocess.Popen[bytes]) -> _ImageJob | None:
        with self._changed:
            while not self._closed and process.poll() is None:
                if job := self._waiting:
                    self._waiting = None
                    return job
                self._changed.wait(_POLL_S)
        return None

    def _go_down(self, problem: str, running: _ImageJob | None = None) -> None:
        with self._changed:
            self.ready = False
            if self._closed:
                return
            self.problem = problem
            waiting, self._waiting = self._waiting, None
        for job in filter(None, (running, waiting)):
            self._answer(job.stamp_ns, math.nan, problem)
