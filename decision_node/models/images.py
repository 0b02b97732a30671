"""Camera messages, from their raw bytes to RGB arrays."""

from __future__ import annotations

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from decision_node.errors import InputError
from decision_node.messages.layout import Layout
from decision_node.messages.reader import InvalidMessage
from decision_node.messages.walk import compile_fields

Rgb = NDArray[np.uint8]
"""Rows, columns, and red, green and blue."""

RAW = "sensor_msgs/msg/Image"
COMPRESSED = "sensor_msgs/msg/CompressedImage"
MAX_PIXELS = 50_000_000

_RAW_FIELDS = ("encoding", "width", "height", "step", "is_bigendian", "data")
_INTERLEAVED = {"mono": "y", "rgb": "rgb", "bgr": "bgr", "rgba": "rgba", "bgra": "bgra"}
_MOSAICS = ("bayer_rggb", "bayer_bggr", "bayer_gbrg", "bayer_grbg")
# An encoding's order of samples, the samples in a pixel, and the bytes in a sample.
_ENCODINGS = {
    **{f"{n}{8 * b}": (order, len(order), b) for n, order in _INTERLEAVED.items() for b in (1, 2)},
    **{f"{name}{8 * b}": (name, 1, b) for name in _MOSAICS for b in (1, 2)},
    "8UC1": ("y", 1, 1),
    "8UC3": ("bgr", 3, 1),
    "8UC4": ("bgra", 4, 1),  # OpenCV's order
    **dict.fromkeys(("uyvy", "yuv422"), ("uyvy", 2, 1)),
    **dict.fromkeys(("yuyv", "yuv422_yuy2"), ("yuyv", 2, 1)),
}
_BT601 = np.array([[1.164, 1.164, 1.164], [0, -0.392, 2.017], [1.596, -0.813, 0]], np.float32)


class ImageReader:
    """Reads one image type. A message that it cannot read raises ``InvalidMessage``."""

    def __init__(self, type_name: str, layout: Layout, ros1: bool = False) -> None:
        if type_name not in (RAW, COMPRESSED):
            raise InputError(f"{type_name} is not an image; use a topic of {RAW} or {COMPRESSED}")
        self._raw = type_name == RAW
        self._stamp = compile_fields(layout, ["header.stamp"], ros1)
        self._pixels = compile_fields(layout, _RAW_FIELDS if self._raw else ["data"], ros1)

    def stamp_ns(self, data: bytes) -> int:
        return int(self._stamp(data)[0])

    def rgb(self, data: bytes) -> Rgb:
        values = self._pixels(data)
        return decode_raw(*values) if self._raw else decode_compressed(*values)


def decode_raw(
    encoding: str, width: int, height: int, step: int, big_endian: int, data: bytes | memoryview
) -> Rgb:
    """The pixels of a ``sensor_msgs/Image``. Of 16 bits, the upper 8 are kept."""
    if encoding not in _ENCODINGS:
        raise InvalidMessage(
            f"the image has the unknown encoding {encoding!r:.40}; publish rgb, bgr, rgba, bgra,"
            " mono or Bayer in 8 or 16 bits, or YUV 4:2:2"
        )
    _check_size(width, height)
    order, samples, sample_bytes = _ENCODINGS[encoding]
    row_bytes = width * samples * sample_bytes
    if step < row_bytes or len(data) < step * height:
        raise InvalidMessage(
            f"{len(data)} bytes in rows of {step} do not hold a {width}x{height} {encoding} image;"
            " check the camera's driver"
        )
    rows = np.frombuffer(data, np.uint8, step * height).reshape(height, step)[:, :row_bytes]
    upper_byte = 0 if big_endian else sample_bytes - 1
    pixels = rows[:, upper_byte::sample_bytes].reshape(height, width, samples)
    if order in _MOSAICS:
        return _from_mosaic(pixels[..., 0], order.removeprefix("bayer_"))
    if "u" in order:
        return _from_yuv422(pixels, order)
    return pixels[..., [0, 0, 0] if order == "y" else [order.index(colour) for colour in "rgb"]]


def decode_compressed(data: bytes | memoryview) -> Rgb:
    """The pixels of a JPEG or PNG file."""
    try:
        picture = Image.open(io.BytesIO(data), formats=("JPEG", "PNG"))
        _check_size(*picture.size)
        picture.load()
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InvalidMessage(
            "the compressed image is not a whole JPEG or PNG file; check the camera's transport"
        ) from error
    if picture.mode.startswith("I"):  # Pillow would clip 16 bits of grey to white.
        return np.dstack([np.asarray(picture) >> 8] * 3).astype(np.uint8)
    return np.asarray(picture.convert("RGB"))


def _check_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise InvalidMessage(f"the image is {width}x{height}; send 1 to {MAX_PIXELS:,} pixels")


def _from_mosaic(samples: NDArray[np.uint8], pattern: str) -> Rgb:
    """Give each 2x2 cell one colour: models shrink the image anyway."""
    if samples.shape[0] % 2 or samples.shape[1] % 2:
        raise InvalidMessage("the Bayer image has an odd width or height; crop it to even ones")
    places = (divmod(pattern.index(colour), 2) for colour in "rgb")
    cells = np.stack([samples[row::2, column::2] for row, column in places], axis=-1)
    return cells.repeat(2, axis=0).repeat(2, axis=1)


def _from_yuv422(pixels: NDArray[np.uint8], order: str) -> Rgb:
    height, width, _ = pixels.shape
    if width % 2:
        raise InvalidMessage("the YUV 4:2:2 image has an odd width; crop it to an even one")
    pairs = pixels.reshape(height, width // 2, 4)
    u, v = (pairs[..., order.index(plane)].repeat(2, axis=1) for plane in "uv")
    yuv = np.stack([pixels[..., order.index("y")], u, v], axis=-1).astype(np.float32)
    rgb: Rgb = ((yuv - (16, 128, 128)) @ _BT601).round().clip(0, 255).astype(np.uint8)
    return rgb
