"""The JSON Schema of policy format 1."""

from __future__ import annotations

from typing import Any

FORMAT = 1

FIELD_KEYS = (
    *("list", "score", "class", "class_id", "stamp"),
    *("center_x_px", "center_y_px", "width_px", "height_px"),
    *("left_px", "top_px", "right_px", "bottom_px"),
    *("x_m", "y_m", "z_m"),
)

Schema = dict[str, Any]


def mapping(required: tuple[str, ...] = (), /, **properties: Schema) -> Schema:
    """A mapping that admits no key but the given ones."""
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return {**schema, "required": list(required)} if required else schema


def listing(item: Schema, least: int = 1, most: int = 1000) -> Schema:
    return {"type": "array", "items": item, "minItems": least, "maxItems": most}


def between(least: float, most: float, kind: str = "number") -> Schema:
    return {"type": kind, "minimum": least, "maximum": most}


def positive(most: float) -> Schema:
    return {"type": "number", "exclusiveMinimum": 0, "maximum": most}


def matching(pattern: str, fix: str) -> Schema:
    return {"type": "string", "pattern": f"^({pattern})$(?!\n)", "description": fix}


def _either(kind: str, of_that_kind: Schema, otherwise: Schema) -> Schema:
    """Unlike ``oneOf``, it gives the errors of the one form that was meant."""
    return {"if": {"type": kind}, "then": of_that_kind, "else": otherwise}


TEXT: Schema = {"type": "string", "minLength": 1}
FLAG: Schema = {"type": "boolean"}
_NUMBER = between(-1e12, 1e12)
_UNIT = between(0, 1)
_NAME = "[A-Za-z_][A-Za-z0-9_]*"
TOPIC = matching(f"(~?/)?{_NAME}(/{_NAME})*", "use a ROS topic name, such as /detections")
_TYPE = matching(f"{_NAME}/msg/{_NAME}", "use a full type, such as std_msgs/msg/Float32")
_BOUNDS = listing({**_NUMBER, "type": ["number", "null"]}, 2, 2)

_ZONE = mapping(
    min_height_px=between(0, 1e5), **dict.fromkeys(("x_px", "y_px", "x_m", "y_m", "z_m"), _BOUNDS)
)
_METRES, _DEGREES = between(-50, 50), between(-360, 360)
FOOTPRINT = listing(listing(_METRES, 2, 2), 3, 64)

_READING = {
    "topic": TOPIC,
    "type": _TYPE,
    "classes": listing({"type": ["string", "integer"], "minLength": 1}),
    "zone": _ZONE,
    "preset": TEXT,
    "fields": mapping(**dict.fromkeys(FIELD_KEYS, TEXT)),
    "scale": {"enum": ["unit", "percent", "logit"]},
    "liveness": mapping(
        ("topic", "type"),
        topic=TOPIC,
        type=_TYPE,
        count=TEXT,
        stamp=TEXT,
        camera_topic=TOPIC,
        camera_type=_TYPE,
    ),
}
MODEL = mapping(
    ("path", "image_topic", "size_px", "outputs", "class_index"),
    path=TEXT,
    sha256=matching("[0-9a-f]{64}", "use the 64 hexadecimal digits that sha256sum prints"),
    image_topic=TOPIC,
    image_type={"enum": ["sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"]},
    size_px=listing(between(1, 8192, "integer"), 2, 2),
    outputs={
        "enum": [
            *("classifier", "detr", "rtdetr"),
            *("yolo", "yolo_raw", "yolo_transposed", "yolo_nms", "yolov5"),
        ]
    },
    class_index=between(0, 1e6, "integer"),
    crop=FLAG,
    crop_margin=between(0, 10),
    letterbox=FLAG,
    layout={"enum": ["nchw", "nhwc"]},
    channels={"enum": ["rgb", "bgr"]},
    divide_by=positive(1e6),
    mean=listing(_NUMBER, 3, 3),
    std=listing(positive(1e6), 3, 3),
    activation={"enum": ["softmax", "sigmoid", "none"]},
    providers=listing(TEXT),
    threads=between(1, 256, "integer"),
)
_METHOD = {"enum": ["platt", "isotonic"]}
_CALIBRATION = {
    "if": {"properties": {"method": {"const": "isotonic"}}, "required": ["method"]},
    "then": mapping(
        ("scores", "probabilities"),
        method=_METHOD,
        scores=listing(_UNIT, 1, 10_000),
        probabilities=listing(_UNIT, 1, 10_000),
        empty=_UNIT,
    ),
    "else": mapping(("method", "a", "b"), method=_METHOD, a=positive(1e6), b=_NUMBER, empty=_UNIT),
}
_SOURCE = mapping(
    ("topic", "type", "threshold"),
    **_READING | {"zone": _either("string", {"enum": ["stopping_path"]}, _ZONE)},
    tracking=mapping(
        evidence_s=between(0, 5), memory_s=between(0, 60), blind_memory_s=between(0, 3600)
    ),
    view_deg=_either("array", listing(_DEGREES, 2, 2), positive(360)),
    camera_info_topic=TOPIC,
    rectified=FLAG,
    mount=mapping(("xyz_m",), xyz_m=listing(_METRES, 3, 3), rpy_deg=listing(_DEGREES, 3, 3)),
    detector_id=TEXT,
    timeout_s=positive(60),
    threshold=positive(1),
    calibration=_CALIBRATION,
    band=mapping(
        ("bottom", "clear_below", "hazard_from"),
        bottom=positive(1),
        clear_below=_UNIT,
        hazard_from=positive(1),
        pending={"enum": ["stop", "wait"]},
    ),
    verifier={
        **mapping(model=MODEL, detector=mapping(("topic", "type"), **_READING)),
        "minProperties": 1,
        "maxProperties": 1,
    },
)

_ROBOT = mapping(
    ("braking_mps2", "reaction_s", "margin_m"),
    footprint=_either("string", {"maxLength": 4000}, FOOTPRINT),
    radius_m=positive(50),
    braking_mps2=between(0.05, 20) | {"description": "measure it on the loaded robot"},
    acceleration_mps2=between(0.05, 20),
    reaction_s=positive(10) | {"description": "measure it, from a person to the brakes acting"},
    margin_m=between(0, 10) | {"description": "allow for the detector's error in place"},
    object_radius_m=between(0, 10),
    frame=TEXT,
    odometry_topic=TOPIC,
    command_topic=TOPIC,
    slow=FLAG,
)

POLICY = mapping(
    ("format", "sources"),
    format={"const": FORMAT},
    latency_budget_ms=positive(10_000),
    trigger=mapping(
        ("frames", "of"), frames=between(1, 100, "integer"), of=between(1, 100, "integer")
    ),
    hold_s=between(0, 3600),
    robot=_ROBOT,
    sources={
        "type": "object",
        "minProperties": 1,
        "maxProperties": 64,
        # A source's name ends its probability topic, so it must be fit for one.
        "propertyNames": matching(_NAME, "name a source with letters, digits and underscores"),
        "additionalProperties": _SOURCE,
    },
    provenance={"type": "object"},
)
