"""From a source's topics to the state machine's inputs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Protocol

from decision_node.core.decision import Cause
from decision_node.core.inputs import Frame
from decision_node.core.policy import Liveness, Policy, Reading
from decision_node.health.source_watch import SourceWatch
from decision_node.messages.checks import SourceCheck
from decision_node.messages.layout import Layout, layout_of_class
from decision_node.messages.reader import (
    CameraStamps,
    InvalidMessage,
    Scored,
    compile_liveness,
    compile_reader,
    count_of,
)
from decision_node.messages.sharing import POOL_NS, SHARED, SHARED_NS, SHARED_WARNING, Pool, Senders
from decision_node.ros.inbox import Keep, Listener
from decision_node.ros.subscriptions import message_class

if TYPE_CHECKING:
    from decision_node.ros.second_opinion import SecondOpinion

Read = Callable[[bytes], Scored | None]


class Host(Protocol):
    """What a feed needs of the node."""

    detector_ids: dict[str, str]

    def sender(self, topic: str) -> tuple[int | None, int]:
        """The number of the message in hand, if it has one, and how many publishers there are."""

    def on_frame(self, frame: Frame, topic: str) -> bool:
        """Decide, and say whether the frame now awaits a verdict."""

    def on_verdict(self, source: str, stamp_ns: int, score: float, failure: str | None) -> None:
        """Safe to call from any thread."""

    def on_fault(self, cause: Cause, source: str | None = None) -> None: ...


class Feed:
    """Building one checks that the source can run here, and changes nothing until it listens."""

    def __init__(self, name: str, policy: Policy, host: Host) -> None:
        self.name, self.source, self._host = name, policy.sources[name], host
        self.watch = SourceWatch(name, policy)
        reading = self.source.reading
        self.listeners: list[Listener] = []
        self._pool, self._turns_until_ns, self._shared_until_ns = Pool(), 0, 0
        self._first_ns: int | None = None
        self.awaits_senders = False
        """The topic may be shared, and its slowest sender has not had the time to speak."""
        layout = _layout(reading.type)
        self._listen(reading.topic, reading.type, compile_reader(reading, layout).read)
        if reading.liveness:
            self._listen_to_liveness(reading.liveness)
        self.second_opinion = self._second_opinion(policy) if self.source.band else None
        self.checks: list[SourceCheck] = []
        self._unchecked: dict[SourceCheck, bytes] = {}
        self._check(reading)
        if self.source.band and isinstance(self.source.verifier, Reading):
            self._check(self.source.verifier)

    def warnings(self) -> list[str]:
        """Each call checks the latest message, so that no frame waits for a check."""
        while self._unchecked:
            check, data = self._unchecked.popitem()
            check.look(data)
        found = [words for check in self.checks for words in check.warnings()]
        if self.watch.last and self.watch.last.shared:
            found.append(f"{self.source.reading.topic}: {SHARED_WARNING}")
        return found

    def succeed(self, others: Iterable[Feed]) -> None:
        """A swap must not forget that a topic is shared."""
        for other in others:
            if other.source.reading.topic == self.source.reading.topic:
                self._shared_until_ns = max(self._shared_until_ns, other._shared_until_ns)

    def close(self) -> None:
        if self.second_opinion:
            self.second_opinion.close()

    def _check(self, reading: Reading) -> None:
        check = SourceCheck(reading, _layout(reading.type))
        keep = _bytes_to(partial(self._unchecked.__setitem__, check))
        self.checks.append(check)
        self.listeners.append(Listener(reading.topic, reading.type, handle=keep))

    def _second_opinion(self, policy: Policy) -> SecondOpinion:
        from decision_node.ros.second_opinion import SecondOpinion

        answer = partial(self._host.on_verdict, self.name)
        opinion = SecondOpinion(self.name, self.source, policy.latency_budget_ns, answer)
        keep = Keep.ALL if isinstance(self.source.verifier, Reading) else Keep.NOTHING
        for topic, type_name in opinion.topics.items():
            handle = _bytes_to(partial(opinion.on_message, topic))
            self.listeners.append(Listener(topic, type_name, keep, handle))
        return opinion

    def _listen(self, topic: str, type_name: str, read: Read, counted: bool = False) -> None:
        def stamp_of(data: bytes) -> int | None:
            with suppress(InvalidMessage):
                return (read(data) or (None,))[0]
            return None

        handle = partial(self._read, read, Senders(_layout(type_name)), counted)
        overflow = partial(self._host.on_fault, Cause.OVERLOAD, self.name)
        self.listeners.append(Listener(topic, type_name, Keep.FRAMES, handle, overflow, stamp_of))

    def _listen_to_liveness(self, alive: Liveness) -> None:
        layout = _layout(alive.type)
        read = compile_liveness(alive, layout)
        for topic, type_name in alive.camera.items():
            camera = CameraStamps(topic, _layout(type_name))
            read = camera.dating(read)
            self.listeners.append(Listener(topic, type_name, Keep.ALL, _bytes_to(camera.hear)))
        self._listen(alive.topic, alive.type, read, bool(count_of(alive, layout)))

    def _read(
        self,
        read: Read,
        senders: Senders,
        counted: bool,
        topic: str,
        ros_ns: int,
        steady_ns: int,
        data: bytes,
    ) -> None:
        sequence, publishers = self._host.sender(topic)
        # One publisher's numbers may come out of order too, while its connections settle.
        if senders.took_turns(data, sequence if publishers > 1 else None):
            self._turns_until_ns = self._shared_until_ns = steady_ns + SHARED_NS
        elif sequence is None and publishers > 1:  # They may take turns, and nothing would show it.
            self._shared_until_ns = steady_ns + SHARED_NS
        try:
            scored = read(data)
        except InvalidMessage as error:
            scored, self.watch.problem = (None, math.nan), str(error)
        if scored is None:
            return
        stamp_ns, score = scored
        highest, shared = self._pool.add(ros_ns, score), steady_ns < self._shared_until_ns
        self._first_ns = self._first_ns or steady_ns
        self.awaits_senders = (shared or publishers > 1) and steady_ns - self._first_ns < POOL_NS
        if problem := self._unfit(steady_ns):
            score, self.watch.problem = math.nan, problem
        elif shared:
            score = highest
        frame = Frame(ros_ns, steady_ns, self.name, stamp_ns, score, counted, shared)
        self.watch.last = frame
        if self._host.on_frame(frame, topic) and self.second_opinion:
            self.second_opinion.ask(ros_ns if stamp_ns is None else stamp_ns, data)
        self.watch.add(frame)

    def _unfit(self, steady_ns: int) -> str | None:
        """Why what runs is not what the policy was tuned for, which makes every frame invalid."""
        wanted, opinion = self.source.detector_id, self.second_opinion
        if wanted and (running := self._host.detector_ids.get(self.name, wanted)) != wanted:
            return f"the detector is {running!r}, but the policy is for {wanted!r}"
        if opinion and steady_ns < self._turns_until_ns:
            return f"{SHARED}, and its verifier cannot tell whose image it sees"
        if opinion and not opinion.ready:
            return opinion.problem or "the verifier is still loading its model"
        return None


def _bytes_to(take: Callable[[bytes], None]) -> Callable[[str, int, int, bytes], None]:
    return lambda topic, ros_ns, steady_ns, data: take(data)


def _layout(type_name: str) -> Layout:
    return layout_of_class(message_class(type_name))
