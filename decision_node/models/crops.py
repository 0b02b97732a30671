"""Which parts of an image the verifier must look at before it may clear a frame."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable

from decision_node.core.policy import Reading
from decision_node.errors import InputError
from decision_node.messages.layout import Layout
from decision_node.messages.places import has_boxes, is_normalised
from decision_node.messages.reader import compile_reader
from decision_node.scene.detections import Box, Detection
from decision_node.scene.scene import Scene

Crops = tuple[Box | None, ...]
"""None stands for the whole image."""

WHOLE: Crops = (None,)
MAX_CROPS = 4


def compile_crops(reading: Reading, layout: Layout, ros1: bool = False) -> Callable[[bytes], Crops]:
    """A function from a source's message to its crops; it raises ``InvalidMessage``."""
    reader = compile_reader(reading, layout, ros1)
    require_boxes(reading, reader.zone_keys)
    return lambda data: crops_of(reader.observe(data).detections, reader.scene)


def require_boxes(reading: Reading, zone_keys: Collection[str]) -> None:
    if not has_boxes(zone_keys):
        raise InputError(f"{reading.topic}: {reading.type} has no boxes to crop to; remove crop")


def crops_of(detections: Iterable[Detection], scene: Scene) -> Crops:
    """A crop for each counted detection. The weakest share the last, which bounds the time.

    Those below the band count too. The verifier's score then does not depend on the band, so
    scores taken once hold for every band that tuning tries.
    """
    boxes: list[Box] = []
    for detection in sorted(filter(scene.counts, detections), key=lambda d: -d.score):
        box = detection.box
        if not box or math.isnan(detection.height_px):
            return WHOLE  # It could be anywhere.
        if is_normalised(box):
            return WHOLE  # A crop of one pixel would clear anybody.
        if box not in boxes:
            boxes.append(box)
    if len(boxes) > MAX_CROPS:
        lefts, tops, rights, bottoms = zip(*boxes[MAX_CROPS - 1 :], strict=True)
        boxes[MAX_CROPS - 1 :] = [(min(lefts), min(tops), max(rights), max(bottoms))]
    return tuple(boxes) or WHOLE
