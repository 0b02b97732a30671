import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_equal

from decision_node.core.policy import Reading, Zone
from decision_node.data import streams
from decision_node.messages.reader import compile_reader
from decision_node.messages.sharing import Senders
from decision_node.scene import arrays
from decision_node.scene.scene import Scene
from test.support.drivers import OBJECTS, OPTICAL
from test.support.messages import header, layout_of, serialise

LAYOUT = layout_of(OBJECTS)
VALUES = st.sampled_from([-1.0, 0.0, 1.0, 2.0, 3.0, 5.0, math.nan, math.inf])
EDGES = st.none() | st.sampled_from([0, 1, 2, 2.5, 4])
BOUNDS = st.none() | st.tuples(EDGES, EDGES)
ZONES = st.builds(Zone, BOUNDS, BOUNDS, EDGES, BOUNDS, BOUNDS, BOUNDS)
POINTS = st.fixed_dictionaries(dict.fromkeys("xyz", VALUES))
POSES = st.fixed_dictionaries({"position": POINTS})
HYPOTHESES = st.fixed_dictionaries(
    {"class_id": st.sampled_from(["person", "Person", "car"]), "score": st.floats(0, 1)}
)
RESULTS = st.fixed_dictionaries(
    {"hypothesis": HYPOTHESES, "pose": POSES.map(lambda p: {"pose": p})}
)
SEEN = st.fixed_dictionaries(
    {
        "results": st.lists(RESULTS, max_size=2),
        "bbox": st.fixed_dictionaries({"center": POSES, "size": POINTS}),
    }
)


def reader(zone=Zone(), whole=True):
    """depthai's spatial detections have both a box and a position."""
    reading = Reading("/seen", OBJECTS, ("person",), zone, "depthai")
    return compile_reader(reading, LAYOUT, whole=whole)


def message(seen):
    return serialise(LAYOUT, {"header": header(1, OPTICAL), "detections": seen})


def recorded(messages):
    log = streams.DetectionLog(reader(), Senders(LAYOUT))
    for data in messages:
        log.add(0, data)
    return log.detections(np.asarray, 0)


@given(st.lists(st.lists(SEEN, max_size=4).map(message), max_size=5), ZONES)
def test_recorded_detections_score_as_the_robot_does_in_any_zone(messages, zone):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arrays, "_BATCH", 2)
        patch.setattr(streams, "_BATCH_ROWS", 3)
        found = recorded(messages)
        scores = found.scores(Scene(zone)).tolist()
    live = reader(zone, whole=False)
    assert scores == [live.read(data)[1] for data in messages]
    whole = reader()
    for index, data in enumerate(messages):
        assert_equal(found.of_message(index), whole.observe(data).detections)
        assert found.frame_ids[found.frame_id[index]] == OPTICAL


def test_a_listed_class_counts_however_many_others_came_before_it(monkeypatch):
    monkeypatch.setattr(streams, "MAX_DISTINCT", 3)
    names = [*(f"crate_{number}" for number in range(9)), "person"]
    found = recorded(
        message([{"results": [{"hypothesis": {"class_id": name, "score": 0.5}}]}]) for name in names
    )
    assert found.scores(Scene(Zone())).tolist() == [0] * 9 + [0.5]
    assert len(found.classes) == 5
