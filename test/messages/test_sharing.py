import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from decision_node.messages.sharing import POOL_NS, Pool, Senders
from test.support import messages
from test.support.detectors import NOETIC, make_layout

LAYOUT = messages.layout_of(messages.DETECTIONS)


@pytest.mark.parametrize(
    ("numbers", "first"),
    [
        ([900, 901, 300, 902], 3),
        ([5, 5, 6, 6], 3),
        ([900, 901, 1, 2, 3, 1, 2, 3, 4, 5], None),
        ([1, 2, 5, 6, 9], None),
        ([None] * 4, None),
    ],
    ids=["two", "in step", "restarts", "losses", "no numbers"],
)
def test_publishers_take_turns_only_when_an_interrupted_numbering_goes_on(numbers, first):
    senders = Senders(LAYOUT)
    turns = [senders.took_turns(messages.detections(1), number) for number in numbers]
    assert (turns.index(True) if any(turns) else None) == first


@pytest.mark.parametrize("form", [{}, {"big_endian": True}, {"ros1": True}])
@pytest.mark.parametrize(
    ("names", "shared"),
    [(["a", "a", "ab", "a"], True), (["a", "", "a", "b", "b"], False), (list("1234"), False)],
)
def test_cameras_take_turns_only_when_a_frame_id_comes_back(form, names, shared):
    layout = make_layout(messages.DETECTIONS, NOETIC) if "ros1" in form else LAYOUT
    senders = Senders(layout, "ros1" in form)
    data = (messages.serialise(layout, {"header": {"frame_id": n}}, **form) for n in names)
    assert any(map(senders.took_turns, data)) is shared
    assert not senders.took_turns(b"")


@given(st.lists(st.tuples(st.sampled_from([0, 1, 4, 10, 11]), st.sampled_from([0, 0.3, 0.9]))))
def test_the_pool_gives_the_highest_score_of_the_last_second(steps):
    pool, seen, now_ns = Pool(), [], 0
    for tenths, score in steps:
        now_ns += tenths * POOL_NS // 10
        seen.append((now_ns, score))
        assert math.isnan(pool.add(now_ns, math.nan))
        assert pool.add(now_ns, score) == max(s for at_ns, s in seen if now_ns - at_ns <= POOL_NS)
