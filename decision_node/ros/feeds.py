"""From a source's topics to the state machine's inputs."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Protocol

from decision_node.core.decision import Cause
from decision_node.core.inputs import Frame
from decision_node.core.policy import Policy, Reading
from decision_node.monitoring.source_watch import SourceWatch
from decision_node.ros.inbox import Keep, Listener
from decision_node.ros.subscriptions import message_class
from decision_node.sources.checks import SourceCheck
from decision_node.sources.fields import compile_fields
from decision_node.sources.layout import Layout, layout_of_class
from decision_node.sources.reader import InvalidMessage, Scored, compile_liveness, compile_reader

if TYPE_CHECKING:
    from decision_node.ros.second_opinion import SecondOpinion

STRING = "std_msgs/msg/String"


class Host(Protocol):
    """What a feed needs of the node."""

    detector_ids: dict[str, str]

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
        overflow = partial(host.on_fault, Cause.OVERLOAD, name)
        readers: dict[str, Callable[[bytes], Scored | None]] = {
            reading.topic: compile_reader(reading, _layout(reading.type)).read
        }
        if alive := reading.liveness:
            readers[alive.topic] = compile_liveness(alive, _layout(alive.type))
        self.listeners = [
            Listener(topic, type_name, Keep.FRAMES, partial(self._read, readers[topic]), overflow)
            for topic, type_name in reading.topics.items()
        ]
        self._text = compile_fields(_layout(STRING), ["data"])
        self.listeners.append(Listener(f"{reading.topic}/detector_id", STRING, handle=self._on_id))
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
        return [words for check in self.checks for words in check.warnings()]

    def close(self) -> None:
        if self.second_opinion:
            self.second_opinion.close()

    def _check(self, reading: Reading) -> None:
        check = SourceCheck(reading, _layout(reading.type))

        def keep(topic: str, ros_ns: int, steady_ns: int, data: bytes) -> None:
            self._unchecked[check] = data

        self.checks.append(check)
        self.listeners.append(Listener(reading.topic, reading.type, handle=keep))

    def _second_opinion(self, policy: Policy) -> SecondOpinion:
        from decision_node.ros.second_opinion import SecondOpinion

        answer = partial(self._host.on_verdict, self.name)
        opinion = SecondOpinion(self.name, self.source, policy.latency_budget_ns, answer)
        keep = Keep.ALL if isinstance(self.source.verifier, Reading) else Keep.NOTHING
        for topic, type_name in opinion.topics.items():
            self.listeners.append(Listener(topic, type_name, keep, partial(self._on_view, topic)))
        return opinion

    def _read(
        self,
        read: Callable[[bytes], Scored | None],
        topic: str,
        ros_ns: int,
        steady_ns: int,
        data: bytes,
    ) -> None:
        try:
            scored = read(data)
        except InvalidMessage as error:
            scored, self.watch.problem = (None, math.nan), str(error)
        if scored is None:
            return
        stamp_ns, score = scored
        if problem := self._unfit():
            score, self.watch.problem = math.nan, problem
        frame = Frame(ros_ns, steady_ns, self.name, stamp_ns, score)
        self.watch.last = frame
        if self._host.on_frame(frame, topic) and self.second_opinion:
            self.second_opinion.ask(ros_ns if stamp_ns is None else stamp_ns, data)
        self.watch.add(frame)

    def _unfit(self) -> str | None:
        """Why what runs is not what the policy was tuned for, which makes every frame invalid."""
        wanted, opinion = self.source.detector_id, self.second_opinion
        if wanted and (running := self._host.detector_ids.get(self.name, wanted)) != wanted:
            return f"the detector is {running!r}, but the policy is for {wanted!r}"
        if opinion and not opinion.ready:
            return opinion.problem or "the verifier is still loading its model"
        return None

    def _on_view(self, topic: str, _: str, ros_ns: int, steady_ns: int, data: bytes) -> None:
        if self.second_opinion:
            self.second_opinion.on_message(topic, data)

    def _on_id(self, topic: str, ros_ns: int, steady_ns: int, data: bytes) -> None:
        self._host.detector_ids[self.name] = self._text(data)[0][:256]


def _layout(type_name: str) -> Layout:
    return layout_of_class(message_class(type_name))
