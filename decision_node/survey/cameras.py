"""Which camera each detector looks through, and whether the node could place what it sees."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from decision_node.core.inputs import Odometry, Viewpoint
from decision_node.core.policy import STOPPING_PATH, Policy, Robot, Source
from decision_node.messages.context import places_of
from decision_node.scene.cameras import Camera
from decision_node.scene.detections import Detection, Observation
from decision_node.scene.locator import CameraInfo, Locator, is_shared_frame
from decision_node.scene.stopping_path import StoppingPath
from decision_node.scene.transforms import TransformTree
from decision_node.survey.robot import Frames, leaf, namespace_of
from decision_node.survey.survey import DetectorSummary, Survey

_PARTS_OF_A_CAMERA = {"camera", "cam", "link", "frame", "optical", "color", "rgb", "depth"}
_CAMERA_SIZE_M = 0.15
_OVERHANG = 1.25
"""Detectors let a box reach a little past the image."""


@dataclass(frozen=True)
class Placing:
    """A source's keys for a stopping path."""

    camera_info_topic: str | None
    candidates: tuple[str, ...]
    """For boxes that have no ``camera_info_topic`` yet: the topics that it could be."""
    rectified: bool | None
    view_deg: float | None
    unplaced_frame: str | None
    """A frame that no transform places."""
    camera: Camera | None
    """As the node would have it; None while a key is missing."""
    warnings: tuple[str, ...]


class Cameras:
    """``frame`` is the robot's, and ``odometry_frame`` the one that its pose is in."""

    def __init__(self, survey: Survey, frames: Frames, frame: str, odometry_frame: str | None):
        self._survey, self._frames = survey, frames
        self._frame, self._odometry_frame = frame, odometry_frame

    def duplicates(self, detectors: Sequence[DetectorSummary]) -> dict[str, str]:
        """For each topic that shows nothing new, the better one from the same camera."""
        kept: list[DetectorSummary] = []
        found = {}
        for detector in sorted(detectors, key=_merit, reverse=True):
            twins = (each for each in kept if self._is_twin(each, detector))
            if better := next((each for each in twins if _covers(each, detector)), None):
                found[detector.reading.topic] = better.reading.topic
            else:
                kept.append(detector)
        return found

    def placing(self, detector: DetectorSummary, view_deg: float | None) -> Placing:
        """``view_deg`` serves a source that has no camera info."""
        infos, candidates = self._survey.robot.camera_infos, self._infos_of(detector)
        topic = candidates[0] if len({infos[each].raw for each in candidates}) == 1 else None
        if _has_only_boxes(detector) and not topic:
            return Placing(None, tuple(candidates or infos), None, None, None, None, ())
        rectified, warnings = None, []
        if topic and _has_only_boxes(detector):
            rectified = self._is_rectified(detector, topic)
            if rectified is None and infos[topic].raw != infos[topic].rectified:
                rectified = False
                warnings.append("set rectified: true if its detector reads the rectified image")
            warnings += _overhang(detector, topic, infos[topic])
        source = Source(replace(detector.reading, zone=STOPPING_PATH), 0.5, rectified=rectified)
        source = replace(source, camera_info_topic=topic, view_deg=None if topic else view_deg)
        camera, unplaced = self._locate(detector, source)
        if topic and unplaced is not None and detector.has_positions:
            # Only the camera's own frame may be lacking, and then its calibration gives a width.
            own = not is_shared_frame(detector.frame_id or "")
            width_deg = _width_deg(infos[topic]) if own else view_deg
            plain = replace(source, camera_info_topic=None, view_deg=width_deg)
            if (located := self._locate(detector, plain))[1] is None:
                source, (camera, unplaced) = plain, located
        if _has_only_boxes(detector) and unplaced is None:
            warnings += _floor_warnings(camera, self._frame)
        assert not isinstance(source.view_deg, tuple)
        keys = source.camera_info_topic, (), rectified, source.view_deg
        return Placing(*keys, unplaced, camera if unplaced is None else None, tuple(warnings))

    def _is_twin(self, a: DetectorSummary, b: DetectorSummary) -> bool:
        if _is_one_camera(self._frames.tree, a.frame_id or "", b.frame_id or ""):
            # Two cameras of one make may both have kept their driver's default frame.
            folder, other = namespace_of(a.reading.topic), namespace_of(b.reading.topic)
            if a.has_positions != b.has_positions:
                return folder == other or _share_stamps(a, b)
            return folder == other != "" and _share_stamps(a, b)
        # Positions that were moved to the robot's frame keep the stamps of their images.
        is_moved = any(is_shared_frame(each.frame_id or "") for each in (a, b))
        return is_moved and _are_named_alike(a, b) and _share_stamps(a, b)

    def _infos_of(self, detector: DetectorSummary) -> list[str]:
        """The camera info topics that fit it best."""
        survey, frame = self._survey, detector.frame_id or ""
        infos, detectors = survey.robot.camera_infos, survey.detectors.values()
        if is_shared_frame(frame):
            twins = (each for each in detectors if self._is_twin(detector, each))
            frame = next((t.frame_id or "" for t in twins if t.frame_id != frame), "")
        elif not frame and _has_only_boxes(detector) and len(infos) == len(detectors) == 1:
            return list(infos)

        def merit(topic: str) -> tuple[bool, int, bool]:
            shared = _shared_names(topic, detector.reading.topic)
            return infos[topic].frame_id == frame, shared, "depth" not in topic

        tree = self._frames.tree
        fitting = [t for t in sorted(infos) if _is_one_camera(tree, infos[t].frame_id, frame)]
        return [topic for topic in fitting if merit(topic) == max(map(merit, fitting))]

    def _is_rectified(self, detector: DetectorSummary, info_topic: str) -> bool | None:
        """By the images that its detector reads, or else by all that its camera publishes."""
        graph, folder = self._survey.robot.graph, f"{namespace_of(info_topic)}/"
        topics = self._survey.topics.items()
        images = [t for t, each in topics if t.startswith(folder) and each.type.endswith("Image")]
        nodes = graph[detector.reading.topic].publishers if detector.reading.topic in graph else ()
        read = [t for t in images if t in graph and graph[t].subscribers.intersection(nodes)]
        # A recording holds only the images that someone chose, so only a rectified one is a sign.
        kinds = {"rect" in topic.removeprefix(folder) for topic in read or images}
        return kinds.pop() if len(kinds) == 1 and (graph or kinds == {True}) else None

    def _locate(self, detector: DetectorSummary, source: Source) -> tuple[Camera, str | None]:
        """Through the node's own code, and with the frame that it would find no transform for."""
        # A camera's view does not depend on the robot's size or brakes.
        robot = Robot(1.0, 1.0, 0.0, radius_m=0.1, frame=self._frame)
        name, places = detector.reading.topic, places_of(source, detector.zone_keys)
        rows = [] if detector.lowest_score is None else [Detection(1.0)]
        for stamp_ns in (max(detector.stamps_ns, default=0), self._frames.last_ns):
            path, locator = StoppingPath(Policy({name: source}, robot=robot), robot), Locator()
            path.motion.frame_id = self._odometry_frame
            locator.tree, locator.cameras = self._frames.tree, dict(self._survey.robot.camera_infos)
            seen = Observation(stamp_ns, detector.frame_id, rows)
            for fact in locator.facts(path, name, places, stamp_ns, seen):
                assert not isinstance(fact, Odometry)
                path.adjust(fact)
            if not path.camera(name).is_lost:
                return path.camera(name), None
        return path.camera(name), locator.lacking.get(name, "")


