"""Waiting for another thread or process, where there is no ROS to spin."""

import time


def until(condition):
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return result
