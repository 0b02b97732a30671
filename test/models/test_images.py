import io

import numpy as np
import pytest
from PIL import Image

from decision_node.errors import InputError
from decision_node.messages.reader import InvalidMessage
from decision_node.models import images
from decision_node.models.images import COMPRESSED, RAW, ImageReader, decode_raw
from test.support.messages import compressed_image, header, layout_of, serialise

RGB = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
RGBA = np.dstack([RGB, np.full((4, 6), 255, np.uint8)])
GREY = RGB[..., [0, 0, 0]]


def read(pixels, encoding, padding=0, big_endian=False, ros1=False):
    rows = [row.tobytes() + b"\xee" * padding for row in pixels]
    values = {
        "header": header(7),
        "height": len(rows),
        "width": pixels.shape[1],
        "encoding": encoding,
        "is_bigendian": big_endian,
        "step": len(rows[0]),
    }
    data = serialise(RAW, {**values, "data": b"".join(rows)}, ros1=ros1)
    reader = ImageReader(RAW, layout_of(RAW), ros1)
    assert reader.stamp_ns(data) == 7
    return reader.rgb(data)


def read_file(content):
    return ImageReader(COMPRESSED, layout_of(COMPRESSED)).rgb(compressed_image(7, content))


def saved(pixels, format):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format)
    return file.getvalue()


@pytest.mark.parametrize("padding", [0, 5])
@pytest.mark.parametrize(
    ("encoding", "pixels", "expected"),
    [
        ("rgb8", RGB, RGB),
        ("bgr8", RGB[..., ::-1], RGB),
        ("8UC3", RGB[..., ::-1], RGB),
        ("rgba8", RGBA, RGB),
        ("bgra8", RGBA[..., [2, 1, 0, 3]], RGB),
        ("mono8", RGB[..., 0], GREY),
    ],
)
def test_encodings_and_row_padding_give_the_same_picture(encoding, pixels, expected, padding):
    np.testing.assert_array_equal(read(pixels, encoding, padding), expected)


@pytest.mark.parametrize("order", "<>")
def test_sixteen_bits_follow_the_byte_order(order):
    wide = (RGB.astype(int) * 256 + 99).astype(f"{order}u2")
    np.testing.assert_array_equal(read(wide, "rgb16", 3, order == ">"), RGB)
    np.testing.assert_array_equal(read(wide[..., 0], "mono16", 0, order == ">"), GREY)


def test_a_ros_1_image_reads_alike():
    np.testing.assert_array_equal(read(RGB, "rgb8", ros1=True), RGB)


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_a_mosaic_of_one_colour_gives_that_colour(pattern):
    cell = np.uint8([{"r": 200, "g": 100, "b": 30}[colour] for colour in pattern]).reshape(2, 2)
    picture = read(np.tile(cell, (2, 3)), f"bayer_{pattern}8")
    assert picture.shape == (4, 6, 3) and (picture == (200, 100, 30)).all()


@pytest.mark.parametrize(
    ("encoding", "red"), [("yuv422", [[90, 81], [240, 81]]), ("yuv422_yuy2", [[81, 90], [81, 240]])]
)
def test_yuv_red_is_red(encoding, red):
    np.testing.assert_allclose(read(np.uint8([red]), encoding), [[[255, 0, 0]] * 2], atol=1)


def test_compressed_files_decode():
    np.testing.assert_array_equal(read_file(saved(RGBA, "PNG")), RGB)
    np.testing.assert_array_equal(read_file(saved(RGB[..., 0].astype("u2") * 256, "PNG")), GREY)
    flat = np.full((16, 16, 3), (200, 100, 30), np.uint8)
    np.testing.assert_allclose(read_file(saved(flat, "JPEG")), flat, atol=3)


@pytest.mark.parametrize("content", [b"", b"not a picture", saved(RGB, "JPEG")[:-30]])
def test_a_broken_file_is_refused_in_words(content):
    with pytest.raises(InvalidMessage, match="not a whole JPEG or PNG"):
        read_file(content)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (("16UC1", 2, 2, 4), "unknown encoding '16UC1'"),
        (("RGB8 ", 2, 2, 6), "unknown encoding"),
        (("rgb8", 2, 2, 5), "do not hold a 2x2 rgb8"),
        (("rgb8", 2, 3, 6), "do not hold a 2x3 rgb8"),
        (("rgb8", 0, 0, 0), "is 0x0"),
        (("mono8", 100_000, 100_000, 100_000), "50,000,000 pixels"),
        (("bayer_rggb8", 3, 2, 3), "odd width"),
        (("yuyv", 3, 2, 6), "odd width"),
    ],
)
def test_an_impossible_image_is_refused_in_words(fields, words):
    with pytest.raises(InvalidMessage, match=words):
        decode_raw(*fields, 0, bytes(12))


def test_the_size_limit_holds_for_compressed_images_too(monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 23)
    with pytest.raises(InvalidMessage, match="is 6x4"):
        read_file(saved(RGB, "PNG"))


def test_another_type_is_refused():
    with pytest.raises(InputError, match="not an image"):
        ImageReader("std_msgs/msg/Bool", layout_of("std_msgs/msg/Bool"))
