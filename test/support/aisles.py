"""Bags of a 3D detector that watches an aisle, with every cause of a false stop or a miss."""

from dataclasses import dataclass

import numpy as np

from decision_node.core.policy import Policy, Reading, Source, Zone
from decision_node.policy_file import save_policy
from test.support import messages, trips
from test.support.bags import BOOL, START_NS, write_bag
from test.support.cli import run

ZONE = Zone(x_m=(0, 3), y_m=(-0.75, 0.75))
POLICY = Policy({"front": Source(Reading("/detections", trips.OBJECTS, ("person",), ZONE), 0.5)})
UNCERTIFIED = ("--confidence-level", "none", "--min-recall", 0.8)


@dataclass(frozen=True)
class Scene:
    """For each frame at 10 Hz, its label and its detections as (score, ahead, left)."""

    frames: list

    def __add__(self, other):
        return Scene(self.frames + other.frames)

    def __mul__(self, times):
        return Scene(self.frames * times)


def empty(frames=20):
    return Scene([(False, [])] * frames)


def thing(frames, score=0.9, ahead_m=2.0, left_m=0.0, hazard=False):
    return Scene([(hazard, [(score, ahead_m, left_m)] * bool(score))] * frames)


def ghost(ahead_m=1.0, left_m=0.0):
    return thing(1, 0.95, ahead_m, left_m) + empty(12)


def bystander(left_m=0.68, ahead_m=2.0):
    return thing(10, 0.9, ahead_m, left_m) + empty(12)


def walk_in(score=0.9, left_m=0.0, frames=20):
    """Seen for a second beyond the zone's far edge first."""
    coming = [(False, [(score, 4.05 - 0.1 * n, left_m)]) for n in range(10)]
    return Scene(coming) + thing(frames, score, 2.6, left_m, hazard=True) + empty()


def step_out(score=0.9, frames=20):
    return thing(frames, score, hazard=True) + empty()


def dropout(frames):
    return thing(10, hazard=True) + thing(frames, 0, hazard=True) + step_out(frames=10)


def records(scene, noise=0.0, seed=0, rear=None):
    """``rear`` is what a second detector sees meanwhile."""
    random = np.random.default_rng(seed)
    for index, (hazard, seen) in enumerate((empty(5) + scene).frames):
        stamp_ns = START_NS + seed * 10**12 + index * 100_000_000
        seen = [(score + random.uniform(-noise, noise), *place) for score, *place in seen]
        yield "/hazard", BOOL, stamp_ns, messages.boolean(hazard)
        data = messages.serialise(trips.OBJECTS, trips.people(stamp_ns, seen))
        yield "/detections", trips.OBJECTS, stamp_ns + 20_000_000, data
        if rear:
            _, seen = rear.frames[index % len(rear.frames)]
            data = messages.serialise(trips.OBJECTS, trips.people(stamp_ns, seen))
            yield "/rear", trips.OBJECTS, stamp_ns + 30_000_000, data


def write(folder, *scenes, policy=POLICY, noise=0.0, rear=None):
    """The arguments that name one bag for each scene, their labels and the policy."""
    for number, scene in enumerate(scenes):
        write_bag(folder / "bags" / f"run_{number}", records(scene, noise, number, rear))
    save_policy(policy, folder / "start.yaml")
    return folder / "bags", "--policy", folder / "start.yaml", "--label-topic", "/hazard"


def calibrate(data, *options):
    return run("calibrate", *data, "-o", data[0].parent / "tuned.yaml", *options)
