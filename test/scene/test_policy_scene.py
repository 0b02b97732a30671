import json
import math
import random
from dataclasses import replace

import pytest

from decision_node.core.inputs import Odometry, Twist
from decision_node.core.output import Output
from decision_node.core.policy import Policy, Zone
from decision_node.scene.detections import Detection, ObjectClass, Observation
from decision_node.scene.policy_scene import PolicyScene
from test.support.closed_loop import START_NS, Sensor
from test.support.scripted_scene import Script, make_robot, path_policy, tracked_source

NEAR = Zone(x_m=(0, 2), y_m=(-1, 1))
PERSON = (0.9, 1.5, 0.0)
ABSURD = (math.nan, math.inf, -math.inf, 1e308, -1e200, 1e30, 9e7, 100.0, 1e-320)


def busy_policy(threshold=0.5, names=("front", "rear", "zone")):
    sources = (
        tracked_source("/front", threshold=threshold, evidence_s=0.1, memory_s=0.5),
        tracked_source("/rear", threshold=threshold, view_deg=200.0, blind_memory_s=4.0),
        tracked_source("/zone", NEAR, threshold, evidence_s=0.2, memory_s=1.0),
    )
    return path_policy(make_robot(), **dict(zip(names, sources, strict=True)))


def calls(seed, count, absurd=0.0):
    """A restless robot among people, with clocks and odometry that misbehave."""
    rng, ns, x, yaw, twist, frozen = random.Random(seed), START_NS, 0.0, 0.0, Twist(), False
    people = [(rng.uniform(-2, 3), rng.uniform(-2, 2), rng.choice([0, 0.8])) for _ in range(5)]

    def number(value):
        return rng.choice(ABSURD) if rng.random() < absurd else value

    for step in range(count):
        ns += rng.choices([0, 15_000_000, 400_000_000, -(10**9), 10**14], [20, 300, 2, 0.5, 0.5])[0]
        frozen ^= rng.random() < 0.01
        if not frozen:
            x, yaw = x + twist.x_mps * 0.01 + (rng.random() < 0.003), yaw + twist.yaw_rps * 0.01
        kind, name = rng.random(), rng.choice(["front", "rear", "zone"])
        stamp_ns = ns - rng.choices([0, 40_000_000, 10**9, -(10**9)], [10, 10, 0.3, 0.3])[0]
        if kind < 0.3:
            measured = Twist(*map(number, Twist() if frozen else twist))
            yield "learn", ns, Odometry(stamp_ns, "odom", number(x), 0.0, number(yaw), measured)
        elif kind < 0.33 and name != "zone":
            yield "learn", ns, rng.choice(Sensor(0.2, math.pi * (name == "rear")).facts(name))
        elif kind < 0.75:
            places = [(a - x, b + math.sin(step / 100) * pace) for a, b, pace in people]
            places = [*rng.sample(places, rng.randint(0, 5)), (math.nan, math.nan)]
            rows = [
                Detection(
                    rng.random(),
                    ObjectClass("person", 0, True),
                    *map(number, (10.0, 10.0, 50.0, 90.0, 80.0)),
                    *(number(rng.gauss(each, 0.03)) for each in (*place, 0.0)),
                )
                for place in places[: len(places) - (rng.random() < 0.98)]
            ]
            yield "see", ns, name, Observation(stamp_ns, "camera", rows)
        elif kind < 0.97:
            if rng.random() < 0.1:
                twist = Twist(rng.uniform(-1, 1), rng.choice([0, 0.3]), rng.uniform(-1, 1))
            yield "drive", ns, ns, Twist(*map(number, twist))
        else:
            yield "follow", ns, Output(True)


def answer(scene, call, share=None):
    """As text, in which NaN equals NaN."""
    result = getattr(scene, call[0])(*call[1:])
    if call[0] == "see" and result.culprit:
        result = result._replace(culprit=result.culprit._replace(row=tuple(result.culprit.row)))
    if call[0] == "drive":
        result = result, scene.pass_on(result, Output(False), share)
    return repr(result)


def stored(scene):
    return json.loads(json.dumps(scene.snapshot(), allow_nan=False))


@pytest.mark.parametrize("seed", range(4))
def test_a_scene_restored_from_json_at_any_moment_goes_on_identically(seed):
    policy = busy_policy()
    steady, reborn, answers = PolicyScene(policy), PolicyScene(policy), set()
    for call in calls(seed, 700, absurd=0.002):
        reborn = PolicyScene(policy, stored(reborn))
        answers.add(expected := answer(steady, call))
        assert answer(reborn, call) == expected
    assert stored(reborn) == stored(steady)
    assert len(answers) > 200


