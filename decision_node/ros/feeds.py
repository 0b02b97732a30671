"""From a source's topics to the state machine's frames."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from operator import itemgetter

from decision_node.core.decision import Cause
from decision_node.core.inputs import Frame
from decision_node.core.policy import Liveness, Policy, Reading
from decision_node.health.status import SourceWatch
from decision_node.messages.checks import Axes, SourceCheck
from decision_node.messages.context import places_of
from decision_node.messages.reader import (
    CameraStamps,
    InvalidMessage,
    compile_liveness,
    compile_reader,
    count_of,
)
from decision_node.messages.sharing import POOL_NS, SHARED, SHARED_NS, SHARED_WARNING, Pool, Senders
from decision_node.ros.second_opinion import Answers, SecondOpinion
from decision_node.ros.subscriptions import Keep, Listener, installed_layout
from decision_node.scene.detections import Observation
from decision_node.scene.locator import Places
from decision_node.scene.sight import Seen, Sight

Observe = Callable[[bytes], Observation | None]
UNREADABLE = Observation(None)


@dataclass(frozen=True, kw_only=True)
class FrameListener(Listener):
    """For a topic whose messages are frames: a source's detections, or its liveness."""

    feed: Feed
    observe: Observe
    senders: Senders
    counted: bool

    def stamp_ns(self, data: bytes) -> int | None:
        with suppress(InvalidMessage):
            return (self.observe(data) or UNREADABLE).stamp_ns
        return None


