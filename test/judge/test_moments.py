import numpy as np

from decision_node.core.decision import Cause
from decision_node.core.policy import Opinion
from decision_node.core.units import NS_PER_S, to_ns
from decision_node.judge.moments import moments_ns, stretches
from decision_node.labels.label_file import label_word
from decision_node.recording import Frames, Recording, Stop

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


def test_it_looks_all_through_a_stop_and_a_silent_detector_but_not_a_clock_step(tmp_path):
    time_ns = np.array([0, 200, 90_000, 90_050]) * NS_PER_S
    frames = {"front": Frames(np.zeros(4), np.zeros(4, np.int8), time_ns, time_ns)}
    recording = Recording("aisle", tmp_path, "", frames, duration_ns=int(time_ns[-1]))
    stops = [Stop(to_ns(7), to_ns(8.5), Cause.HAZARD), Stop(to_ns(20), to_ns(30), Cause.STALE)]
    found_s = moments_ns(recording, stops, to_ns(100)) / NS_PER_S
    assert found_s.tolist() == [0, 7, 8, 8.5, 100, 200, 201, 90_000, 90_050]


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