def test_a_scene_restored_between_a_command_and_its_passing_slows_alike():
    script = Script(path_policy(make_robot()))
    script.pose = (5.0, 2.0, 1.0)
    script.show(1, (0.9, 2.5, 0.0))
    drive = script.advance()
    restored = PolicyScene(script.scene.policy, stored(script.scene))
    assert restored.pass_on(drive, Output(False)) == script.scene.pass_on(drive, Output(False)) < 1


def test_no_score_depends_on_a_threshold():
    low, high = PolicyScene(busy_policy(0.05)), PolicyScene(busy_policy(0.95))
    for call in calls(7, 1500):
        assert answer(low, call, share=0.7) == answer(high, call, share=0.7)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(3))
def test_absurd_numbers_raise_nothing_and_leave_nothing_behind(seed):
    script = Script(busy_policy())
    for call in calls(seed, 1000, absurd=0.1):
        answer(script.scene, call)
        script.ns = call[1]
    stored(script.scene)
    for _ in range(350):
        script.advance()
        scores = [script.see(source=name).score for name in ("front", "rear", "zone")]
    assert scores == [0, 0, 0]
    assert not script.scene.path.objects()


@pytest.mark.parametrize("value", [math.nan, math.inf, 101.0])
def test_an_impossible_command_passes_as_zero(value):
    assert Script().scene.drive(START_NS, 0, Twist(0.5, 0.0, value)).wanted == Twist()


@pytest.mark.parametrize(
    ("output", "share"),
    [(Output(True), 0.0), (Output(True, shadow=True), 1.0), (Output(False, bypassed=True), 1.0)],
)
def test_a_stop_passes_nothing_and_a_shadow_or_a_bypass_everything(output, share):
    script = Script(path_policy(make_robot()))
    script.show(1, PERSON)
    assert script.scene.pass_on(script.advance(), output) == share


@pytest.mark.parametrize("jump_s", [-3600, 86_400])
def test_a_clock_jump_forgets_nobody(jump_s):
    script = Script()
    script.show(4, PERSON)
    script.ns += jump_s * 10**9
    script.show(0.4)
    assert 2 < script.seconds_until_clear() <= 3


def zone_policy(zone=NEAR):
    return Policy({"front": tracked_source(zone=zone)})


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (path_policy(), path_policy(front=tracked_source(threshold=0.4))),
        (path_policy(), path_policy(renamed=tracked_source())),
        (path_policy(), path_policy(other=tracked_source("/another_camera"))),
        (path_policy(), zone_policy()),
        (zone_policy(), path_policy()),
        (zone_policy(), Policy({"renamed": tracked_source(zone=NEAR)})),
        (zone_policy(Zone(x_m=(0, 1))), zone_policy()),
    ],
    ids=["tuned", "renamed", "dropped", "to a zone", "to a path", "zone renamed", "zone grown"],
)
def test_a_swap_keeps_someone_whom_the_detector_has_lost_until_the_memory_ends(before, after):
    script = Script(before)
    script.show(4, PERSON)
    script.show(0.5)
    script.swap(after)
    assert 2 < script.seconds_until_clear(source=next(iter(after.sources))) <= 2.6


def test_a_swap_to_a_zone_lets_go_of_someone_outside_it():
    script = Script()
    script.show(4, PERSON)
    script.swap(zone_policy(Zone(x_m=(0, 1))))
    assert script.show(0.1).score == 0


def test_sources_that_trade_names_keep_their_own_topics_memory():
    front, rear = tracked_source("/front", NEAR), tracked_source("/rear", NEAR)
    script = Script(Policy({"a": front, "b": rear}))
    script.show(2, PERSON, source="a")
    script.swap(Policy({"a": rear, "b": front}))
    assert (script.show(0.1, source="a").score, script.see(source="b").score) == (0, 0.9)


def test_a_swap_to_the_same_policy_changes_no_score():
    policy = Policy({name: busy_policy().sources["zone"] for name in ("front", "rear", "zone")})
    steady, swapped = PolicyScene(policy), PolicyScene(policy)
    for call in calls(3, 400):
        swapped = swapped.swapped(replace(policy))
        assert answer(swapped, call) == answer(steady, call)
