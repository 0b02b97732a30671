"""Many questions side by side, each asked once: answers are kept on disk as they arrive."""

from __future__ import annotations

import hashlib
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import TypeVar

from decision_node.core.policy import Opinion
from decision_node.data.cache import cache_root
from decision_node.judge.chat import ChatServer, NoAnswer

FORMAT = 1
MAX_FAILURES_IN_A_ROW = 8

_LINE = re.compile(rb"([0-9a-f]{64}) (hazard|clear|unsure)\n")

Tag = TypeVar("Tag")


class AnswerCache:
    """Lines of a request's SHA-256 and its answer. A request holds picture, model and prompt."""

    def __init__(self, model: str, afresh: bool) -> None:
        name = hashlib.sha256(model.encode()).hexdigest()
        self._path = cache_root() / f"judge-{FORMAT}" / f"{name}.txt"
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.touch()
        lines = () if afresh else _LINE.findall(self._path.read_bytes())
        self.answers = {key.decode(): Opinion(word.decode()) for key, word in lines}

    def add(self, key: str, opinion: Opinion) -> None:
        with self._path.open("a") as file:
            file.write(f"{key} {opinion.value}\n")
        self.answers[key] = opinion


@dataclass
class Counts:
    """Of pictures. One that was asked about and got no answer is in both counts."""

    asked: int = 0
    cached: int = 0
    failed: int = 0
    answers: Counter[Opinion] = field(default_factory=Counter)


class Asker:
    """``tell`` hears of the first failure at once, so that a long run can be ended early."""

    def __init__(
        self, server: ChatServer, cache: AnswerCache, parallel: int, tell: Callable[[str], None]
    ) -> None:
        self.counts = Counts()
        self.gave_up: str | None = None
        """The last failure, once the server has failed too often to be asked again."""
        self._server, self._cache, self._parallel, self._tell = server, cache, parallel, tell
        self._failures_in_a_row = 0
        self._lock = threading.Lock()

    def answers(
        self, questions: Iterable[tuple[Tag, bytes | NoAnswer]]
    ) -> Iterator[tuple[Tag, Opinion]]:
        """Each request's answer, in any order. A failure is unsure, and is never cached."""
        waiting: dict[str, tuple[Future[Opinion | NoAnswer], list[Tag]]] = {}

        def collect(until_at_most: int) -> Iterator[tuple[Tag, Opinion]]:
            while len(waiting) > until_at_most:
                wait([future for future, _ in waiting.values()], return_when=FIRST_COMPLETED)
                for key in [key for key, (future, _) in waiting.items() if future.done()]:
                    future, tags = waiting.pop(key)
                    self.counts.cached += (len(tags) - 1) * isinstance(future.result(), Opinion)
                    yield from ((tag, self._counted(future.result())) for tag in tags)

        with ThreadPoolExecutor(self._parallel) as pool:
            try:
                for tag, body in questions:
                    if isinstance(body, NoAnswer):
                        yield tag, self._counted(body)
                    elif (key := hashlib.sha256(body).hexdigest()) in waiting:
                        waiting[key][1].append(tag)
                    elif key in self._cache.answers:
                        self.counts.cached += 1
                        yield tag, self._counted(self._cache.answers[key])
                    else:
                        yield from collect(self._parallel - 1)
                        if self.gave_up:
                            yield tag, self._counted(NoAnswer(self.gave_up))
                        else:
                            self.counts.asked += 1
                            waiting[key] = pool.submit(self._ask, key, body), [tag]
                yield from collect(0)
            except BaseException:
                self._server.close()
                raise

    def _ask(self, key: str, body: bytes) -> Opinion | NoAnswer:
        try:
            opinion = self._server.ask(body)
        except NoAnswer as failure:
            with self._lock:
                self._failures_in_a_row += failure.server_failed
                if self._failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
                    self.gave_up = str(failure)
            return failure
        with self._lock:
            self._failures_in_a_row = 0
            self._cache.add(key, opinion)
        return opinion

    def _counted(self, result: Opinion | NoAnswer) -> Opinion:
        if isinstance(result, Opinion):
            self.counts.answers[result] += 1
            return result
        self.counts.failed += 1
        if self.counts.failed == 1:
            self._tell(f"a picture got no answer, and is left to a person: {result}")
        return Opinion.UNSURE
