"""A first policy, with comments, from what a survey measured."""

from __future__ import annotations

import json
import math
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence

import yaml

from decision_node.core.policy import CAMERA_INFO, DEFAULT_THRESHOLD, Liveness, Policy
from decision_node.core.policy_schema import FORMAT
from decision_node.errors import InputError, printable, suggest
from decision_node.messages.checks import Axes
from decision_node.policy_file import from_document
from decision_node.survey.path_setup import Key, PathSetup
from decision_node.survey.survey import DetectorSummary, Survey

OFF = "#> "
"""Before each line of a stopping path that is only offered."""

_COMMENT_WIDTH = 90
_HEADROOM = 1.5
_LEAST_HEADROOM_MS = 50
_MISSED_FRAMES = 2
_LEAST_TIMEOUT_MS = 100
_CLASSES_SHOWN = 10
_ZONES = {
    Axes.BODY: "x_m: [0, 3], y_m: [-1, 1]",
    Axes.OPTICAL: "x_m: [-1, 1], z_m: [0, 3]",
    Axes.UNKNOWN: "x_m: [-3, 3], y_m: [-3, 3], z_m: [null, 3]",  # Whichever of them is ahead.
}


def choose_detectors(
    survey: Survey, topics: Sequence[str]
) -> tuple[list[DetectorSummary], list[str]]:
    """The named topics' detectors, else every usable one; and why any other was left out."""
    if topics:
        return [_named(survey, topic) for topic in dict.fromkeys(topics)], []
    if not (found := list(survey.detectors.values())):
        raise InputError(
            "no topic carries scores, so there is no policy to write; inspect a running detector "
            "(on the same ROS_DOMAIN_ID) or a recording of one"
        )
    # A guess may be wrong and a plain number could be anything, so neither ever stands in for a
    # known detector, not even for one that is silent.
    known = [detector for detector in found if detector.preset not in (None, "std_msgs")]
    candidates = known or [detector for detector in found if not detector.preset] or found
    usable = [detector for detector in candidates if not _problem(survey, detector)]
    problems = [problem for detector in candidates if (problem := _problem(survey, detector))]
    if not usable:
        raise InputError(problems[0])
    return usable, [f"left out: {problem}" for problem in problems]


def starting_policy(
    detectors: Sequence[DetectorSummary], setup: PathSetup | None = None, is_on: bool = False
) -> str:
    """The text of a policy file with one source for each detector.

    A stopping path that is not ``is_on`` is written as comments.
    """
    prefix = "" if is_on else OFF
    lines = [
        *_heading(setup.missing if setup and is_on else []),
        f"format: {FORMAT}",
        *_budget(detectors),
        "# Stop when this many of a source's last frames reach its threshold.",
        "trigger: {frames: 1, of: 1}",
        "# Stay stopped this long after the last cause.",
        f"hold_s: {Policy.hold_s}",
        *(_robot(setup, prefix) if setup else ()),
        "# The robot moves only while every source shows a clear scene.",
        "sources:",
    ]
    names: set[str] = set()
    for detector in detectors:
        topic = detector.reading.topic
        name = re.sub(r"\W", "_", topic.strip("/"), flags=re.ASCII)
        while name in names:
            name += "_"
        names.add(name)
        zone = [] if is_on else list(_zone(detector))
        if setup and topic in setup.duplicates:
            zone.append(
                f"# With a stopping path, delete it: {setup.duplicates[topic]} is the same camera."
            )
        elif setup:
            zone += [prefix + line for line in _keys(setup.sources[topic])]
        lines += [f"  {_quoted(name)}:", *(f"    {line}" for line in _source(detector, zone))]
    return "".join(f"{printable(line)}\n" for line in lines)


def proposed_policy(text: str) -> Policy:
    return from_document(yaml.safe_load(text), "the proposed policy")


def _heading(missing: Sequence[str]) -> list[str]:
    if missing:
        return _comment(
            "A starting policy from `decision-node inspect`. It does not load until these are "
            f"filled in: {', '.join(missing)}. Nothing in it is tuned: record with it, label the "
            "recordings and run `decision-node calibrate`."
        )
    return [
        "# A starting policy from `decision-node inspect`. The node runs it as it is, but nothing",
        "# in it is tuned: record with it, label the recordings and run `decision-node calibrate`.",
    ]


def _robot(setup: PathSetup, prefix: str) -> Iterator[str]:
    if prefix:
        yield from _comment(
            "This robot has odometry, so its zone can follow it (docs/policy.md). Remove "
            f"the {prefix.strip()} and its space from each line that has them and fill in the "
            "empty keys, or run inspect again with --braking-mps2, --reaction-s, --margin-m and "
            "--nav2-params."
        )
    if setup.unwatched:
        yield from (prefix + line for line in _comment(f"WARNING: {setup.unwatched}."))
    yield f"{prefix}robot:"
    yield from (f"{prefix}  {line}" for line in _keys(setup.robot))


def _keys(keys: Sequence[Key]) -> Iterator[str]:
    for name, value, comment, is_example in keys:
        yield from _comment(comment)
        text = "" if value is None else f" {_value(value)}"
        yield f"{'# ' * is_example}{name}:{text}"


