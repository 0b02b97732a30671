"""What the reader takes from a message, as lines for the walk to run."""

from __future__ import annotations

import math
import sys
from collections.abc import Collection
from typing import Any

from decision_node.core.policy import Reading, Scale
from decision_node.messages import places
from decision_node.messages.classes import Classes
from decision_node.messages.paths import EVERY, Kind
from decision_node.messages.presets import Selection
from decision_node.messages.walk import InvalidMessage, Plan, as_text
from decision_node.scene.detections import ANY_CLASS, Observation
from decision_node.scene.scene import Scene

_CLASS_KEYS = ("class", "class_id")

# Each scale's range, and its map to [0, 1]. Adding 0.0 also turns -0.0 and integers into floats.
_SCALES = {
    Scale.UNIT: (0.0, 1.0, "{} + 0.0"),
    Scale.PERCENT: (0.0, 100.0, "{} / 100 + 0.0"),
    Scale.LOGIT: (-sys.float_info.max, sys.float_info.max, "sigmoid({})"),
}


def observation_plan(reading: Reading, selection: Selection, whole: bool) -> Plan:
    """Returns an ``Observation``. Unless ``whole``, it holds only what can change the score."""
    scene = Scene(reading.zone)
    needed = {
        "score",
        *(_CLASS_KEYS if reading.classes else ()),
        *(places.BOX_KEYS if scene.needs_boxes else ()),
        *(places.POSITION_KEYS + places.POSITION_HINTS if scene.needs_positions else ()),
    }
    keys = selection.paths.keys() - {"spare_score"} if whole else needed
    return _Planner(reading, selection, keys, needed, whole).plan


def driver_plan(selection: Selection) -> Plan:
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


