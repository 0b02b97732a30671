import io
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from decision_node.core.units import to_ns
from decision_node.data.dataset import load_dataset
from decision_node.models.images import RAW
from decision_node.policy_file import save_policy
from decision_node.recording import DataOptions
from decision_node.review.camera import PictureReader
from test.support import messages
from test.support.bags import START_NS, scene, write_bag
from test.support.reviews import POLICY
from test.support.rollouts import ScriptedRollout


def image(time_s, grey, topic="/camera/image", encoding="mono8"):
    stamp_ns = START_NS + to_ns(time_s)
    pixels = np.full((10, 2000), grey, np.uint8)
    return topic, RAW, stamp_ns, messages.image(stamp_ns, pixels, encoding)


@pytest.fixture(params=["mcap", "db3"])
def views(request, tmp_path):
    """Detections that score a tenth of their time, and a slow camera that ends after 2 s."""
    images = [image(0, 0), image(1, 100), image(2, 0, encoding="odd"), image(1, 9, "/depth")]
    records = sorted(scene(np.arange(60) / 100) + images, key=lambda record: record[2])
    bag = write_bag(tmp_path / "bag", records, request.param)
    save_policy(POLICY, tmp_path / "policy.yaml")
    [recording] = load_dataset([bag], DataOptions(tmp_path / "policy.yaml", jobs=1)).recordings
    with closing(PictureReader(POLICY, None, ())) as camera:
        yield {time_s: camera.look(recording, "front", to_ns(time_s)) for time_s in (1.3, 2, 5)}


def test_a_slow_cameras_picture_comes_with_its_own_boxes(views):
    picture, [(detection, _)] = views[1.3].picture, views[1.3].detections
    assert (picture.topic, picture.size_px, detection.score) == ("/camera/image", (2000, 10), 0.1)
    shown = Image.open(io.BytesIO(picture.jpeg))
    assert (shown.size, shown.getpixel((0, 0))) == ((1000, 5), (100, 100, 100))


def test_a_missing_or_unreadable_picture_is_never_replaced_by_another(views):
    assert views[2].picture is None and "unknown encoding" in views[2].problem
    assert views[5].picture is None and [each.score for each, _ in views[5].detections] == [0.5]


def test_a_detector_that_never_stamps_has_its_boxes_where_they_were_logged(tmp_path):
    with ScriptedRollout(tmp_path, POLICY) as rollout:
        rollout.frame(5.0, 0.7, data=messages.detections(0, [0.7]))
    [recording] = load_dataset([rollout.folder], DataOptions()).recordings
    with closing(PictureReader(POLICY, None, ())) as camera:
        [(detection, counts)] = camera.look(recording, "front", to_ns(5)).detections
    assert (detection.score, counts) == (0.7, True)


def test_every_camera_is_shown_once_and_no_picture_with_boxes_drawn_in(tmp_path):
    topics = "/a/image_raw", "/a/image_rect", "/a/depth/image_raw", "/depth_cam", "/yolo/dbg_image"
    records = [*(image(0, 0, topic) for topic in topics), *scene([0.5])]
    save_policy(POLICY, tmp_path / "policy.yaml")
    options = DataOptions(tmp_path / "policy.yaml", jobs=1)
    [recording] = load_dataset([write_bag(tmp_path / "bag", records)], options).recordings

    def shown(*given):
        with closing(PictureReader(POLICY, given, ())) as reader:
            return sorted(camera.topic for camera in reader.footage(recording).cameras)

    assert shown() in ([topics[0], "/depth_cam"], [topics[1], "/depth_cam"])
    assert shown(*topics[:2]) == list(topics[:2])
