"""The demo's synthetic scene: people step in front of a robot, and two detectors score it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

from decision_node.recording import Flags, Floats

RATE_HZ = 10
_CUT_OFF = 0.05


@dataclass(frozen=True)
class DemoScene:
    """One value a frame."""

    hazard: Flags
    camera: Floats
    lidar: Floats


def draw_scene(people: int, seed: int) -> DemoScene:
    """Some people are hard to see for as long as they stay, and some things look like people."""
    rng = np.random.default_rng(seed)
    # Stretches take turns: clear, a person, clear, and so on, ending clear.
    person = np.arange(2 * people + 1) % 2 == 1
    seconds = np.where(person, rng.uniform(1, 2, len(person)), rng.uniform(2, 4, len(person)))
    frames = np.round(seconds * RATE_HZ).astype(int)

    def detector(person_logit: float, clutter_logit: float) -> Floats:
        level = np.where(person, person_logit, clutter_logit) + rng.normal(0, 0.9, len(person))
        flicker = lfilter([0.4], [1, -0.6], rng.normal(size=frames.sum()))
        score = np.round(expit(np.repeat(level, frames) + flicker), 3)
        return np.where(score < _CUT_OFF, 0.0, score)

    return DemoScene(np.repeat(person, frames), detector(0.4, -4.0), detector(1.5, -4.5))


def as_table(scenes: dict[str, DemoScene]) -> str:
    """A score table in CSV, with a recording for each scene."""
    lines = ["recording,time,camera,lidar,label"]
    for name, scene in scenes.items():
        rows = enumerate(zip(scene.camera, scene.lidar, scene.hazard, strict=True))
        lines += [f"{name},{i / RATE_HZ},{a},{b},{int(hazard)}" for i, (a, b, hazard) in rows]
    return "\n".join(lines) + "\n"
