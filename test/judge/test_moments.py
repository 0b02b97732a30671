from decision_node.core.policy import Opinion
from decision_node.core.units import NS_PER_S, to_ns
from decision_node.judge.moments import stretches
from decision_node.labels.label_file import label_word

WORDS = {"c": Opinion.CLEAR, "h": Opinion.HAZARD, "u": Opinion.UNSURE}


def found(*cameras, every_s=1):
    """Each camera's answers are a letter for each step, and a blank for no picture."""
    answers = [
        {to_ns(i * every_s): WORDS[letter] for i, letter in enumerate(each) if letter != " "}
        for each in cameras
    ]
    return [
        (start_ns / NS_PER_S, end_ns / NS_PER_S, label_word(label))
        for start_ns, end_ns, label in stretches(answers, 100 * NS_PER_S)
    ]


def test_only_the_time_between_two_clear_pictures_is_clear():
    assert found("ccchcucc") == [
        *((0, 2.1, "clear"), (2.5, 3.5, "hazard"), (4, 4.1, "clear")),
        *((4.5, 5.5, "unsure"), (6, 7.1, "clear")),
    ]


def test_pictures_far_apart_say_nothing_of_the_time_between():
    assert found("cch", every_s=5) == [(0, 0.1, "clear"), (5, 5.1, "clear"), (9.5, 10.5, "hazard")]
    assert found("cc cc") == [(0, 1.1, "clear"), (3, 4.1, "clear")]


def test_any_camera_makes_a_hazard_and_it_takes_all_to_clear():
    assert found("ccuccc", "cchc  ") == [(0, 1.1, "clear"), (1.5, 2.5, "hazard"), (3, 3.1, "clear")]
    assert found("cccc", "") == []
