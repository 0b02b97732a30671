"""Whether a rollout's scene, run again from its snapshot, scores as the robot's did."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache

from decision_node.core.decision import Cause
from decision_node.core.inputs import Context, Drive, Frame, Recheck, Swap
from decision_node.core.policy import Reading
from decision_node.data.bags.bag import Bag
from decision_node.messages.reader import InvalidMessage, compile_reader
from decision_node.rollouts.journal import Entry, Header
from decision_node.scene.detections import Observation
from decision_node.scene.policy_scene import PolicyScene
from decision_node.scene.sight import Sight

_TOLERANCE = 1e-9
"""A robot's libm and a laptop's differ in the last bits, and tracks carry those along."""


class MessageMissing(Exception):
    """The scene's state is unknown from here on."""


class SceneAudit:
    """Takes a journal's entries in order. Each topic is read beside it, from a bag of its own."""

    def __init__(self, header: Header, open_bag: Callable[[], Bag]) -> None:
        self._header, self._open_bag = header, open_bag
        self._scene = PolicyScene(header.policy, header.scene)
        self._topics: dict[str, _Topic] = {}

    def disagreement(self, entry: Entry) -> str | None:
        item, scene, words = entry.input, self._scene, None
        if isinstance(item, Drive):
            return self._of_command(entry, item)
        if isinstance(item, Context):
            scene.learn(item.ros_ns, item.fact)
        elif isinstance(item, Swap):
            self._scene = scene.swapped(item.policy)
        elif isinstance(item, Frame) and (observation := self._observe(item, entry.message)):
            words = _of_frame(item, scene.see(item.ros_ns, item.source, observation))
        self._scene.follow(item.ros_ns, entry.output)
        return words

    def _of_command(self, entry: Entry, recorded: Drive) -> str | None:
        drive = self._scene.drive(recorded.ros_ns, recorded.steady_ns, recorded.wanted)
        share = self._scene.pass_on(drive, entry.output)
        self._scene.pass_on(drive, entry.output, entry.passed)
        if not _same_rechecks(drive.rechecks, recorded.rechecks):
            ours, theirs = _recheck_words(drive.rechecks), _recheck_words(recorded.rechecks)
            return f"under the command the scene gives {ours}, and the journal has {theirs}"
        if not _close(share, entry.passed):
            return f"the scene passes {share} of the command, and the journal has {entry.passed}"
        return None

    def _observe(self, frame: Frame, message: tuple[str, int] | None) -> Observation | None:
        """None for a frame that never reached the scene, as an unreadable one does not."""
        if not (source := self._scene.policy.sources[frame.source]).has_state:
            return None
        if message is None:
            raise MessageMissing
        reading, (name, index) = source.reading, message
        if name not in self._topics:
            self._topics[name] = _Topic(self._open_bag(), name)
        topic, alive = self._topics[name], reading.liveness
        if alive and (
            topic.type != reading.type or name == self._header.topics.get(alive.topic, alive.topic)
        ):
            unreadable = math.isnan(frame.score) and frame.stamp_ns is None and not frame.fault
            return None if unreadable else Observation(frame.stamp_ns)
        try:
            return topic.observe(reading, index)
        except InvalidMessage:
            return None


class _Topic:
    """One topic's messages, asked for in order."""

    def __init__(self, bag: Bag, name: str) -> None:
        if name not in bag.topics:
            raise MessageMissing
        self.type, layout = bag.topics[name].type, bag.layout(name)
        self._reader = cache(lambda reading: compile_reader(reading, layout))
        self._rest = enumerate(data for _, _, data in bag.messages([name]))
        self._latest = -1, b""

    def observe(self, reading: Reading, index: int) -> Observation:
        while self._latest[0] < index:
            if (found := next(self._rest, None)) is None:
                raise MessageMissing
            self._latest = found
        return self._reader(reading).observe(self._latest[1])


def _of_frame(frame: Frame, sight: Sight) -> str | None:
    """The node also refuses frames that the scene could score (another detector's)."""
    if math.isnan(frame.score):
        agrees = frame.fault == sight.marking(frame).fault
    elif frame.shared and frame.score > sight.score:
        agrees = _close(max(sight.full_score, frame.score), frame.full_score or frame.score)
    else:
        ours = sight.score, sight.full_score, sight.remembered
        theirs = frame.score, frame.full_score or frame.score, frame.remembered
        agrees = all(map(_close, ours, theirs))
    if agrees:
        return None
    fault = frame.fault or (Cause.INVALID if math.isnan(frame.score) else None)
    recorded = Sight(frame.score, frame.full_score or frame.score, None, frame.remembered, fault)
    return f"the scene gives {frame.source} {_words(sight)}, and the journal has {_words(recorded)}"


def _same_rechecks(ours: Sequence[Recheck], theirs: Sequence[Recheck]) -> bool:
    return len(ours) == len(theirs) and all(
        (a.source, a.fault) == (b.source, b.fault)
        and (
            a.fault is not None or (_close(a.score, b.score) and _close(a.full_score, b.full_score))
        )
        for a, b in zip(ours, theirs, strict=True)
    )


def _close(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=_TOLERANCE)


def _recheck_words(rechecks: Sequence[Recheck]) -> str:
    sights = ((r.source, Sight(r.score, r.full_score, fault=r.fault)) for r in rechecks)
    return " and ".join(f"{source} {_words(sight)}" for source, sight in sights) or "no new score"


def _words(sight: Sight) -> str:
    if sight.fault:
        return f"the fault {sight.fault.word}"
    more = [f"{sight.full_score} at the full command"] * (sight.full_score > sight.score)
    more += [f"{sight.remembered} remembered"] * bool(sight.remembered)
    return f"the score {sight.score}" + (f" ({', '.join(more)})" if more else "")
