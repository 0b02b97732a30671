"""Extracting many recordings in order: from the cache, on this machine's cores, or on Dask."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

from decision_node.core.policy import Policy
from decision_node.data.cache import Cache, Room, digest_of, fingerprint_of, state_of
from decision_node.data.extraction import Extraction, extract
from decision_node.data.request import Request
from decision_node.data.scene_run import SceneRun
from decision_node.errors import InputError, require
from decision_node.recording import DataOptions

POOL_WORTH_BYTES = 20 << 20
POOL_WORTH_RECORDINGS = 100
"""With less to read than either, starting processes takes longer than it saves."""
CONNECT_TIMEOUT_S = 10

Outcome = Extraction | InputError
T = TypeVar("T")


@dataclass(frozen=True)
class _Job:
    path: Path
    fingerprint: str | None
    cached_key: str | None


def extract_all(
    paths: Sequence[Path], options: DataOptions, given: Policy | None
) -> Generator[Outcome, None, None]:
    """Each recording as the policy scores it, or why it cannot. Only a few are held at a time."""
    # A scene takes longer to run than its recording takes to read, and is never cached.
    has_scene = given and any(source.has_state for source in given.sources.values())
    task = partial(_run_scene, given) if given and has_scene else None
    with closing(extract_each(paths, options, given, task)) as results:
        for outcome, run in results:
            try:
                yield outcome if isinstance(outcome, InputError) else outcome.scored(given, run)
            except InputError as error:
                yield error


def extract_each(
    paths: Sequence[Path],
    options: DataOptions,
    given: Policy | None,
    task: Callable[[Extraction], T] | None = None,
) -> Generator[tuple[Outcome, T | None], None, None]:
    """Each recording before it is scored, with what a slow ``task`` makes of it on a worker."""
    request = Request.of(given, options)
    cache = Cache.open(request) if options.cache else None
    jobs = [_plan(path, cache) for path in paths]
    with ExitStack() as cleanup:
        work = [job.path for job in jobs if task or not job.cached_key]
        executor, workers = _start(work, options, cleanup)
        outcomes = _extracted(jobs, request, cache, executor, workers)
        if task and executor:
            yield from _on_workers(outcomes, task, executor, workers)
        else:
            yield from (_joined(each, task and _attempt(task, each)) for each in outcomes)


def _extracted(
    jobs: Sequence[_Job],
    request: Request,
    cache: Cache | None,
    executor: Executor | None,
    workers: int,
) -> Iterator[Outcome]:
    room, unsent = Room(), iter([job.path for job in jobs if not job.cached_key])
    sent: deque[Future[tuple[Outcome, str | None]]] = deque()
    for job in jobs:
        if cache and job.cached_key and (found := cache.load(job.cached_key, job.path)):
            yield found
            continue
        if executor and not job.cached_key:
            for path in islice(unsent, 2 * workers - len(sent)):
                sent.append(executor.submit(_read, path.absolute(), _anywhere(request), cache))
            outcome, key = _wait(sent.popleft(), job.path)
            outcome = _at(job.path, outcome)
        else:
            outcome, key = _read(job.path, request, cache)
        if cache and key and isinstance(outcome, Extraction):
            cache.store(key, outcome, job.fingerprint, room)
        yield outcome


def _on_workers(
    outcomes: Iterable[Outcome], task: Callable[[Extraction], T], executor: Executor, workers: int
) -> Iterator[tuple[Outcome, T | None]]:
    waiting: deque[tuple[Outcome, Future[T | InputError]]] = deque()

    def first() -> tuple[Outcome, T | None]:
        outcome, future = waiting.popleft()
        if isinstance(outcome, InputError):
            return outcome, None
        return _joined(outcome, _wait(future, outcome.recording.path))

    for outcome in outcomes:
        waiting.append((outcome, executor.submit(_attempt, task, outcome)))
        if len(waiting) > workers:
            yield first()
    while waiting:
        yield first()


def _attempt(task: Callable[[Extraction], T], outcome: Outcome) -> T | InputError:
    try:
        return outcome if isinstance(outcome, InputError) else task(outcome)
    except InputError as error:
        return error


def _joined(outcome: Outcome, result: T | InputError | None) -> tuple[Outcome, T | None]:
    return (result, None) if isinstance(result, InputError) else (outcome, result)


def _run_scene(given: Policy, found: Extraction) -> SceneRun | None:
    return found.run_scene(given) if found.needs_scene_run(given) else None


def _plan(path: Path, cache: Cache | None) -> _Job:
    fingerprint = fingerprint_of(path) if cache else None
    return _Job(path, fingerprint, cache.linked_key(fingerprint) if cache and fingerprint else None)


def _read(path: Path, request: Request, cache: Cache | None) -> tuple[Outcome, str | None]:
    """A worker's task: the outcome and its cache key. It stores nothing."""
    try:
        before = state_of(path)
        digest = digest_of(path)
        key = cache.key(path, digest) if cache else None
        found = cache.load(key, path) if cache and key else None
        found = found or extract(path, digest, request)
        # A recording that grew while it was read is not what its digest names.
        return found, key if state_of(path) == before else None
    except OSError as error:
        return InputError(f"cannot read {error.filename or path}: {error.strerror}"), None
    except InputError as error:
        return error, None


def _anywhere(request: Request) -> Request:
    return replace(request, msg_path=tuple(folder.absolute() for folder in request.msg_path))


def _wait(future: Future[T], path: Path) -> T:
    try:
        return future.result()
    except Exception as error:  # Pools and clusters each have their own ways to lose a worker.
        raise InputError(
            f"the worker that read {path} failed ({error!r:.200}); try --jobs 1 on this machine"
        ) from error


def _at(path: Path, outcome: Outcome) -> Outcome:
    """Workers have working folders of their own; the user's path goes back in."""
    if isinstance(outcome, InputError):
        return InputError(str(outcome).replace(str(path.absolute()), str(path)))
    return replace(outcome, recording=replace(outcome.recording, path=path))


def _start(
    paths: Sequence[Path], options: DataOptions, cleanup: ExitStack
) -> tuple[Executor | None, int]:
    """Somewhere to read these recordings and its number of workers; None for this process."""
    if options.scheduler:
        return _connect(options.scheduler, cleanup)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    workers = min(options.jobs or cores or 1, len(paths))
    if workers < 2 or not (options.jobs or _is_much(paths)):
        return None, 1
    # Forking would copy the locks of the progress bar's and DuckDB's threads.
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(workers, context, _end_with_parent)
    cleanup.callback(pool.shutdown, cancel_futures=True)
    return pool, workers


def _end_with_parent() -> None:
    """Ctrl-C ends a worker without a traceback, and a killed command leaves none behind."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()


def _is_much(paths: Sequence[Path]) -> bool:
    if len(paths) >= POOL_WORTH_RECORDINGS:
        return True
    with suppress(OSError):
        files = [file for path in paths for file in (path.iterdir() if path.is_dir() else [path])]
        return sum(file.stat().st_size for file in files) >= POOL_WORTH_BYTES
    return False


def _connect(address: str, cleanup: ExitStack) -> tuple[Executor, int]:
    distributed = require("distributed", "--scheduler", "pip install 'dask[distributed]'")
    try:
        client = distributed.Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {address}; check the address, such as tcp://HOST:8786"
        ) from error
    cleanup.enter_context(client)
    try:
        client.wait_for_workers(1, timeout=CONNECT_TIMEOUT_S)
    except TimeoutError as error:
        raise InputError(f"{address} has no workers; run: dask worker {address}") from error
    return client.get_executor(pure=False), sum(client.nthreads().values())
