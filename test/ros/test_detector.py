import pytest

from test.support.messages import image
from test.support.onnx_models import description, painted, red_image, redness_model

pytestmark = pytest.mark.ros
Detection2DArray = pytest.importorskip("vision_msgs.msg").Detection2DArray
Image = pytest.importorskip("sensor_msgs.msg").Image


def test_detections_carry_the_images_header_and_a_bad_image_gives_none(ros, tmp_path):
    detector = ros.start("detect", model=description(redness_model(tmp_path), tmp_path))
    heard = ros.listen(Detection2DArray, "detections")
    camera = ros.publisher(Image, "image")
    timer = ros.every(0.02, lambda: camera.publish(red_image(5_000_000_007, 0.6)))
    message = ros.more(heard, 1)[0]
    timer.cancel()
    header, (detection,) = message.header, message.detections
    assert (header.stamp.sec, header.stamp.nanosec, header.frame_id) == (5, 7, "camera")
    assert detection.results[0].hypothesis.class_id == "person"
    assert detection.results[0].hypothesis.score == pytest.approx(0.6)
    assert (detection.bbox.center.position.x, detection.bbox.size_y) == (16, 24)

    camera.publish(image(6_000_000_000, painted(0), "nv99"))
    ros.until(lambda: "unknown encoding 'nv99'" in detector.log)
    camera.publish(red_image(7_000_000_000, 0))
    ros.until(lambda: heard[-1].header.stamp.sec == 7)
    assert not heard[-1].detections
    assert 6 not in {message.header.stamp.sec for message in heard}
    assert detector.end() == 0


def test_a_corrupt_model_is_one_line_and_exit_2(ros, tmp_path):
    path = description(redness_model(tmp_path), tmp_path)
    (tmp_path / "red.onnx").write_text("version https://git-lfs.github.com/spec/v1")
    detector = ros.start("detect", model=path)
    assert detector.wait() == 2
    (line,) = detector.log.splitlines()
    assert "not a model that onnxruntime can load" in line
