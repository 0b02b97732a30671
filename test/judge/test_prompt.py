from pathlib import Path

import numpy as np

from decision_node.core.policy import STOPPING_PATH, Reading, Robot, Zone
from decision_node.judge.prompt import prompt_for
from decision_node.recording import Commands, Recording
from decision_node.review.camera import Picture


def prompt(*zones, robot=None, **values):
    recording = Recording("aisle", Path("aisle"), "", {}, **values)
    readings = [Reading("/detections", "", zone=zone) for zone in zones]
    return prompt_for("A {person}.", recording, readings, robot, Picture("", 10**9, (640, 480)))


def test_every_zone_of_a_camera_is_told_in_its_own_units():
    told = prompt(Zone(x_px=(100, None), min_height_px=120), Zone(x_m=(0, 3), y_m=(None, 1)))
    assert "A {person}." in told and "x 100 to 640 and y 0 to 480" in told and "25%" in told
    assert "from 0 to 3 m ahead and up to 1 m to the left" in told


def test_a_stopping_path_is_that_of_the_command_even_during_a_stop():
    robot = Robot(braking_mps2=1, reaction_s=0.5, margin_m=0.1, radius_m=0.3)
    speeds, zeros = np.array([2, np.nan, 0]), np.zeros(3)
    commands = Commands(np.array([8, 9, 11]) * 10**8, speeds, zeros, zeros, zeros)
    assert "0.8 m wide that reaches 3.1 m" in prompt(STOPPING_PATH, robot=robot, commands=commands)
