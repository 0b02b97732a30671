"""Which topics are the robot's odometry and its planner's commands.

Where two are equally likely, neither is chosen.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from decision_node.messages.context import STAMPED_TWIST_TYPE, TWIST_TYPE
from decision_node.scene.locator import BASE_FRAME
from decision_node.scene.motion import ODOMETRY_TIMEOUT_S
from decision_node.survey.robot import OdometrySummary, leaf, namespace_of
from decision_node.survey.survey import Survey

GATE_OUTPUT = "cmd_vel_out"

_USUAL_COMMANDS = ("cmd_vel_nav", "cmd_vel_smoothed", "cmd_vel", "cmd_vel_in")
"""In the order in which a command passes them on its way to the gate."""
_ONLOOKER = re.compile(
    r"rosbag|record|foxglove|rosbridge|rviz|rqt|ros2cli|plotjuggler|decision_node"
)


@dataclass(frozen=True)
class Choice:
    topic: str | None
    candidates: tuple[str, ...]


def robot_namespace(survey: Survey, detector_topics: Sequence[str]) -> str:
    """The longest that holds these detectors, and commands or transforms too."""
    found = {namespace_of(topic) for topic in command_types(survey)} | {*survey.robot.frames}
    holding = (each for each in found if all(t.startswith(f"{each}/") for t in detector_topics))
    return max(holding, key=len, default="")


def choose_odometry(survey: Survey, namespace: str) -> Choice:
    def merit(topic: str) -> tuple[bool, ...]:
        odometry = survey.robot.odometry[topic]
        return (
            not any(odometry_problems(topic, odometry)),
            "truth" not in topic,
            not re.search(r"map|world|earth|utm", odometry.frame_id),  # A localiser's pose jumps.
            bool(BASE_FRAME.search(odometry.child_frame_id)),
            "filtered" in topic,
            topic == f"{namespace}/odom",
        )

    return _best(_within(survey.robot.odometry, namespace), merit)


def odometry_problems(topic: str, odometry: OdometrySummary) -> Iterator[str]:
    timing, limit_ms = odometry.timing, ODOMETRY_TIMEOUT_S * 1000
    stale = f"and the node stops once odometry is {ODOMETRY_TIMEOUT_S} s old"
    if not timing.gap_ms:
        yield f"{topic} gave fewer than two messages with new stamps, {stale}"
    elif not timing.latency_ms:
        yield f"{topic} is not stamped with the present time, {stale}"
    elif (age_ms := timing.gap_ms.median + timing.latency_ms.median) > limit_ms:
        yield f"{topic} is {age_ms:.0f} ms old by the time that the next message comes, {stale}"
    if odometry.lacks_velocity:
        yield f"{topic} moves but gives no velocity, which the stopping path is made from"


def command_types(survey: Survey) -> dict[str, str]:
    """Every topic of either Twist type. The live graph has those of an idle planner too."""
    types = {topic: each.type for topic, each in survey.topics.items()}
    types = {topic: ends.type for topic, ends in survey.robot.graph.items()} | types
    return {t: kind for t, kind in types.items() if kind in (TWIST_TYPE, STAMPED_TWIST_TYPE)}


def choose_commands(survey: Survey, namespace: str) -> Choice:
    """The last topic before the gate, or before the base, so that no command avoids the node."""
    graph, gates = survey.robot.graph, _gates(survey)
    twists = _within(command_types(survey), namespace)
    checked = [topic for topic in twists if _is_checked(survey, topic)]
    planned = sorted({*twists} - {*checked, *gate_outputs(survey, namespace)})
    checkers = {namespace_of(topic) for topic in checked}
    for readers in (checkers, gates):
        if len(read := [t for t in planned if t in graph and graph[t].subscribers & readers]) == 1:
            return Choice(read[0], tuple(planned))
    # A twist by another name is as likely to be a measurement.
    candidates = [topic for topic in planned if re.search(r"cmd|command", topic)]
    used = [topic for topic in candidates if readers_of(survey, topic)]
    senders = {node for topic in used for node in graph[topic].publishers}
    last = [topic for topic in used if not senders.issuperset(readers_of(survey, topic))]

    def merit(topic: str) -> tuple[bool, int]:
        usual = leaf(topic) in _USUAL_COMMANDS and namespace_of(topic) == namespace
        # Beside a recorded node, any topic but the default one may be its gate's output.
        is_known = usual and not (checked and leaf(topic) != "cmd_vel_in")
        return topic in last, _USUAL_COMMANDS.index(leaf(topic)) if is_known else -1

    return _best(candidates, merit)


def gate_outputs(survey: Survey, namespace: str) -> list[str]:
    """A recording shows only the default name."""
    graph, twists = survey.robot.graph, _within(command_types(survey), namespace)
    if not graph:
        return [topic for topic in twists if leaf(topic) == GATE_OUTPUT]
    gates = _gates(survey)
    return [topic for topic in twists if topic in graph and graph[topic].publishers & gates]


def readers_of(survey: Survey, topic: str) -> list[str]:
    """The live nodes that act on a topic."""
    ends = survey.robot.graph.get(topic)
    return sorted(node for node in ends.subscribers if not _ONLOOKER.search(node)) if ends else []


def _gates(survey: Survey) -> set[str]:
    stops = (ends for topic, ends in survey.robot.graph.items() if leaf(topic) == "stop")
    return {node for ends in stops for node in ends.subscribers if "gate" in leaf(node)}


def _is_checked(survey: Survey, topic: str) -> bool:
    """Whether it is a decision node's ``~/cmd_vel``."""
    node = namespace_of(topic)
    is_decider = leaf(node) == "decision_node" or f"{node}/decision" in survey.topics
    return is_decider and leaf(topic) == "cmd_vel"


def _within(topics: Collection[str], namespace: str) -> list[str]:
    return sorted([topic for topic in topics if topic.startswith(f"{namespace}/")] or topics)


def _best(candidates: Iterable[str], merit: Callable[[str], Any]) -> Choice:
    merits = {topic: merit(topic) for topic in candidates}
    best = [topic for topic, each in merits.items() if each == max(merits.values())]
    return Choice(best[0] if len(best) == 1 else None, tuple(merits))
