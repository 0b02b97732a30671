"""The keys of a stopping path, from a survey and from what only the robot's owner can know.

A key that was neither found nor given is left empty, and a policy with an empty key does not load.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from decision_node.errors import InputError, suggest
from decision_node.messages.context import STAMPED_TWIST_TYPE
from decision_node.scene.cameras import unwatched
from decision_node.scene.locator import BASE_FRAME, is_shared_frame
from decision_node.survey import wiring
from decision_node.survey.cameras import Cameras, Placing
from decision_node.survey.nav2 import Costmap, Outline, choose_outline
from decision_node.survey.robot import Frames, namespace_of
from decision_node.survey.survey import DetectorSummary, Survey

_TO_MEASURE = {
    "braking_mps2": (
        "Measure it: drive the loaded robot at its top speed v on its most slippery floor, send "
        "zero, and take v * v / (2 * the distance from where it begins to slow), the least of "
        "several runs. Nav2's deceleration limits are not measured braking."
    ),
    "reaction_s": (
        "Measure it: from someone stepping into the path to the brakes acting. That is at least "
        "latency_budget_ms, plus a third of timeout_s, plus the base's delay after a zero."
    ),
    "margin_m": (
        "The room to keep all round the robot. Measure how far from their true place the detector "
        "puts someone, and make it no less."
    ),
}


@dataclass(frozen=True)
class Given:
    braking_mps2: float | None = None
    reaction_s: float | None = None
    margin_m: float | None = None
    outline: Outline | None = None
    costmaps: Sequence[Costmap] = ()
    odometry_topic: str | None = None
    command_topic: str | None = None
    view_deg: float | None = None


class Key(NamedTuple):
    name: str
    value: Any
    """None for one that must be filled in."""
    comment: str = ""
    is_example: bool = False
    """It is written as a comment."""


class PathSetup:
    """With ``one_each``, a detector is left out where a better one has the same camera."""

    def __init__(
        self, survey: Survey, detectors: Sequence[DetectorSummary], given: Given, one_each: bool
    ) -> None:
        self._survey, self._given = survey, given
        self.notes: list[str] = []
        self._namespace = wiring.robot_namespace(survey, [d.reading.topic for d in detectors])
        frames = survey.robot.frames
        self._namespaced_tf = bool(self._namespace) and self._namespace in frames
        self._frames = frames.get(self._namespace) or frames.get("") or Frames()

        odometry, commands = self._odometry(), self._commands()
        self._heard = survey.robot.odometry.get(odometry.value)
        self._command_topic: str | None = commands.value
        outline = given.outline
        if given.costmaps:
            outline, notes = choose_outline(given.costmaps, self._namespace)
            self.notes += notes
        frame = self._frame(outline)
        measured = (Key(name, getattr(given, name), how) for name, how in _TO_MEASURE.items())
        self.robot = [_outline(outline), *measured, frame, odometry, commands]

        odometry_frame = self._heard.frame_id if self._heard else None
        cameras = Cameras(survey, self._frames, frame.value, odometry_frame)
        self.duplicates = cameras.duplicates(detectors) if one_each else {}
        """For each topic that is left out, the one from the same camera that is read."""
        self.notes += [
            f"left out: {topic} is of the same camera as {better}; --topic chooses otherwise"
            for topic, better in self.duplicates.items()
        ]
        placings = {
            each.reading.topic: cameras.placing(each, given.view_deg)
            for each in detectors
            if each.reading.topic not in self.duplicates
        }
        # A width alone would have every one of them look ahead.
        unaimed = [
            topic
            for topic, each in placings.items()
            if 0 < (each.view_deg or 0) < 360
            and is_shared_frame(survey.detectors[topic].frame_id or "")
        ]
        self._unaimed = unaimed if len(unaimed) > 1 else []
        self.sources = {topic: list(self._source(topic, each)) for topic, each in placings.items()}
        known = [each.camera for each in placings.values() if each.camera and each.camera.view]
        self.unwatched = (
            unwatched(known) if len(known) == len(placings) and not self._unaimed else None
        )
        """In words; None while any view is unknown."""
        self.notes += filter(None, [self.unwatched])

    @property
    def missing(self) -> list[str]:
        """The keys that must be filled in."""
        groups: Mapping[str, list[Key]] = {"": self.robot, **self.sources}
        return [
            f"{key.name} of {topic}" if topic else f"robot.{key.name}"
            for topic, keys in groups.items()
            for key in keys
            if key.value is None
        ]

    @property
    def launch_arguments(self) -> dict[str, str]:
        """Those of ``decision_node.launch.py`` that differ from their defaults."""
        types, topic = wiring.command_types(self._survey), self._command_topic
        arguments = {"gate": "true"}
        if self._namespaced_tf:
            arguments |= {"namespace": self._namespace, "namespaced_tf": "true"}
        stamped = types.get(topic or "") == STAMPED_TWIST_TYPE
        if stamped:
            arguments["stamped"] = "true"
        arguments["cmd_vel_out"] = base = self._base_topic()
        if base in types and (types[base] == STAMPED_TWIST_TYPE) != stamped:
            arguments["stamped_out"] = str(not stamped).lower()
        return arguments

    def _base_topic(self) -> str:
        if running := self._running_gate():
            return running
        usual, taken = f"{self._namespace}/{wiring.GATE_OUTPUT}", wiring.command_types(self._survey)
        return f"{self._namespace}/cmd_vel_gated" if usual in taken else usual

    def _running_gate(self) -> str | None:
        """Its output."""
        outputs = wiring.gate_outputs(self._survey, self._namespace)
        if not self._survey.robot.graph:
            # A recorded topic of that name may be twist_mux's or a controller's.
            signs = ("/cmd_vel_in", "/decision_node/stop", "/decision_node/cmd_vel")
            has_gate = any(topic.endswith(signs) for topic in self._survey.topics)
            outputs = [t for t in outputs if has_gate and namespace_of(t) == self._namespace]
        return outputs[0] if len(outputs) == 1 and outputs[0] != self._command_topic else None

    def _odometry(self) -> Key:
        robot, named = self._survey.robot, self._given.odometry_topic
        choice = wiring.choose_odometry(self._survey, self._namespace)
        key = _topic_key("odometry_topic", named, choice, "nav_msgs/Odometry")
        if key.value in robot.odometry:
            self.notes += wiring.odometry_problems(key.value, robot.odometry[key.value])
        elif named and named in self._survey.topics:
            why = robot.unreadable.get(named) or suggest(named, robot.odometry)
            raise InputError(f"--odometry-topic: no odometry was read on {named}; {why}")
        elif named:
            self.notes.append(f"nothing was heard on {named}; check its name")
        else:
            self.notes += [f"{topic} is invalid: {why}" for topic, why in robot.unreadable.items()]
        return key

    def _commands(self) -> Key:
        survey, named = self._survey, self._given.command_topic
        types = wiring.command_types(survey)
        if named and named in survey.topics and named not in types:
            raise InputError(f"--command-topic: {named} is no Twist; {suggest(named, types)}")
        choice = wiring.choose_commands(survey, self._namespace)
        key = _topic_key("command_topic", named, choice, "the planner's commands")
        self._command_topic = topic = key.value
        if not topic or self._running_gate():
            return key
        readers = ", ".join(wiring.readers_of(survey, topic))
        rewire = (
            f"the base must read the gate's {self._base_topic()} and no longer {topic}"
            f"{f', which goes to {readers} now' if readers else ''}; until it is remapped, nothing "
            "stops the robot"
        )
        self.notes.append(rewire)
        return key._replace(comment=f"{key.comment} WARNING: {rewire}.")

    def _frame(self, outline: Outline | None) -> Key:
        child = self._heard.child_frame_id.lstrip("/") if self._heard else ""
        tree, names = self._frames.tree, self._frames.names
        if outline and (frame := outline.frame):
            if (names or child) and frame not in (*names, child):
                self.notes.append(f"Nav2's frame {frame} is in no transform and no odometry")
            return Key("frame", frame, "The footprint's frame, which is Nav2's robot_base_frame.")
        # Visual odometry may describe its camera, which is no place to measure a footprint from.
        bases = sorted((n for n in names if BASE_FRAME.search(n)), reverse=True)
        fixed = [name for name in bases if not child or tree.find(name, child)]
        frame = child if BASE_FRAME.search(child) else next(iter(fixed), child)
        return Key("frame", frame or "base_link", "Check that the outline is measured from it.")

    def _source(self, topic: str, placing: Placing) -> Iterator[Key]:
        def warned(words: str) -> str:
            self.notes.append(f"{topic}: {words}")
            return f"WARNING: {words}."

        yield Key("zone", "stopping_path", " ".join(map(warned, placing.warnings)))
        yield Key("tracking", {}, "Follows people, and remembers whoever the detector loses.")
        if placing.camera_info_topic:
            yield Key("camera_info_topic", placing.camera_info_topic)
        elif not (placing.camera or placing.unplaced_frame is not None):
            heard = ", ".join(placing.candidates) or "none"
            why = f"Boxes are placed through their camera's calibration. Candidates: {heard}."
            yield Key("camera_info_topic", None, why)
            return
        if placing.rectified is not None:
            yield Key("rectified", placing.rectified)
        if topic in self._unaimed:
            why = "Its frame does not say where it looks. Ahead is [-43, 43], behind [137, 223]."
            yield Key("view_deg", None, why)
        elif placing.view_deg:
            yield Key("view_deg", placing.view_deg)
        elif not placing.camera_info_topic:
            words = (
                "its view is unknown, so the robot waits for longer after it loses someone, and "
                "unwatched directions cannot be named; give view_deg (360 for a lidar)"
            )
            yield Key("view_deg", 87, warned(words), is_example=True)
        if placing.unplaced_frame is not None:
            words = (
                f"no transform to its frame {placing.unplaced_frame!r} was heard, and without one "
                "the node stays stopped; publish it on /tf_static, or measure its mount"
            )
            mount = {"xyz_m": [0.3, 0, 0.5], "rpy_deg": [0, 0, 0]}
            yield Key("mount", mount, warned(words), is_example=True)


def _outline(outline: Outline | None) -> Key:
    if outline is None:
        how = "Measure it, with the load: corners in metres, as [[x, y], ...]. Or give radius_m."
        return Key("footprint", None, how)
    origin = f"From {outline.origin}. It must cover the load too." if outline.origin else ""
    if outline.footprint:
        return Key("footprint", outline.footprint, origin)
    return Key("radius_m", outline.radius_m, origin)


def _topic_key(name: str, named: str | None, choice: wiring.Choice, what: str) -> Key:
    topic = named or choice.topic
    others = ", ".join(each for each in choice.candidates if each != topic)
    if topic:
        return Key(name, topic, f"The topic of {what}." + f" Also found: {others}." * bool(others))
    found = f"It may be any of {others}." if others else "None was found."
    return Key(name, None, f"The topic of {what}. {found}")
