"""Which true objects are hazards, which detections count, and so each frame's label and score."""

from __future__ import annotations

import difflib
import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from decision_node.core.policy import Reading, Scale
from decision_node.errors import InputError
from decision_node.importing.annotations import Annotated, Annotation, Category, some
from decision_node.messages.checks import Axes, zone_problem
from decision_node.messages.places import is_normalised
from decision_node.recording import Flags, Floats, Label
from decision_node.scene.scene import Scene

_ON_FOOT = ("person", "pedestrian", "people", "persons", "pedestrians", "human")
_PEOPLE = (*_ON_FOOT, "person sitting", "static person", "person on vehicle", "cyclist", "rider")
_RANGES = {Scale.UNIT: (0, 1), Scale.PERCENT: (0, 100), Scale.LOGIT: (-math.inf, math.inf)}
_LARGEST_LOGIT = 745.0
"""Its sigmoid is exactly 1, and that of its negative the least double."""
_COMPARED = 500
_ALIKE_IOU = 0.3


@dataclass(frozen=True)
class Choices:
    """The user's options. Classes are names or numbers; none means the default."""

    hazard_classes: Sequence[str] = ()
    detector_classes: Sequence[str] = ()
    min_visibility: float = 0.0
    scale: Scale = Scale.UNIT
    numbers_are_the_detectors: bool = False
    """The files number classes as the robot's detector does, so a policy's numbers apply."""


