import math
from statistics import median

import pytest

from decision_node.sim.geometry import Pose, TrueScene
from decision_node.sim.synthetic import SyntheticDetector

ORIGIN = Pose(0, 0)
AWAY = Pose(0, 50)
AHEAD = Pose(2.1, 0)


def watch(detector, person=AWAY, coat_stand=AWAY, frames=500, robot=ORIGIN):
    return [detector.detect(TrueScene(0, robot, person, coat_stand)) for _ in range(frames)]


def test_seed_fixes_the_errors():
    assert watch(SyntheticDetector(1), AHEAD) == watch(SyntheticDetector(1), AHEAD)
    assert watch(SyntheticDetector(1), AHEAD) != watch(SyntheticDetector(2), AHEAD)


def test_person_at_the_edge_of_the_hazard_range_is_119_pixels_tall_and_sometimes_missed():
    frames = watch(SyntheticDetector(0), AHEAD)
    boxes = [frame[0] for frame in frames if frame]
    assert median(box.bottom_px - box.top_px for box in boxes) == pytest.approx(119, abs=2)
    assert median((box.left_px + box.right_px) / 2 for box in boxes) == pytest.approx(160)
    assert 0.02 < frames.count([]) / len(frames) < 0.12


def test_empty_aisle_shows_occasional_phantoms():
    frames = watch(SyntheticDetector(0), frames=2000)
    assert 0.01 < sum(map(bool, frames)) / len(frames) < 0.08


def test_coat_stand_usually_scores_under_a_person():
    def typical(**actor):
        runs = [watch(SyntheticDetector(seed), frames=5, **actor) for seed in range(50)]
        return median(frame[0].score for frames in runs for frame in frames if frame)

    assert typical(coat_stand=AHEAD) < 0.4 < 0.6 < typical(person=AHEAD)


def test_a_long_stop_does_not_change_the_next_pass():
    def second_pass(frames_in_first):
        detector = SyntheticDetector(4)
        watch(detector, AHEAD, frames=frames_in_first)
        return watch(detector, AHEAD, robot=Pose(4.2, 0, math.pi), frames=50)

    assert all(second_pass(frames) == second_pass(1) for frames in range(2, 60))
