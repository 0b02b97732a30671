import pytest

from decision_node.models.pairing import MAX_KEPT, MAX_KEPT_BYTES, Pairing


@pytest.fixture
def ends():
    return []


@pytest.fixture
def pairing(ends):
    return Pairing(100, lambda *pair: ends.append(pair), ends.append)


def test_the_image_may_come_before_or_after_the_question(pairing, ends):
    pairing.offer(1, "first")
    pairing.offer(1, "repeated")
    pairing.offer(2, "second")
    pairing.ask(1, "a")
    pairing.ask(3, "b")
    pairing.offer(3, "third")
    assert ends == [(1, "a", "first"), (3, "b", "third")]


def test_a_neighbouring_image_never_stands_in(pairing, ends):
    pairing.ask(2, "a")
    pairing.offer(1, "earlier")
    assert not ends
    pairing.offer(4, "later")
    pairing.ask(3, "b")
    assert ends == [2, 3]


def test_with_no_images_at_all_questions_are_given_up_after_the_budget(pairing, ends):
    for stamp_ns in (0, 100, 150):
        pairing.ask(stamp_ns, "a")
    assert ends == [0]


def test_an_image_from_before_a_jump_back_never_answers(pairing, ends):
    pairing.offer(2, "old")
    pairing.offer(1, "after the jump")
    pairing.ask(2, "a")
    pairing.offer(2, "new")
    assert ends == [(2, "a", "new")]


@pytest.mark.parametrize(("count", "size_bytes"), [(MAX_KEPT + 1, 0), (3, MAX_KEPT_BYTES // 2)])
def test_the_oldest_image_gives_way_at_either_limit(pairing, ends, count, size_bytes):
    for stamp_ns in range(count):
        pairing.offer(stamp_ns, "image", size_bytes)
    pairing.ask(0, "a")
    pairing.ask(1, "b")
    assert ends == [0, (1, "b", "image")]
