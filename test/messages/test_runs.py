"""A list that is read at once must give what walking it gives, whole or damaged."""

import random
from collections import Counter

import pytest

from decision_node.core.policy import Reading, Zone
from decision_node.messages import walk
from decision_node.messages.layout import Layout
from decision_node.messages.reader import InvalidMessage, compile_reader
from decision_node.messages.runs import MIN_RUN, Runs
from test.support.detectors import AUTOWARE, DARKNET, FOXY, YOLO, ZED, make_layout
from test.support.messages import DETECTIONS, Box, detections, layout_of, serialise

LAYOUTS = {
    "2d": layout_of(DETECTIONS),
    "3d": layout_of("vision_msgs/msg/Detection3DArray"),
    "classification": layout_of("vision_msgs/msg/Classification"),
    "foxy": make_layout(DETECTIONS, FOXY),
    **{next(iter(t)): make_layout(next(iter(t)), t) for t in (YOLO, ZED, DARKNET, AUTOWARE)},
}
TEXTS = ("person", "person", "parrot", "car", "")


def values(kind, shape, numbers, outermost=True):
    """``shape`` draws the texts and lengths, which one element in 80 does not share."""
    if not isinstance(kind, Layout):
        if kind == "string":
            return shape.choice(TEXTS)
        return numbers.random() if kind.startswith("float") else numbers.randrange(2)
    members = {}
    for field in kind.fields:
        if not field.is_array:
            members[field.name] = values(field.type, shape, numbers, outermost)
        elif outermost and not field.length:
            seed, count = shape.random(), numbers.randrange(MIN_RUN - 1, MIN_RUN + 6)
            shapes = (random.Random(seed + (numbers.random() < 1 / 80)) for _ in range(count))
            members[field.name] = [values(field.type, each, numbers, False) for each in shapes]
        else:
            count = field.length or shape.choice([0, 1, 1, 1, 1, 1, 2])
            members[field.name] = [values(field.type, shape, numbers, False) for _ in range(count)]
    return members


def outcome(reader, data):
    try:
        return repr(reader.observe(data))  # NaN equals itself only as text.
    except InvalidMessage as error:
        return str(error)


@pytest.fixture
def runs_read(monkeypatch):
    counts, rest = Counter(), Runs.rest

    def counted(*arguments):
        found = rest(*arguments)
        counts[found is not None] += 1
        return found

    monkeypatch.setattr(Runs, "rest", counted)
    return counts


@pytest.mark.parametrize("whole", [True, False])
def test_runs_give_what_the_walk_gives(whole, runs_read, monkeypatch):
    rng = random.Random(0)
    for layout in LAYOUTS.values():
        reading = Reading("/detections", layout.name, ("person", "1"))
        quick = compile_reader(reading, layout, whole=whole)
        with monkeypatch.context() as patch:
            patch.setattr(walk, "MIN_RUN", walk.MAX_LIST_LENGTH)
            plain = compile_reader(reading, layout, whole=whole)
        for _ in range(12):
            data = serialise(layout, values(layout, rng, rng))
            variants = [data, data[:-1], data + bytes(8)]
            for at in rng.choices(range(len(data)), k=40):
                variants.append(data[:at] + bytes([rng.choice([0, 1, 2, 255])]) + data[at + 1 :])
            for variant in variants:
                assert outcome(quick, variant) == outcome(plain, variant)
    assert min(runs_read[True], runs_read[False]) > 200


@pytest.mark.parametrize("zone", [Zone(), Zone(x_px=(300, 340))])
@pytest.mark.parametrize("place", [0, 1, 2, 3, MIN_RUN // 2, MIN_RUN])
def test_one_person_is_found_anywhere_among_others_of_the_same_size(zone, place):
    boxes = [Box(0.9, "parrot")] * MIN_RUN
    boxes.insert(place, Box(0.6))
    reading = Reading("/detections", DETECTIONS, ("person",), zone)
    reader = compile_reader(reading, layout_of(DETECTIONS), whole=False)
    assert reader.read(detections(1, boxes)) == (1, 0.6)
