from types import SimpleNamespace

import pytest

from decision_node.core.policy import STOPPING_PATH, Reading, Zone
from decision_node.tuning.zones import STEPS, Edges, Step

SIDES, REACH = Step(0.15, 0.1), Step(reach_m=0.3, height_share=0.1)


@pytest.mark.parametrize(
    ("zone", "step", "moved"),
    [
        (Zone(x_m=(0, 3), y_m=(-1, 1)), SIDES, Zone(x_m=(0, 3), y_m=(-0.85, 0.85))),
        (Zone(x_m=(-0.8, 3), y_m=(-1, 1)), REACH, Zone(x_m=(-0.8, 2.7), y_m=(-1, 1))),
        (Zone(x_m=(-3, -0.4)), REACH, Zone(x_m=(-2.7, -0.4))),
        (Zone(x_m=(-2, 2)), REACH, Zone(x_m=(-1.7, 1.7))),
        (Zone(x_m=(None, 3)), REACH, Zone(x_m=(None, 2.7))),
        (Zone(y_m=(0.3, 1.5)), SIDES, Zone(y_m=(0.3, 1.35))),
        (Zone(y_m=(-0.25, 0.25)), SIDES, Zone(y_m=(-0.25, 0.25))),
        (Zone(x_px=(100, 300), min_height_px=50), SIDES, Zone((120, 280), min_height_px=50)),
        (Zone(x_px=(0.4, 0.6), min_height_px=0.25), SIDES, Zone((0.42, 0.58), min_height_px=0.25)),
        (Zone(min_height_px=0.25), REACH, Zone(min_height_px=0.275)),
        (Zone(x_m=(-1, 1), y_m=(0, 3)), SIDES, Zone(x_m=(-0.85, 0.85), y_m=(0, 3))),
        (Zone(x_m=(-1, 3), y_m=(0, 1)), SIDES, Zone(x_m=(-1, 3), y_m=(0, 0.85))),
        (STOPPING_PATH, SIDES, STOPPING_PATH),
    ],
)
def test_only_outer_edges_move_and_never_by_over_half(zone, step, moved):
    assert Edges(zone, optical=False).moved(step) == moved


@pytest.mark.parametrize(("optical", "height"), [(False, "z_m"), (True, "y_m")])
def test_a_height_never_moves(optical, height):
    zone = Zone(x_m=(-2, 2), y_m=(-1, 1), z_m=(0, 3))
    zones = [Edges(zone, optical).moved(step) for step in STEPS]
    assert len({zone, *zones}) == len(STEPS) + 1
    assert {getattr(each, height) for each in zones} == {getattr(zone, height)}


@pytest.mark.parametrize(
    ("zone", "optical"),
    [(Zone(x_m=(0, 3), z_m=(0, 2)), False), (Zone(x_m=(-1, 1), z_m=(0, 3)), True)],
)
def test_one_recording_whose_axes_are_misjudged_does_not_make_a_height_an_edge(zone, optical):
    recordings = [SimpleNamespace(optical=topics) for topics in ((), ("/people",))]
    assert Edges.of(Reading("/people", "any", zone=zone), recordings).optical is optical
