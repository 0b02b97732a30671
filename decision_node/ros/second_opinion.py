"""One banded source's verifier, as the node sees it: messages and questions in, verdicts out."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

from decision_node.core.inputs import Verdict
from decision_node.core.policy import Model, Reading, Source
from decision_node.core.units import NS_PER_MS
from decision_node.errors import InputError
from decision_node.messages.layout import Layout
from decision_node.messages.presets import select_fields
from decision_node.messages.reader import InvalidMessage, Scored, compile_liveness, compile_reader
from decision_node.messages.walk import compile_fields
from decision_node.models.client import Verifier
from decision_node.models.crops import WHOLE, Crops, compile_crops
from decision_node.models.pairing import Pairing
from decision_node.ros.subscriptions import Keep, Listener, installed_layout


class Answers:
    """Every source's verdicts as they came, so that a later clear cannot overtake a hazard."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake, self._waiting = wake, deque[tuple[str, int, float, str | None]]()

    def put(self, source: str, stamp_ns: int, score: float, failure: str | None) -> None:
        """From any thread."""
        self._waiting.append((source, stamp_ns, score, failure))
        self._wake()

    def take(self, now: Callable[[], tuple[int, int]]) -> Iterator[Verdict]:
        """Each with the ROS and steady time at which it is taken."""
        while self._waiting:
            yield Verdict._make((*now(), *self._waiting.popleft()))


class SecondOpinion:
    """Call it from the node's thread; nothing here waits for a model.

    A question whose image never comes may be answered only after its budget, or not at all.
    """

    def __init__(self, name: str, source: Source, budget_ns: int, answers: Answers) -> None:
        self._budget_ns, self._answer = budget_ns, partial(answers.put, name)
        self._verifier: Verifier | None = None
        self._trouble: str | None = None
        self._crops: Callable[[bytes], Crops] = lambda _: WHOLE
        self.listeners: list[Listener] = []
        try:
            if source.verifier is None:
                raise InputError("it has a band but no verifier; add one, or remove the band")
            layout = _stamped_layout(source.reading)
            if isinstance(source.verifier, Model):
                if source.verifier.crop:
                    self._crops = compile_crops(source.reading, layout)
                self._ask = self._use_model(source.verifier)
            else:
                self._ask = self._use_detector(source.verifier)
        except InputError as error:
            raise InputError(f"source {name}: {error}") from error

    @property
    def ready(self) -> bool:
        """False while the model loads, restarts or is refused; questions then fail at once."""
        return self._verifier is None or self._verifier.ready

    @property
    def problem(self) -> str | None:
        """Whatever keeps verdicts from coming, or from coming in time."""
        problems = [self._verifier.problem if self._verifier else None, self._trouble]
        if self._verifier and (p95_ns := self._verifier.p95_ns or 0) > self._budget_ns:
            problems.append(
                f"the model's p95 of {p95_ns / NS_PER_MS:.0f} ms cannot fit the budget of"
                f" {self._budget_ns / NS_PER_MS:g} ms, so verdicts will be late; lower size_px,"
                " add threads, or raise latency_budget_ms"
            )
        return "; ".join(filter(None, problems)) or None

    def ask(self, stamp_ns: int, frame: bytes) -> None:
        """Ask about the source's message with this stamp."""
        try:
            self._ask(stamp_ns, self._crops(frame))
        except InvalidMessage as error:
            self._answer(stamp_ns, math.nan, str(error))

    def cannot_see(self, stamp_ns: int) -> None:
        self._trouble = "an object in the band is remembered, and the image does not show it"
        self._answer(stamp_ns, math.nan, self._trouble)

    def close(self) -> None:
        if self._verifier:
            self._verifier.close()

    def _use_model(self, model: Model) -> Callable[[int, Crops], None]:
        layout = installed_layout(model.image_type)
        stamp_of = compile_fields(layout, ["header.stamp"])
        verifier = self._verifier = Verifier(model, layout, self._answer)

        def paired(stamp_ns: int, crops: Crops, image: bytes) -> None:
            self._trouble = None
            verifier.ask(stamp_ns, image, crops)

        def on_image(data: bytes) -> None:
            images.offer(stamp_of(data)[0], data, len(data))

        images = Pairing(self._budget_ns, paired, self._missing("image", model.image_topic))
        self._listen(model.image_topic, model.image_type, Keep.NOTHING, on_image)
        return images.ask

    def _use_detector(self, reading: Reading) -> Callable[[int, Crops], None]:
        def paired(stamp_ns: int, _: Crops, score: float) -> None:
            self._trouble = None
            self._answer(stamp_ns, score, None)

        def listen(topic: str, read: Callable[[bytes], Scored | None]) -> None:
            def on_frame(data: bytes) -> None:
                if (frame := read(data)) and frame[0] is not None:
                    scores.offer(frame[0], frame[1])

            self._listen(topic, reading.topics[topic], Keep.ALL, on_frame)

        scores = Pairing(self._budget_ns, paired, self._missing("frame", reading.topic))
        listen(reading.topic, compile_reader(reading, _stamped_layout(reading), whole=False).read)
        if alive := reading.liveness:
            layout = installed_layout(alive.type)
            if not (alive.count or layout.field("count")):
                # Its score of 0 could overtake the detections of the same stamp, and clear them.
                raise InputError(f"{alive.topic} cannot prove a scene empty; give liveness.count")
            listen(alive.topic, compile_liveness(alive, layout))
        return scores.ask

    def _listen(self, topic: str, kind: str, keep: Keep, hear: Callable[[bytes], None]) -> None:
        def hear_or_note(data: bytes) -> None:
            try:
                hear(data)
            except InvalidMessage as error:
                self._trouble = f"{topic}: {error}"

        self.listeners.append(Listener(topic, kind, keep, hear_or_note))

    def _missing(self, what: str, topic: str) -> Callable[[int], None]:
        def fail(stamp_ns: int) -> None:
            failure = f"no {what} on {topic} has this frame's stamp"
            self._trouble = self._trouble or failure  # An unreadable message is the likelier cause.
            self._answer(stamp_ns, math.nan, failure)

        return fail


def _stamped_layout(reading: Reading) -> Layout:
    layout = installed_layout(reading.type)
    if select_fields(reading, layout).stamp is None:
        raise InputError(
            f"{reading.topic}: {reading.type} has no stamp, by which a frame finds its second"
            " opinion; use a type with a header, or give fields.stamp"
        )
    return layout
