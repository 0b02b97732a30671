"""Finding a policy's topics in a bag, and reading all of them in one pass."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache

from decision_node.core.policy import Reading
from decision_node.data.bags.bag import Bag
from decision_node.data.streams import DetectionLog, Stream, Values
from decision_node.errors import InputError, suggest
from decision_node.messages.checks import Habits, SourceCheck
from decision_node.messages.reader import CameraStamps, compile_liveness, compile_reader, count_of
from decision_node.messages.sharing import Senders

# A fleet's recordings share their layouts, and compiling takes longer than reading a short one.
_compile_reader = lru_cache(maxsize=16)(compile_reader)


class Subscriptions:
    """Each method returns a collector, which ``read`` then fills."""

    def __init__(self, bag: Bag, renamed: Mapping[str, str]) -> None:
        self._bag = bag
        self._collectors: dict[str, list[Callable[[int, bytes], None]]] = defaultdict(list)
        self._checks: dict[Reading, SourceCheck] = {}
        self.renamed = dict(renamed)

    def find(self, topic: str) -> str | None:
        """A topic's name in the bag. A relative one may lie in any one namespace."""
        recorded = self._bag.topics
        bare = topic.removeprefix("~").lstrip("/")
        names = [n for n in (self.renamed.get(topic), topic, f"/{bare}", bare) if n in recorded]
        if not names and not topic.startswith("/"):
            names = [name for name in recorded if name.endswith(f"/{bare}")]
            if len(names) > 1:
                choice = " or ".join(sorted(names))
                raise InputError(f"{self._bag.path}: {topic} could be {choice}; name it in full")
        if names and names[0] != topic:
            self.renamed[topic] = names[0]
        return names[0] if names else None

    def require(self, topic: str, type_name: str) -> str:
        bag = self._bag
        alike = [name for name, about in bag.topics.items() if about.type == type_name]
        if (name := self.find(topic)) is None:
            fix = suggest(topic, alike or bag.topics) if bag.topics else "it is empty"
            raise InputError(f"{bag.path} has no topic {topic}; {fix}")
        if (found := bag.topics[name].type) != type_name:
            fix = f"use {' or '.join(alike[:5])}" if alike else "check the topic and the type"
            raise InputError(f"{bag.path}: {name} has type {found}, not {type_name}; {fix}")
        return name

    def streams(self, reading: Reading, may_be_silent: bool) -> dict[str, Stream]:
        """A collector for each of a reading's topics, by recorded name."""
        found: dict[str, Stream] = {}
        # A recorder never learns of a topic on which nothing was published.
        if self.find(reading.topic) or not (may_be_silent or reading.liveness):
            name = self.require(reading.topic, reading.type)
            layout, ros1 = self._bag.layout(name), self._bag.topics[name].ros1
            with self._naming():
                reader = _compile_reader(reading, layout, ros1)
            found[name] = DetectionLog(reader, Senders(layout, ros1))
        if (alive := reading.liveness) and (self.find(alive.topic) or not may_be_silent):
            name = self.require(alive.topic, alive.type)
            layout, ros1 = self._bag.layout(name), self._bag.topics[name].ros1
            with self._naming():
                read = compile_liveness(alive, layout, ros1)
            for topic, type_name in alive.camera.items():
                read = self._camera(topic, type_name).dating(read)
            counted = bool(count_of(alive, layout))
            found[name] = Stream(read, Senders(layout, ros1), counted, bool(alive.camera))
        for name, stream in found.items():
            self._collectors[name].append(stream.add)
        return found

    def check(self, reading: Reading) -> None:
        """Collect a reading's ``habits``, if its topic was recorded and can be decoded."""
        if reading not in self._checks and (name := self.find(reading.topic)):
            with suppress(InputError):  # A rollout's journal serves without its messages.
                check = SourceCheck(reading, self._bag.layout(name), self._bag.topics[name].ros1)
                self._checks[reading] = check
                self._collectors[name].append(lambda _, data: check.sample(data))

    def values(self, name: str, types: Mapping[str, str], period_ns: int = 0) -> Values:
        layout = self._bag.layout(name)
        with self._naming():
            values = Values(layout, self._bag.topics[name].ros1, types, period_ns)
        self._collectors[name].append(values.add)
        return values

    def listen(self, name: str, add: Callable[[int, bytes], None]) -> None:
        """For a collector of the caller's own, which is given each log time and message."""
        self._collectors[name].append(add)

    def read(self) -> None:
        collectors, self._collectors = self._collectors, defaultdict(list)
        for topic, log_ns, data in self._bag.messages(collectors):
            for add in collectors[topic]:
                add(log_ns, data)

    def habits(self) -> dict[Reading, Habits]:
        return {reading: check.habits() for reading, check in self._checks.items()}

    def _camera(self, topic: str, type_name: str) -> CameraStamps:
        name = self.require(topic, type_name)
        layout = self._bag.layout(name)
        with self._naming():
            camera = CameraStamps(topic, layout, self._bag.topics[name].ros1)
        self._collectors[name].append(lambda _, data: camera.hear(data))
        return camera

    @contextmanager
    def _naming(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self._bag.path}: {error}") from error