def _merit(detector: DetectorSummary) -> tuple[object, ...]:
    """Positions are better than boxes, unless something is wrong with them.

    yolo_ros's 3D topic, which is read as boxes, is empty whenever its own transform fails.
    """
    topic, has_seen = detector.reading.topic, detector.lowest_score is not None
    places = detector.has_positions, _has_only_boxes(detector), "3d" not in leaf(topic).lower()
    return has_seen, not detector.warnings, *places, -len(topic)


def _covers(better: DetectorSummary, other: DetectorSummary) -> bool:
    """A second detector on one camera may look for other things, even if it has seen none yet."""
    is_its_2d_side = not better.classes and better.has_positions != other.has_positions
    is_known = bool(other.classes) or is_its_2d_side or _are_named_alike(better, other)
    return is_known and other.classes.keys() <= better.classes.keys()


def _are_named_alike(a: DetectorSummary, b: DetectorSummary) -> bool:
    return len({re.sub(r"_?[23]d", "", each.reading.topic, flags=re.I) for each in (a, b)}) == 1


def _has_only_boxes(detector: DetectorSummary) -> bool:
    return {"x_px", "y_px"} <= detector.zone_keys and not {"x_m", "y_m"} <= detector.zone_keys


def _shared_names(a: str, b: str) -> int:
    pairs = zip(a.split("/"), b.split("/"), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _share_stamps(a: DetectorSummary, b: DetectorSummary) -> bool:
    return 2 * len(a.stamps_ns & b.stamps_ns) > min(len(a.stamps_ns), len(b.stamps_ns))


def _is_one_camera(tree: TransformTree, a: str, b: str) -> bool:
    """Whether two frames are named for one camera, as its link and its optical frame are."""
    if not (a and b) or is_shared_frame(a) or is_shared_frame(b):
        return False
    first, second = ({*re.split(r"[_/]+", each.strip("/"))} - _PARTS_OF_A_CAMERA for each in (a, b))
    found = tree.find(a, b)
    return first == second and not (
        found and math.hypot(*found.transform.origin_m) > _CAMERA_SIZE_M
    )


def _width_deg(info: CameraInfo) -> float:
    lens = info.rectified
    sides_px = lens.center_px[0], lens.size_px[0] - lens.center_px[0]
    return max(math.floor(2 * math.degrees(math.atan2(min(sides_px), lens.focal_px[0]))), 1)


def _overhang(detector: DetectorSummary, topic: str, info: CameraInfo) -> Iterator[str]:
    (right, bottom), (width, height) = detector.extent_px, info.raw.size_px
    if right > width * _OVERHANG or bottom > height * _OVERHANG:
        yield (
            f"its boxes reach pixel {right:.0f}, {bottom:.0f}, but {topic} describes an image of "
            f"{width:.0f} x {height:.0f}, so they would be placed wrongly"
        )


def _floor_warnings(camera: Camera, frame: str) -> Iterator[str]:
    origins_m = (each.origin_m for each in camera.facts if isinstance(each, Viewpoint))
    if any(origin_m and origin_m[2] <= 0 for origin_m in origins_m):
        yield (
            f"its camera is not above the floor, which is taken to be level with base_footprint "
            f"or else {frame}, so no box can be placed; give the source a mount"
        )