def _value(value: object) -> str:
    if isinstance(value, str):
        return _quoted(value)
    # In a list, because YAML would end a bare number with a document marker.
    return yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=1 << 20)[1:-2]


def _comment(words: str) -> list[str]:
    lines = textwrap.wrap(words, _COMMENT_WIDTH, break_long_words=False, break_on_hyphens=False)
    return [f"# {line}" for line in lines]


def _named(survey: Survey, topic: str) -> DetectorSummary:
    if topic not in (detectors := survey.detectors):
        raise InputError(f"{topic} is not a detector's topic; {suggest(topic, detectors)}")
    if problem := _problem(survey, detectors[topic]):
        raise InputError(problem)
    return detectors[topic]


def _problem(survey: Survey, detector: DetectorSummary) -> str | None:
    topic = detector.reading.topic
    if 2 * detector.invalid > (survey.topics[topic].messages or 0):
        return f"most messages on {topic} are invalid: {detector.first_problem}"
    if not detector.timing.gap_ms and detector.timing.repeats:
        return f"the stamp on {topic} never advances; check that its camera is running"
    if not detector.timing.gap_ms:
        return f"{topic} gave fewer than two frames; listen or record for longer"
    return None


def _budget(detectors: Sequence[DetectorSummary]) -> Iterator[str]:
    measured = [latency.p99 for d in detectors if (latency := d.timing.latency_ms)]
    if measured:
        p99_ms = max(measured)
        budget_ms = _round_up(max(p99_ms * _HEADROOM, p99_ms + _LEAST_HEADROOM_MS))
        yield f"# From a frame's stamp to its decision. 99% of frames took {p99_ms:.0f} ms or less."
    else:
        budget_ms = round(Policy.latency_budget_ms)
        yield "# From a frame's stamp to its decision. The default: no latency could be measured."
    yield "# Check that the robot can afford this, and each timeout, at its top speed."
    yield f"latency_budget_ms: {budget_ms}"


def _source(detector: DetectorSummary, zone: Sequence[str]) -> Iterator[str]:
    reading, gap_ms = detector.reading, detector.timing.gap_ms
    assert gap_ms
    yield f"topic: {_quoted(reading.topic)}"
    yield f"type: {_quoted(reading.type)}"
    if reading.preset:
        yield f"preset: {reading.preset}"
    yield from (f"# WARNING: {words}." for words in detector.warnings)
    if reading.fields:
        yield "# Guessed from the fields' names: check them."
        yield f"fields: {json.dumps(dict(reading.fields))}"
    if reading.liveness:
        yield from _liveness(reading.liveness, detector.cameras)
    if detector.classes:
        seen = ", ".join(map(_quoted, list(detector.classes)[:_CLASSES_SHOWN]))
        yield "# Every class counts until you list some. The commonest were:"
        yield f"# classes: [{seen}]"
    yield from zone
    if detector.preset == "vision_msgs" and detector.has_positions and not detector.classes:
        yield "# depthai keeps its metres elsewhere. Before giving it a zone, add:"
        yield "# preset: depthai"
    yield f"# Frames came {gap_ms.median:.0f} ms apart, and 99% within {gap_ms.p99:.0f} ms."
    timeout_ms = max(
        gap_ms.median * (_MISSED_FRAMES + 1), gap_ms.p99 * _HEADROOM, _LEAST_TIMEOUT_MS
    )
    yield f"timeout_s: {_round_up(timeout_ms) / 1000}"
    if detector.lowest_score is not None:
        yield f"# The lowest score seen was {detector.lowest_score:.3g}."
    yield f"threshold: {DEFAULT_THRESHOLD}"


def _liveness(alive: Liveness, cameras: Mapping[str, str]) -> Iterator[str]:
    yield "# This detector is silent on empty scenes; a count of zero proves it alive."
    yield "liveness:"
    yield f"  topic: {_quoted(alive.topic)}"
    yield f"  type: {_quoted(alive.type)}"
    yield "  # It counts on after its camera dies, so name that camera's topic too."
    off = "" if alive.camera else "# "
    for topic, kind in (alive.camera or cameras or {"/camera/camera_info": CAMERA_INFO}).items():
        yield f"  {off}camera_topic: {_quoted(topic)}"
        if kind != CAMERA_INFO:
            yield f"  {off}camera_type: {kind}"


def _zone(detector: DetectorSummary) -> Iterator[str]:
    has_boxes = any(key.endswith("_px") for key in detector.place_keys)
    example = "x_px: [200, 440], min_height_px: 80" if has_boxes else None
    if detector.has_positions:
        yield f"# Positions are in frame {json.dumps(detector.frame_id)}: {detector.axes.value}."
        example = _ZONES.get(detector.axes, example)
    if example:
        yield "# Every place counts until you give a zone, such as:"
        yield f"# zone: {{{example}}}"
    elif detector.has_positions:
        yield "# A zone would not move with the robot, so every place counts."


def _round_up(time_ms: float) -> int:
    return math.ceil(round(time_ms) / 10) * 10


def _quoted(text: str) -> str:
    """Text as YAML, in quotes only where it would otherwise be read as something else."""
    plain = re.fullmatch(r"[A-Za-z/][\w/]*", text, re.ASCII) and yaml.safe_load(text) == text
    return text if plain else json.dumps(text, ensure_ascii=False)