class Feed:
    """One source. Building it checks that the source can run here, and changes nothing else.

    A message goes through ``observe``, the scene and ``frame``, and once decided through ``note``.
    """

    def __init__(self, name: str, policy: Policy, answers: Answers) -> None:
        self.name, self.source = name, policy.sources[name]
        self.stops_from = self.source.threshold if policy.trigger.frames == 1 else math.inf
        """One frame with this score stops the robot, whatever came before."""
        self.watch = SourceWatch(name, policy)
        self.listeners: list[Listener] = []
        self.problem: str | None = None
        """Why the last invalid frame was invalid."""
        self.awaits_senders = False
        """The topic may be shared, and its slowest sender has not had the time to speak."""
        self._pool, self._turns_until_ns, self._shared_until_ns = Pool(), 0, 0
        self._first_ns = self._publishers = 0
        reading = self.source.reading
        self.has_state, layout = self.source.has_state, installed_layout(reading.type)
        self._whole = compile_reader(reading, layout)
        reader = self._whole if self.has_state else compile_reader(reading, layout, whole=False)
        self.scene, self.places = reader.scene, Places.NOTHING
        if self.source.follows_robot:
            self.places = places_of(self.source, reader.zone_keys)
        self._alarming = self.source.lowest_alarm
        self._latest: bytes | None = None
        self._culprit: Seen | bytes | None = None
        """The object, or else the message, that last reached the threshold or the band."""
        self._listen(reading.topic, reading.type, reader.observe)
        if reading.liveness:
            self._listen_to_liveness(reading.liveness)
        self.second_opinion: SecondOpinion | None = None
        if self.source.band:
            budget_ns = policy.latency_budget_ns
            self.second_opinion = SecondOpinion(name, self.source, budget_ns, answers)
            self.listeners += self.second_opinion.listeners
        self.checks: list[SourceCheck] = []
        self._unchecked: dict[SourceCheck, bytes] = {}
        self._check(reading)
        if self.source.band and isinstance(self.source.verifier, Reading):
            self._check(self.source.verifier)

    def observe(
        self,
        listener: FrameListener,
        data: bytes,
        steady_ns: int,
        sequence: int | None,
        publishers: int,
    ) -> Observation | None:
        """What a message shows, or None if it is no frame. Either way its sender is noted."""
        self._publishers = publishers
        # One publisher's numbers may come out of order too, while its connections settle.
        if listener.senders.took_turns(data, sequence if publishers > 1 else None):
            self._turns_until_ns = self._shared_until_ns = steady_ns + SHARED_NS
        elif sequence is None and publishers > 1:  # They may take turns, and nothing would show it.
            self._shared_until_ns = steady_ns + SHARED_NS
        try:
            return listener.observe(data)
        except InvalidMessage as error:
            self.problem = str(error)
            return UNREADABLE

    def frame(
        self,
        ros_ns: int,
        steady_ns: int,
        observation: Observation,
        score: float,
        counted: bool,
        running_id: str | None,
    ) -> Frame:
        """The input for the message just observed, given its scene's score."""
        shared = steady_ns < self._shared_until_ns
        self._first_ns = self._first_ns or steady_ns
        several = shared or self._publishers > 1
        self.awaits_senders = several and steady_ns - self._first_ns < POOL_NS
        if observation is UNREADABLE:
            score = math.nan
        unfit = self._unfit(steady_ns, running_id)
        if shared or unfit:  # Any other frame keeps its own score, which ``note`` pools later.
            score = self._pool.add(ros_ns, score)
        if unfit:
            score, self.problem = math.nan, unfit
        return Frame(ros_ns, steady_ns, self.name, observation.stamp_ns, score, counted, shared)

    def note(self, frame: Frame, detections: bytes | None) -> None:
        """``detections`` is the frame's message, unless that came from the liveness topic."""
        if not frame.shared:
            self._pool.add(frame.ros_ns, frame.score)
        self.watch.add(frame)
        self._latest = detections
        if frame.score >= self._alarming and not self.has_state:
            self._culprit = detections

    def note_sight(self, sight: Sight) -> None:
        if sight.score >= self._alarming:
            self._culprit = sight.culprit
        elif sight.fault is Cause.INVALID:
            self.problem = sight.problem

    def latest(self) -> Observation | None:
        """All that the last frame's message holds."""
        return self._read_whole(self._latest) if self._latest else None

    def culprit(self) -> Seen | None:
        """What last reached the threshold or the band. A fixed zone's is read only when asked."""
        found = self._culprit
        if isinstance(found, bytes):
            rows = filter(self.scene.counts, self._read_whole(found).rows)
            row = max(rows, key=itemgetter(0), default=None)
            found = row and Seen(self.name, row[0], row)
        if not (found and found.row and found.place is None and not self.source.follows_robot):
            return found
        x, y, z = found.row[7:]
        by_axes = {Axes.BODY: complex(x, y), Axes.OPTICAL: complex(z, -x)}
        place = by_axes.get(self.checks[0].axes, math.nan)
        return found._replace(place=place if cmath.isfinite(place) else None)

    def warnings(self) -> list[str]:
        """Each call checks the latest message, so that no frame waits for a check."""
        while self._unchecked:
            check, data = self._unchecked.popitem()
            check.look(data)
        found = [words for check in self.checks for words in check.warnings()]
        if self.watch.last and self.watch.last.shared:
            found.append(f"{self.source.reading.topic}: {SHARED_WARNING}")
        return found

    def take_over(self, earlier: Iterable[Feed], policy: Policy) -> None:
        """A swap must not forget a source's history, or that a topic is shared."""
        for other in earlier:
            if other.name == self.name:
                self.watch, self.problem = other.watch, other.problem
                self._culprit = other.culprit()
                self.watch.adopt(policy)
            if other.source.reading.topic == self.source.reading.topic:
                self._shared_until_ns = max(self._shared_until_ns, other._shared_until_ns)

    def close(self) -> None:
        if self.second_opinion:
            self.second_opinion.close()

    def _read_whole(self, data: bytes) -> Observation:
        with suppress(InvalidMessage):
            return self._whole.observe(data)
        return UNREADABLE

    def _unfit(self, steady_ns: int, running_id: str | None) -> str | None:
        """Why what runs is not what the policy was tuned for, which makes every frame invalid."""
        wanted, opinion = self.source.detector_id, self.second_opinion
        if wanted and running_id not in (None, wanted):
            return f"the detector is {running_id!r}, but the policy is for {wanted!r}"
        if opinion and steady_ns < self._turns_until_ns:
            return f"{SHARED}, and its verifier cannot tell whose image it sees"
        if opinion and not opinion.ready:
            return opinion.problem or "the verifier is still loading its model"
        return None

    def _listen(self, topic: str, type_name: str, observe: Observe, counted: bool = False) -> None:
        senders = Senders(installed_layout(type_name))
        listener = partial(FrameListener, topic, type_name, Keep.FRAMES, feed=self)
        self.listeners.append(listener(observe=observe, senders=senders, counted=counted))

    def _listen_to_liveness(self, alive: Liveness) -> None:
        layout = installed_layout(alive.type)
        read = compile_liveness(alive, layout)
        for topic, type_name in alive.camera.items():
            camera = CameraStamps(topic, installed_layout(type_name))
            read = camera.dating(read)
            self.listeners.append(Listener(topic, type_name, Keep.ALL, camera.hear))

        def observe(data: bytes) -> Observation | None:
            return Observation(empty[0]) if (empty := read(data)) else None

        self._listen(alive.topic, alive.type, observe, bool(count_of(alive, layout)))

    def _check(self, reading: Reading) -> None:
        check = SourceCheck(reading, installed_layout(reading.type))
        self.checks.append(check)
        keep_latest = partial(self._unchecked.__setitem__, check)
        self.listeners.append(Listener(reading.topic, reading.type, hear=keep_latest))
