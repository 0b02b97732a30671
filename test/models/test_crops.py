import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from decision_node.core.policy import Reading, Zone
from decision_node.errors import InputError
from decision_node.models.crops import MAX_CROPS, WHOLE, compile_crops
from test.support.messages import DETECTIONS, Box, detections, layout_of

crops = compile_crops(
    Reading("/d", DETECTIONS, ("person",), Zone(x_px=(0, 1000))), layout_of(DETECTIONS)
)


def test_only_counted_detections_are_cropped_strongest_first():
    boxes = [Box(0.2, x=100), Box(0.9, "dog"), Box(0.9, x=2000), Box(0.4, x=500)]
    assert crops(detections(1, boxes)) == ((450, 140, 550, 340), (50, 140, 150, 340))


@given(st.lists(st.builds(Box, st.floats(0, 1), x=st.integers(0, 1000)), min_size=1, max_size=12))
def test_a_few_crops_cover_any_number_of_detections(boxes):
    found = crops(detections(1, boxes))
    assert len(found) <= MAX_CROPS
    for box in boxes:
        assert any(left <= box.x - 50 and box.x + 50 <= right for left, _, right, _ in found)


@pytest.mark.parametrize("odd", [Box(0.4, x=math.nan), Box(0.4, width=0), Box(0.4, height=-3)])
def test_a_box_that_could_be_anywhere_means_the_whole_image(odd):
    assert crops(detections(1, [Box(0.5), odd])) == WHOLE


def test_a_box_in_fractions_of_the_image_means_the_whole_image():
    assert crops(detections(1, [Box(0.4, x=0.5, y=0.5, width=0.2, height=1.01)])) == WHOLE


def test_a_type_without_boxes_cannot_be_cropped():
    kind = "vision_msgs/msg/Classification"
    with pytest.raises(InputError, match="no boxes to crop to"):
        compile_crops(Reading("/d", kind), layout_of(kind))
