"""The scene of a whole policy, for the sources whose scores depend on more than one message.

The node, the audit and the offline tools drive it alike:

- ``learn`` takes odometry, viewpoints and lenses;
- ``see`` scores a frame;
- ``drive`` checks a command, and ``pass_on`` says how much of it passes once it is decided;
- ``follow`` takes every other output, because a stop brakes the robot.

Only ``pass_on`` knows the thresholds. No score does, so one sort gives every threshold's counts.
"""

from __future__ import annotations

from typing import Any

from decision_node.core.inputs import Drive, Fact, Odometry, Twist
from decision_node.core.output import Output
from decision_node.core.policy import Policy
from decision_node.core.units import NS_PER_S
from decision_node.scene.detections import Observation
from decision_node.scene.motion import STILL, is_possible
from decision_node.scene.sight import Sight
from decision_node.scene.stopping_path import StoppingPath
from decision_node.scene.tracked_zone import TrackedZone

_OLDEST_S = 2.0
"""An older stamp is in another time base, and says nothing of the robot's pose."""


def needs_scene(policy: Policy) -> bool:
    return policy.robot is not None or any(s.has_state for s in policy.sources.values())


class PolicyScene:
    def __init__(self, policy: Policy, snapshot: dict[str, Any] | None = None) -> None:
        self.policy = policy
        sources = policy.sources.items()
        follows = policy.robot and any(source.follows_robot for _, source in sources)
        self.path = StoppingPath(policy, policy.robot) if policy.robot and follows else None
        self.zones = {
            n: TrackedZone(n, s) for n, s in sources if s.tracking and not s.follows_robot
        }
        self._levels = {n: s.lowest_alarm for n, s in sources}
        self.sights: dict[str, Sight] = {}
        """Each source's latest, from a frame or a command."""
        self._now_ns = 0
        self._ros_ns: int | None = None
        if snapshot:
            for name, zone in self.zones.items():
                zone.restore(snapshot["zones"][name])
            if self.path:
                self.path.restore(snapshot["path"])
            self._set_clock(snapshot["now_ns"], snapshot["ros_ns"])

    def swapped(self, policy: Policy) -> PolicyScene:
        """The scene for another policy, which remembers whom this one does, as far as it can."""
        scene, heirs = PolicyScene(policy), _heirs(self.policy, policy)
        if not needs_scene(self.policy):
            return scene  # Rollouts hold no snapshot of such a scene, so nothing may carry over.
        for then, now in heirs.items():
            old, new = self.zones.get(then), scene.zones.get(now)
            if old and new:
                new.restore(old.snapshot())
            elif old and scene.path:
                scene.path.inherit(now, old.clock, old.beliefs())
            elif new and self.path:
                new.inherit(*self.path.memory(then))
        if self.path and scene.path:
            scene.path.take_over(self.path, heirs)
        scene._set_clock(self._now_ns, self._ros_ns)
        return scene

    def learn(self, ros_ns: int, fact: Fact) -> None:
        self._advance(ros_ns)
        if self.path and isinstance(fact, Odometry):
            self.path.hear_odometry(fact, (ros_ns - fact.stamp_ns) / NS_PER_S)
        elif self.path and not isinstance(fact, Odometry):
            self.path.adjust(fact)

    def see(self, ros_ns: int, source: str, observation: Observation) -> Sight:
        """For a source that ``has_state``. Call it for each message that could be read."""
        self._advance(ros_ns)
        age_ns = 0 if observation.stamp_ns is None else ros_ns - observation.stamp_ns
        age_ns = max(age_ns, 0) if age_ns < _OLDEST_S * NS_PER_S else round(_OLDEST_S * NS_PER_S)
        stamp_s = (self._now_ns - age_ns) / NS_PER_S
        if source in self.zones:
            sight = self.zones[source].see(stamp_s, observation)
        else:
            assert self.path is not None
            sight = self.path.see(source, stamp_s, observation)
        self.sights[source] = sight
        return sight

    def drive(self, ros_ns: int, steady_ns: int, wanted: Twist) -> Drive:
        self._advance(ros_ns)
        wanted = wanted if is_possible(wanted) else STILL
        found = list(self.path.recheck(wanted)) if self.path else []
        self.sights.update((recheck.source, sight) for recheck, sight in found)
        return Drive(ros_ns, steady_ns, wanted, tuple(recheck for recheck, _ in found))

    def pass_on(self, drive: Drive, output: Output, share: float | None = None) -> float:
        """The share of the command that passes. A replay gives the ``share`` that did."""
        if share is None:
            if output.shadow or output.stop:
                share = float(output.shadow)  # A shadow changes nothing: the robot gets it all.
            elif self.path and self.path.robot.slow and not output.bypassed:
                share = self.path.allowed_share(self._levels)
            else:
                share = 1.0
        if self.path:
            self.path.motion.pass_on(drive.wanted.times(share))
        return share

    def follow(self, ros_ns: int, output: Output) -> None:
        if self.path and output.stop and not output.shadow and self.path.motion.passed != STILL:
            self._advance(ros_ns)
            self.path.motion.pass_on(STILL)

    def snapshot(self) -> dict[str, Any]:
        """The whole state as JSON data. These keys are stored in rollouts."""
        return {
            "now_ns": self._now_ns,
            "ros_ns": self._ros_ns,
            "zones": {name: zone.snapshot() for name, zone in self.zones.items()},
            "path": self.path and self.path.snapshot(),
        }

    def _set_clock(self, now_ns: int, ros_ns: int | None) -> None:
        self._now_ns, self._ros_ns = now_ns, ros_ns
        if self.path:
            self.path.advance(now_ns / NS_PER_S)

    def _advance(self, ros_ns: int) -> None:
        """The scene's time is ROS time without its jumps back."""
        if ros_ns != self._ros_ns:
            self._now_ns += 0 if self._ros_ns is None else max(ros_ns - self._ros_ns, 0)
            self._ros_ns = ros_ns
            if self.path:
                self.path.advance(self._now_ns / NS_PER_S)


def _heirs(before: Policy, after: Policy) -> dict[str, str]:
    """Each source's name after a swap: that of a source on its topic, or else its own.

    Only sources that have state appear. One that keeps its name and its topic is paired first.
    """
    pairs = [
        (then.reading.topic != now.reading.topic, name_then != name, name_then, name)
        for name_then, then in before.sources.items()
        for name, now in after.sources.items()
        if then.has_state and now.has_state
    ]
    heirs: dict[str, str] = {}
    for other_topic, other_name, name_then, name in sorted(pairs):
        if not ((other_topic and other_name) or name_then in heirs or name in heirs.values()):
            heirs[name_then] = name
    return heirs
