"""Messages as real drivers fill them in."""

from test.support.detectors import AUTOWARE, ZED, make_layout
from test.support.messages import header, serialise

OBJECTS = "vision_msgs/msg/Detection3DArray"
OPTICAL = "oak_rgb_camera_optical_frame"


def objects(stamp_ns, frame_id, *seen):
    return serialise(OBJECTS, {"header": header(stamp_ns, frame_id), "detections": seen})


def spatial(x, y, z, score=0.9, name="person"):
    """A detection for ``objects``, with metres in its box. With no score it has no results."""
    results = [] if score is None else [{"hypothesis": {"class_id": name, "score": score}}]
    size = {"x": 0.5, "y": 0.5, "z": 1.7}
    return {"results": results, "bbox": {"center": _pose(x, y, z), "size": size}}


def depthai(x, y, z):
    """A detection for ``objects``, with pixels in its box and metres in its result."""
    result = {"hypothesis": {"class_id": "person", "score": 0.9}, "pose": {"pose": _pose(x, y, z)}}
    size = {"x": 300, "y": 400, "z": 0.01}
    return {"results": [result], "bbox": {"center": _pose(208, 208, 0), "size": size}}


def zed(label, confidence=75, position=(2, 0, 0)):
    """The layout and the values of a message with one object."""
    seen = {"label": label, "confidence": confidence, "position": position}
    return make_layout("zed_msgs/ObjectsStamped", ZED), {"objects": [seen]}


def autoware(*pedestrians):
    """The layout and the values. Each is an existence probability, then those of its labels."""
    seen = [
        {
            "existence_probability": existence,
            "classification": [{"label": 7, "probability": each} for each in probabilities],
        }
        for existence, *probabilities in pedestrians
    ]
    return make_layout("autoware_perception_msgs/DetectedObjects", AUTOWARE), {"objects": seen}


def _pose(x, y, z):
    return {"position": {"x": x, "y": y, "z": z}}