class HazardRule:
    """Judges annotations as a source's zone and classes would. Refuses those that it cannot."""

    def __init__(self, found: Sequence[Annotated], reading: Reading, choices: Choices) -> None:
        self._found, self._reading, self._choices = found, reading, choices
        self._scene = Scene(reading.zone)
        self._listed = [str(each) for each in reading.classes or ()]
        self._true = _categories(a for each in found for a in each.truth if not a.region)
        self._reported = _categories(a for each in found for a in each.detections)
        self.hazard_classes = _chosen(self._true, choices.hazard_classes, "--hazard-classes")
        self.hazard_classes = self.hazard_classes or self._usual_hazards()
        self.detector_classes = _chosen(
            self._reported, choices.detector_classes, "--detector-classes"
        )
        self.detector_classes = self.detector_classes or self._usual_detections()
        self._check_scores()
        if problem := zone_problem(reading.zone, None, Axes.BODY):
            raise InputError(f"imported {problem.replace(' in their frame', '')}")
        self._check_places("the truth's hazards", self._hazards)
        self._check_places("the detections", self._counted)

    def labels(self, annotated: Annotated) -> NDArray[np.int8]:
        label = np.full(annotated.frames, Label.CLEAR, np.int8)
        label[annotated.frames - annotated.uncovered :] = Label.UNLABELLED
        if self._scene.needs_boxes or not self._scene.needs_positions:
            regions = [
                a for a in annotated.truth if a.region and self._may_hide_hazards(a.category)
            ]
            label[self._frames_in_zone(regions)] = Label.UNLABELLED
        label[self._frames_in_zone(self._hazards(annotated))] = Label.HAZARD
        return label

    def frame_scores(self, annotated: Annotated) -> Floats:
        counted, scores = self._counted(annotated), np.zeros(annotated.frames)
        inside = self._in_zone(counted, true=False)
        frames = np.array([each.frame for each in counted], int)
        np.maximum.at(scores, frames[inside], self._unit_scores(counted)[inside])
        return scores

    def sent_scores(self, detections: Sequence[Annotation]) -> Floats:
        """On the scale that the policy reads."""
        wanted = self._reading.scale or Scale.UNIT
        if wanted is self._choices.scale:
            return np.array([each.score for each in detections])
        unit = self._unit_scores(detections)
        if wanted is Scale.LOGIT:
            return np.asarray(logit(unit)).clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)
        return unit * _RANGES[wanted][1]

    def sent_classes(self) -> Mapping[Category, str]:
        """What a message calls each class, so that the policy lists just those that count.

        A name is invalid where the policy lists only numbers, and a number where only names.
        """
        names = [word for word in self._listed if not _is_whole(word)]
        people = [word for word in names if _key(word) in _PEOPLE]
        sent = {}
        for each in self._reported:
            own = [word for word in self._listed if self._is_listed_as(each, word)]
            if each in self.detector_classes:
                sent[each] = (own or people or self._listed or [str(each)])[0]
            elif self._listed and not names:
                taken = each.number is None or str(each.number) in self._listed
                sent[each] = "-1" if taken else str(each.number)
            else:
                sent[each] = f"other {each}" if own or _is_whole(str(each)) else str(each)
        return sent

    def harmless_classes(self) -> list[Category]:
        return [each for each in self._true if each not in self.hazard_classes]

    def never_reported(self) -> list[Category]:
        """The hazard classes that the detector has no class for. One with no classes has all."""
        if not all(each.name for each in self.detector_classes):
            return []
        reported = {_key(str(each)) for each in self._reported}
        own_words = set(map(str, self._reported)) - set(map(str, self._true))
        if any(_key(word) in _ON_FOOT for word in own_words):
            reported.update(_ON_FOOT)  # The truth has another word for the same people.
        return [
            each for each in self.hazard_classes if each.name and _key(each.name) not in reported
        ]

    def notes(self) -> Iterator[str]:
        if unreported := self.never_reported():
            only = 0
            for each in self._found:
                hazards = self._hazards(each)
                others = [a for a in hazards if a.category not in unreported]
                only += len({*self._frames_in_zone(hazards)} - {*self._frames_in_zone(others)})
            yield (
                f"the detector never reports {some(unreported, 10)}, and {only:,} hazard frame(s) "
                "hold no other hazard; it needs such a class to catch them, unless it takes them "
                "for another"
            )
        if uncovered := [each for each in self._found if each.uncovered]:
            yield (
                f"{sum(each.uncovered for each in uncovered):,} frame(s) of "
                f"{some([each.name for each in uncovered])} come after the truth's last row, and "
                "stay unlabelled: nothing says that anybody looked at them"
            )
        scores = {a.score for each in self._found for a in each.detections}
        if len(scores) == 1:
            yield f"every detection has the score {scores.pop():g}, so no threshold can be tuned"
        yield from self._doubts_of_the_match()

    def _usual_hazards(self) -> list[Category]:
        people = self._lists_people(self._true)
        found = [c for c in self._true if self._is_listed(c) or (people and _is_person(c))]
        if not found:
            raise InputError(
                f"the truth has no people and no class that the policy lists, only "
                f"{_described(self._true)}; choose with --hazard-classes"
            )
        return found

    def _usual_detections(self) -> list[Category]:
        """As on the robot, except that the files may have other words for its people."""
        found = [each for each in self._reported if not self._listed or self._is_listed(each)]
        unlisted = [each for each in self._reported if _is_person(each) and each not in found]
        reworded = any(_key(str(each)) in _ON_FOOT for each in unlisted)
        if self._lists_people(self._reported) and (reworded or not any(map(_is_person, found))):
            found += unlisted
        if not found:
            raise InputError(
                f"the detections have no class that the policy lists ({some(self._listed)}), only "
                f"{_described(self._reported)}; say which those are with --detector-classes"
            )
        return found

    def _lists_people(self, among: Collection[Category]) -> bool:
        """Numbers that say nothing about these files are taken to be those of people."""
        if any(_key(word) in _PEOPLE for word in self._listed):
            return True
        listed = list(filter(self._is_listed, among))
        return all(map(_is_whole, self._listed)) and (not listed or any(map(_is_person, listed)))

    def _is_listed(self, category: Category) -> bool:
        return any(self._is_listed_as(category, word) for word in self._listed)

    def _is_listed_as(self, category: Category, word: str) -> bool:
        applies = self._choices.numbers_are_the_detectors or not _is_whole(word)
        return applies and _is_called(category, word)

    def _may_hide_hazards(self, region: Category) -> bool:
        """A crowd of sheep hides no people."""
        if _key(str(region)) in ("dontcare", "crowd") or region in self.hazard_classes:
            return True
        if words := self._choices.hazard_classes:
            return any(_is_called(region, word) for word in words)
        return self._is_listed(region) or (_is_person(region) and self._lists_people(self._true))

    def _hazards(self, annotated: Annotated) -> list[Annotation]:
        classes, least = set(self.hazard_classes), self._choices.min_visibility
        return [
            each
            for each in annotated.truth
            if each.category in classes and each.visibility >= least and not each.region
        ]

    def _counted(self, annotated: Annotated) -> list[Annotation]:
        classes = set(self.detector_classes)
        return [each for each in annotated.detections if each.category in classes]

    def _frames_in_zone(self, truth: Sequence[Annotation]) -> list[int]:
        inside = self._in_zone(truth, true=True)
        return [each.frame for each, counts in zip(truth, inside, strict=True) if counts]

    def _in_zone(self, annotations: Sequence[Annotation], true: bool) -> Flags:
        """A detection's empty box could be anywhere, as on the robot. A true one is where it is."""
        outside = np.zeros(len(annotations), bool)
        if self._scene.needs_boxes:
            left, top, width, height = np.reshape([a.box for a in annotations], (-1, 4)).T
            known = np.maximum(height, 1e-9) if true else np.where(width > 0, height, np.nan)
            outside |= self._scene.excludes_box(left, top, left + width, top + height, known)
        if self._scene.needs_positions:
            places = np.reshape([each.position for each in annotations], (-1, 3)).T
            outside |= self._scene.excludes_position(*places)
        return ~outside

    def _unit_scores(self, detections: Sequence[Annotation]) -> Floats:
        scores, scale = np.array([each.score for each in detections]), self._choices.scale
        return np.asarray(expit(scores) if scale is Scale.LOGIT else scores / _RANGES[scale][1])

    def _check_scores(self) -> None:
        scores = [a.score for each in self._found for a in each.detections]
        low, high, (lowest, highest) = min(scores), max(scores), _RANGES[self._choices.scale]
        if low == high == -1:
            raise InputError("every detection's score is -1; have the detector write its scores")
        if low < lowest or high > highest:
            scale = "logit" if low < 0 or high > 100 else "percent or logit"
            raise InputError(
                f"the detections' scores run from {low:g} to {high:g}, and not within {lowest} to "
                f"{highest}; if that is their scale, give --score-scale {scale}"
            )

    def _check_places(self, what: str, of: Callable[[Annotated], list[Annotation]]) -> None:
        """A place that is unknown is in every zone, which would make up hazards and catches."""
        every = [a for each in self._found for a in of(each)]
        unplaced = sum(math.isnan(each.position[0]) for each in every)
        if self._scene.needs_positions and unplaced:
            raise InputError(
                f"the zone is in metres, and {unplaced:,} of {what} have no position; give a "
                "policy whose zone is in pixels"
            )
        if self._scene.needs_boxes and every:
            if not any(min(each.box[2:]) > 0 for each in every):
                raise InputError(
                    f"the zone is in pixels, and {what} have only empty boxes; give a policy "
                    "whose zone is in metres"
                )
            if all(is_normalised(each.box) for each in every):
                raise InputError(
                    f"the zone is in pixels, and {what} have boxes in fractions of the image; "
                    "write them in pixels"
                )

    def _doubts_of_the_match(self) -> Iterator[str]:
        """Ids, class numbers and image sizes can all be wrong in ways that no file shows."""
        overlapped = []
        for each in self._found:
            boxes = defaultdict(list)
            for detection in self._counted(each):
                boxes[detection.frame].append(detection.box)
            hazards = self._hazards(each)
            for true in hazards[:: len(hazards) // _COMPARED + 1]:
                overlapped.append(
                    any(_iou(true.box, box) > _ALIKE_IOU for box in boxes[true.frame])
                )
        if len(overlapped) >= 20 and (share := sum(overlapped) / len(overlapped)) < 0.2:
            yield (
                f"only {share:.0%} of the true objects have a detection on them; check that both "
                "sides have the same images, image size and class numbers"
            )


def _chosen(among: Sequence[Category], words: Sequence[str], option: str) -> list[Category]:
    """A listed class need not occur, unless none does or it looks misspelt."""
    chosen = [each for each in among if any(_is_called(each, word) for word in words)]
    others = [_key(each.name) for each in among if each.name and each not in chosen]
    for word in words:
        absent = not any(_is_called(each, word) for each in chosen)
        if absent and (not chosen or difflib.get_close_matches(_key(word), others, 1, 0.8)):
            raise InputError(f"{option} has {word!r}, which never occurs; use {_described(among)}")
    return chosen


def _categories(annotations: Iterable[Annotation]) -> list[Category]:
    return sorted({each.category for each in annotations}, key=lambda c: (c.number or 0, str(c)))


def _described(categories: Sequence[Category]) -> str:
    named = [f"{c} ({c.number})" if c.name and c.number is not None else c for c in categories]
    return some(named, 20) or "crowds and ignored regions"


def _is_person(category: Category) -> bool:
    """With no name, 0 is the person of every stock YOLO model."""
    return _key(category.name) in _PEOPLE if category.name else not category.number


def _is_called(category: Category, word: str) -> bool:
    return _key(word) == _key(str(category)) or (_is_whole(word) and int(word) == category.number)


def _is_whole(word: str) -> bool:
    return bool(re.fullmatch(r"-?[0-9]{1,18}", word))


@cache
def _key(name: str) -> str:
    return " ".join(re.split(r"[\s_-]+", name.strip().casefold()))


def _iou(first: Sequence[float], second: Sequence[float]) -> float:
    shared = math.prod(
        max(min(first[i] + first[i + 2], second[i] + second[i + 2]) - max(first[i], second[i]), 0)
        for i in (0, 1)
    )
    return shared and shared / (first[2] * first[3] + second[2] * second[3] - shared)