class _Planner:
    def __init__(
        self,
        reading: Reading,
        selection: Selection,
        keys: Collection[str],
        needed: Collection[str],
        whole: bool,
    ) -> None:
        self._detection, self._needed, self._whole = selection.detection, needed, whole
        self._paths = {key: path for key, path in selection.paths.items() if key in keys}
        self._named = "class" in self._paths and self._paths["class"].kind is Kind.TEXT
        lowest, highest, to_unit = _SCALES[selection.scale]
        plan = self.plan = Plan(names={**_NAMES, "lowest": lowest, "highest": highest})
        plan.names["scale"] = selection.scale
        self.variables = {key: plan.want(path.steps) for key, path in self._paths.items()}
        self._scopes = {key: path.scope for key, path in self._paths.items()}
        self._reset_optional_values()
        self._number_bare_scores(selection)
        self._use_spare_score(selection)

        stamp = plan.want(selection.stamp.steps) if selection.stamp else "None"
        frame = plan.want(selection.frame_id.steps) if selection.frame_id else "frame"
        optical = "True" if selection.optical else f"is_optical({frame} or b'')"
        plan.at_start((), f"{frame} = None", "rows = []")
        score = self.variables["score"]
        self._add_rows(
            f"if not lowest <= {score} <= highest: refuse({score}, scale)",
            to_unit.format(score),
            self._object_class(reading),
            f"{places.box(self.variables)}, {places.position(self.variables, optical)}",
        )
        plan.at_end((), f"return Observation({stamp}, text({frame}), rows)")

    def _add_rows(self, check: str, score: str, kind: str, place: str) -> None:
        scored = {s for key, s in self._scopes.items() if key in ("score", *_CLASS_KEYS)}
        placed = {s for key, s in self._scopes.items() if key not in ("score", *_CLASS_KEYS)}
        add = f"rows.append(({score}, {kind}, {place}))"
        if only_best := not (placed or self._whole):  # With no place to test, no other can count.
            self.plan.at_start((), "best = 0.0")
            # Any name can show the message invalid, so each is judged. A number cannot.
            listed, higher = f"(kind := {kind}).listed", f"{score} > best"
            wins = f"{listed} and {higher}" if self._named else f"{higher} and {listed}"
            add = f"if {wins}: best = {score}; best_kind = kind"
            self.plan.extremes_suffice = len(scored) == 1 and "ordinal" not in kind
        if len(scored) > 1 or placed - {self._detection}:
            self._pair_by_index(check, add)
        elif scored == {self._detection} or not placed:
            self.plan.at_end(self._scopes["score"], check, add)
        else:
            # A detection's place may follow its hypotheses, which wait for it. Most have only
            # one, so the last waits in variables, which is quicker than in a list.
            plan = self.plan
            plan.at_start((), "score, earlier = None, []")
            put_aside = "if score is not None: earlier.append((score, kind))"
            plan.at_end(self._scopes["score"], check, put_aside, f"score, kind = {score}, {kind}")
            plan.at_end(
                self._detection,
                "if earlier:",
                f"    for each in earlier: rows.append((*each, {place}))",
                "    earlier.clear()",
                f"if score is not None: rows.append((score, kind, {place})); score = None",
            )
        if only_best:
            self.plan.at_end((), f"if best: rows.append((best, best_kind, {place}))")

    def _pair_by_index(self, *lines: str) -> None:
        """For values in lists of their own: collect them, and run ``lines`` for each index."""
        repeated = [key for key, scope in self._scopes.items() if scope != self._detection]
        for key in repeated:
            self.plan.at_start(self._detection, f"all_{key} = []")
            self.plan.at_end(self._scopes[key], f"all_{key}.append({self.variables[key]})")
        targets = "".join(f"{self.variables[key]}, " for key in repeated)
        columns = "".join(f"(all_{k}, {k in self._needed}, {_blank(k)}), " for k in repeated)
        # With a score of its own, a detection exists even when these lists are empty.
        blank = "".join(f"{_blank(key)}, " for key in repeated)
        fallback = "[]" if "score" in repeated else f"[({blank})]"
        header = f"for {targets}in paired({columns}) or {fallback}:"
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

    def _object_class(self, reading: Reading) -> str:
        values = [self.variables[key] for key in _CLASS_KEYS if key in self.variables]
        has_text, numbered = self._named, "class_id" in self.variables
        classes = Classes(reading.classes or (), has_text, len(values) > has_text, numbered)
        self.plan.names.update(known=classes.known.get, judge=classes.judge)
        sent = f"({', '.join(values)})"
        return f"known({sent}) or judge({sent})" if values else "any_class"


def _blank(key: str) -> str:
    return "None" if key in _CLASS_KEYS else "nan"


def _paired(*columns: tuple[list[Any], bool, Any]) -> list[tuple[Any, ...]]:
    """Each column is (values, whether the score needs it, what stands for it if it is unfit)."""
    lengths = {len(values) for values, needed, _ in columns if needed}
    if len(lengths) > 1:
        raise InvalidMessage("the lists of scores, classes and places differ in length")
    length = max(lengths or {len(values) for values, _, _ in columns})
    fitted = (values if len(values) == length else [blank] * length for values, _, blank in columns)
    return list(zip(*fitted, strict=True))


def _sigmoid(logit: float) -> float:
    small = math.exp(-abs(logit))  # Never overflows.
    return (1.0 if logit >= 0 else small) / (1.0 + small)


def _refuse(score: float, scale: Scale) -> None:
    if not math.isfinite(score):
        raise InvalidMessage(f"a score is {score}")
    raise InvalidMessage(f"a score of {score:g} is outside the {scale.value} scale; check scale")


_NAMES = {
    "Observation": Observation,
    "any_class": ANY_CLASS,
    "inf": math.inf,
    "is_optical": places.is_optical,
    "isfinite": math.isfinite,
    "nan": math.nan,
    "nowhere": (math.nan,) * 3,
    "paired": _paired,
    "refuse": _refuse,
    "sigmoid": _sigmoid,
    "text": as_text,
}
