"""Whether a rollout's journal, fed to the state machine again, gives what the robot decided."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path

from decision_node.core.decision import Decision
from decision_node.core.inputs import Frame, Swap
from decision_node.core.machine import Machine
from decision_node.core.output import Output, OutputStage
from decision_node.core.policy import Reading, Source
from decision_node.core.units import NS_PER_S
from decision_node.data.bags.bag import Bag, open_bag
from decision_node.data.rollout import read_entries, read_header
from decision_node.messages.reader import InvalidMessage, Scored, compile_liveness, compile_reader
from decision_node.policy_file import policy_id
from decision_node.recording import Recording, Stop, StopLog
from decision_node.replay.scene_audit import MessageMissing, SceneAudit
from decision_node.rollouts.journal import READER, Entry, Header, reading_journal
from decision_node.scene.policy_scene import needs_scene


@dataclass(frozen=True, order=True)
class Finding:
    """Something about one entry of the journal."""

    entry: int
    time_s: float
    words: str


@dataclass(frozen=True)
class Audit:
    recording: str
    stops: tuple[Stop, ...]
    """As replayed; after a gap, as recorded."""
    mismatch: Finding | None
    """The first entry that differs."""
    gap: Finding | None
    """The first entry that cannot be checked."""

    @property
    def matches(self) -> bool | None:
        if self.mismatch:
            return False
        return None if self.gap else True


def audit(recording: Recording, msg_path: Sequence[Path] = ()) -> Audit:
    """Check a rollout's decisions and outputs, and each frame's score against its message."""
    assert recording.rollout
    with ExitStack() as cleanup:

        def opened() -> Bag:
            return cleanup.enter_context(open_bag(recording.path, msg_path))

        header = read_header(bag := opened())
        assert header is not None
        auditor = _Auditor(bag, header)
        with reading_journal(str(recording.path)):
            if any(needs_scene(policy) for _, policy in recording.rollout.policies):
                auditor.scene = SceneAudit(header, opened)
            stops = auditor.run_journal(recording.duration_ns or 0)
        auditor.read_messages()
    mismatch, gap = min(auditor.mismatches, default=None), min(auditor.gaps, default=None)
    return Audit(recording.name, stops, mismatch, gap)


@dataclass
class _Auditor:
    bag: Bag
    header: Header
    mismatches: list[Finding] = field(default_factory=list)
    gaps: list[Finding] = field(default_factory=list)
    claims: dict[tuple[str, int], list[tuple[int, Frame, Source]]] = field(default_factory=dict)
    """What the journal says of each message. Several sources may read the same one."""
    scene: SceneAudit | None = None
    """None once it has gone astray, and for a rollout that has none."""

    def run_journal(self, end_ns: int) -> tuple[Stop, ...]:
        header, log = self.header, StopLog()
        machine = Machine(header.policy, header.machine)
        stage = OutputStage.restore(header.output_stage)
        policy, name = machine.policy, policy_id(machine.policy)
        log.note(0, machine.decision, name)
        whole = True
        for entry in read_entries(self.bag):
            item, decision = entry.input, entry.decision
            if entry.lost and whole:
                whole = False
                words = "entries are missing before it, so the state from there on is unknown"
                self.gaps.append(self._finding(entry.number, item.ros_ns, words))
            if whole:
                decision = machine.step(item)
                self._compare(entry, decision, stage.step(item, decision))
                self._follow_scene(entry)
            if isinstance(item, Swap):
                policy, name = item.policy, policy_id(item.policy)
            elif isinstance(item, Frame) and entry.message and item.source in policy.sources:
                claim = entry.number, item, policy.sources[item.source]
                self.claims.setdefault(entry.message, []).append(claim)
            log.note(item.ros_ns - header.start_ns, decision, name)
        return log.close(end_ns)

    def read_messages(self) -> None:
        reader_for = cache(self._reader)
        counts = {topic: 0 for topic, _ in self.claims if topic in self.bag.topics}
        for topic, _, data in self.bag.messages(list(counts)):
            for number, frame, source in self.claims.pop((topic, counts[topic]), ()):
                if words := _disagreement(frame, source, reader_for(source.reading, topic), data):
                    if self.header.reader < READER:
                        words += "; it was recorded by a release that read some detections wrongly"
                    self.mismatches.append(self._finding(number, frame.ros_ns, f"{topic} {words}"))
            counts[topic] += 1
        for (topic, _), [(number, frame, _), *_] in islice(self.claims.items(), 1):
            words = f"its message on {topic} is missing, so its score cannot be checked"
            self.gaps.append(self._finding(number, frame.ros_ns, words))

    def _follow_scene(self, entry: Entry) -> None:
        try:
            if self.scene and (words := self.scene.disagreement(entry)):
                self.mismatches.append(self._finding(entry.number, entry.input.ros_ns, words))
                self.scene = None
        except MessageMissing:
            words = "its message is missing, so the scene from there on is unknown"
            self.gaps.append(self._finding(entry.number, entry.input.ros_ns, words))
            self.scene = None

    def _compare(self, entry: Entry, decision: Decision, output: Output) -> None:
        if not self.mismatches and (decision, output) != (entry.decision, entry.output):
            recorded, replayed = _words(entry.decision, entry.output), _words(decision, output)
            words = f"the journal has {recorded}, and the replay gives {replayed}"
            self.mismatches.append(self._finding(entry.number, entry.input.ros_ns, words))

    def _reader(self, reading: Reading, topic: str) -> Callable[[bytes], Scored | None]:
        alive, layout = reading.liveness, self.bag.layout(topic)
        if alive and topic == self.header.topics.get(alive.topic, alive.topic):
            return compile_liveness(alive, layout)
        return compile_reader(reading, layout, whole=False).read

    def _finding(self, number: int, ros_ns: int, words: str) -> Finding:
        return Finding(number, (ros_ns - self.header.start_ns) / NS_PER_S, words)


def _disagreement(
    frame: Frame, source: Source, read: Callable[[bytes], Scored | None], data: bytes
) -> str | None:
    """The node also refuses readable frames (another detector's), so invalid always passes.

    The score of a source with state is the scene's to check.
    """
    if math.isnan(frame.score):
        return None
    try:
        found = read(data)
    except InvalidMessage as error:
        return f"is invalid ({error}), and the journal has the score {frame.score}"
    if found is None:
        return f"holds no frame, and the journal has the score {frame.score}"
    (stamp_ns, score), reading = found, source.reading
    # A logit goes through exp(), whose last bit differs between a robot's libm and a laptop's.
    pooled = frame.shared and frame.score > score
    if not (pooled or source.has_state or math.isclose(score, frame.score, rel_tol=1e-12)):
        return f"gives the score {score}, and the journal has {frame.score}"
    if stamp_ns is not None and reading.liveness and reading.liveness.camera_topic and not score:
        stamp_ns = min(stamp_ns, frame.stamp_ns or 0)  # The camera's, where that is earlier.
    if stamp_ns not in (None, frame.stamp_ns):
        return f"gives the stamp {stamp_ns}, and the journal has {frame.stamp_ns}"
    return None


def _words(decision: Decision, output: Output) -> str:
    causes = ",".join(cause.word for cause in decision.causes) or "no cause"
    flags = {"unsure": decision.unsure, **output._asdict(), "stop": False}
    details = [causes + (f" from {decision.source}" if decision.source else "")]
    details += [name for name, value in flags.items() if value]
    return f"{'stop' if output.stop else 'continue'} ({'; '.join(details)})"
