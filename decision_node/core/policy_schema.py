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


TEXT: Schema = {"type": "string", "minLength": 1}
FLAG: Schema = {"type": "boolean"}
_NUMBER = between(-1e12, 1e12)
_UNIT = between(0, 1)
_NAME = "[A-Za-z_][A-Za-z0-9_]*"
TOPIC = matching(f"(~?/)?{_NAME}(/{_NAME})*", "use a ROS topic name, such as /detections")
_TYPE = matching(f"{_NAME}/msg/{_NAME}", "use a full type, such as std_msgs/msg/Float32")
_BOUNDS = listing({**_NUMBER, "type": ["number", "null"]}, 2, 2)

_READING = {
    "topic": TOPIC,
    "type": _TYPE,
    "classes": listing({"type": ["string", "integer"], "minLength": 1}),
    "zone": mapping(
        min_height_px=between(0, 1e5),
        **dict.fromkeys(("x_px", "y_px", "x_m", "y_m", "z_m"), _BOUNDS),
    ),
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
    **_READING,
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

POLICY = mapping(
    ("format", "sources"),
    format={"const": FORMAT},
    latency_budget_ms=positive(10_000),
    trigger=mapping(
        ("frames", "of"), frames=between(1, 100, "integer"), of=between(1, 100, "integer")
    ),
    hold_s=between(0, 3600),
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
