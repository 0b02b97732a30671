"""The rules that make a frame's score, as lines for the walk to run.

The frame's score and its list of detections are two plans made from the same tests.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any

from decision_node.core.policy import Reading, Scale
from decision_node.messages import places
from decision_node.messages.classes import ClassFilter, class_name
from decision_node.messages.paths import EVERY, Kind
from decision_node.messages.presets import Selection
from decision_node.messages.walk import InvalidMessage, Plan, as_text

_CLASS_KEYS = ("class", "class_id")
_PLACE_KEYS = (*places.BOX_KEYS, *places.POSITION_KEYS, *places.POSITION_HINTS)


def _sigmoid(logit: float) -> float:
    small = math.exp(-abs(logit))  # Never overflows.
    return (1.0 if logit >= 0 else small) / (1.0 + small)


# Each scale's range, and its map to [0, 1]. The maps rise, so only the highest score needs one.
_SCALES = {
    Scale.UNIT: (0.0, 1.0, float),
    Scale.PERCENT: (0.0, 100.0, lambda percent: percent / 100),
    Scale.LOGIT: (-sys.float_info.max, sys.float_info.max, _sigmoid),
}


def score_plan(reading: Reading, selection: Selection) -> Plan:
    """Returns (stamp, score), and loads no class or place that the reading ignores."""
    keys = ("score", *(_CLASS_KEYS if reading.classes else ()), *places.keys_for(reading.zone))
    rules = _Rules(reading, selection, keys)
    plan, score = rules.plan, rules.variables["score"]
    plan.at_start((), "best = lowest")
    if rules.inside == "True":
        rules.for_each([f"if {rules.listed} and {score} > best: best = {score}"], [])
    else:
        # A detection's place may follow its scores, so its highest one waits in `top`.
        plan.at_start((), "top = lowest")
        rules.for_each(
            [f"if {rules.listed} and {score} > top: top = {score}"],
            ["if top > best:", f"    if {rules.inside}: best = top", "    else: top = best"],
        )
    stamp = plan.want(selection.stamp.steps) if selection.stamp else "None"
    plan.at_end((), f"return {stamp}, to_unit(best)")
    return plan


def detections_plan(reading: Reading, selection: Selection) -> Plan:
    """Returns a list of (score, class name, class id, box, position, whether it counts)."""
    rules = _Rules(reading, selection, ("score", *_CLASS_KEYS, *_PLACE_KEYS))
    plan, variables = rules.plan, rules.variables
    number = variables.get("class_id", "None")
    name = variables.get("class", number)
    place = f"{places.box(variables)}, {places.position(variables, rules.optical)}"
    hypothesis = f"to_unit({variables['score']}), class_name({name}), {number}, {rules.listed}"
    plan.at_start((), "found = []", "hypotheses = []")
    rules.for_each(
        [f"hypotheses.append(({hypothesis}))"],
        [
            "for *hypothesis, is_listed in hypotheses:",
            f"    found.append((*hypothesis, {place}, is_listed and {rules.inside}))",
            "hypotheses = []",
        ],
    )
    plan.at_end((), "return found")
    return plan


def habits_plan(selection: Selection) -> Plan:
    """Returns what the detections do not show of a driver's habits.

    That is (frame id, number of objects, any score in the score's own field, all boxes in pixels).
    """
    plan, score = Plan(names={"text": as_text}), selection.paths["score"]
    keys = ("score", "z_m", *places.POSITION_HINTS)
    variables = {key: plan.want(path.steps) for key, path in selection.paths.items() if key in keys}
    frame = plan.want(selection.frame_id.steps) if selection.frame_id else "frame"
    plan.at_start((), f"{frame} = {variables['score']} = None", "objects = scored = pixels = 0")
    plan.at_end(score.scope, f"if {variables['score']}: scored = 1")
    plan.at_end(selection.detection, "objects += 1", f"pixels += {places.in_pixels(variables)}")
    plan.at_end((), f"return text({frame}), objects, bool(scored), pixels == objects")
    return plan


class _Rules:
    """A plan that loads some of a selection's keys, with the tests on their variables."""

    def __init__(self, reading: Reading, selection: Selection, keys: Sequence[str]) -> None:
        self._detection = selection.detection
        self._paths = {key: path for key, path in selection.paths.items() if key in keys}
        lowest, highest, to_unit = _SCALES[selection.scale]
        self.plan = Plan()
        self.plan.names.update(places.zone_names(reading.zone))
        self.plan.names.update(lowest=lowest, highest=highest, to_unit=to_unit, nan=math.nan)
        self.plan.names.update(rows=_rows, class_name=class_name)
        self.plan.names.update(scale=selection.scale, refuse=_refuse)
        self.variables = {key: self.plan.want(path.steps) for key, path in self._paths.items()}
        self._scopes = {key: path.scope for key, path in self._paths.items()}
        self._reset_optional_values()
        self._number_bare_scores(selection)
        self._use_spare_score(selection)
        self.optical = self._optical_test(selection)
        self.inside = places.inside(reading.zone, self.variables, self.optical)
        self.listed = self._class_test(reading.classes) if reading.classes else "True"

    def for_each(self, hypothesis: list[str], place: list[str]) -> None:
        """Run ``hypothesis`` for each score and class, and ``place`` once their place is known."""
        score = self.variables["score"]
        hypothesis = [f"if not lowest <= {score} <= highest: refuse({score}, scale)", *hypothesis]
        scored = {key: s for key, s in self._scopes.items() if key in ("score", *_CLASS_KEYS)}
        placed = {s for key, s in self._scopes.items() if key not in scored}
        if len(set(scored.values())) == 1 and placed <= {self._detection}:
            self.plan.at_end(scored["score"], *hypothesis)
            self.plan.at_end(self._detection, *place)
        else:
            self._for_each_row([*hypothesis, *place])

    def _for_each_row(self, lines: list[str]) -> None:
        """For values in lists of their own: collect them, and pair them up by index."""
        repeated = [key for key, scope in self._scopes.items() if scope != self._detection]
        for key in repeated:
            self.plan.at_start(self._detection, f"all_{key} = []")
            self.plan.at_end(self._scopes[key], f"all_{key}.append({self.variables[key]})")
        targets = "".join(f"{self.variables[key]}, " for key in repeated)
        columns = "".join(f"all_{key}, " for key in repeated)
        # With a score of its own, a detection exists even when these lists are empty.
        blank = "".join(f"{_blank(key)}, " for key in repeated)
        fallback = "[]" if "score" in repeated else f"[({blank})]"
        header = f"for {targets}in rows({columns}) or {fallback}:"
        self.plan.at_end(self._detection, header, *(f"    {line}" for line in lines))

    def _reset_optional_values(self) -> None:
        """A message may lack an indexed element, and must not inherit the previous one's."""
        for key, path in self._paths.items():
            if any(isinstance(step, int) for step in path.steps):
                self.plan.at_start(path.scope, f"{self.variables[key]} = {_blank(key)}")

    def _number_bare_scores(self, selection: Selection) -> None:
        """In a bare list of scores, a score's index is its class."""
        score = selection.paths["score"]
        if score.steps[-1] == EVERY and not any(key in selection.paths for key in _CLASS_KEYS):
            self.variables["class_id"], self._scopes["class_id"] = "ordinal", score.scope
            self.plan.at_start(self._detection, "ordinal = -1")
            self.plan.at_start(score.scope, "ordinal += 1")

    def _use_spare_score(self, selection: Selection) -> None:
        """A detection whose score was left at 0 takes the highest of its spare scores."""
        if path := selection.paths.get("spare_score"):
            score, each = self.variables["score"], self.plan.want(path.steps)
            self.plan.at_start(self._detection, "other = 0.0")
            self.plan.at_end(path.scope, f"if {each} > other or {each} != {each}: other = {each}")
            self.plan.at_end(self._detection, f"{score} = {score} or other")

    def _optical_test(self, selection: Selection) -> str:
        if selection.optical or "z_m" not in self.variables or not selection.frame_id:
            return str(selection.optical)
        frame = self.plan.want(selection.frame_id.steps)
        self.plan.at_start((), f"{frame} = b''")
        self.plan.names["is_optical"] = places.is_optical
        return f"is_optical({frame})"

    def _class_test(self, classes: Sequence[str | int]) -> str:
        values = [self.variables[key] for key in _CLASS_KEYS if key in self.variables]
        has_text = "class" in self._paths and self._paths["class"].kind is Kind.TEXT
        known = ClassFilter(classes, has_text, has_number=len(values) > has_text)
        self.plan.names.update(listed=known.listed, unlisted=known.unlisted, judge=known.judge)
        tests = (f"{v} in listed or {v} not in unlisted and judge({v})" for v in values)
        return f"({' or '.join(tests)})"


def _blank(key: str) -> str:
    return "None" if key in _CLASS_KEYS else "nan"


def _rows(*columns: list[Any]) -> list[tuple[Any, ...]]:
    if len({len(column) for column in columns}) > 1:
        raise InvalidMessage("the lists of scores, classes and places differ in length")
    return list(zip(*columns, strict=True))


def _refuse(score: float, scale: Scale) -> None:
    if not math.isfinite(score):
        raise InvalidMessage(f"a score is {score}")
    raise InvalidMessage(f"a score of {score:g} is outside the {scale.value} scale; check scale")
