"""Seeded encounters between a random robot and people who, but for the node, would be hit."""

import math
import random
from dataclasses import replace

from decision_node.core.policy import Robot, Tracking
from test.support.closed_loop import Encounter, Sensor, ticks
from test.support.floor import CREEP_MPS, STILL, TICK_S, Base, Body, Person, State, was_too_late

LEARNING_S = 0.5
"""How long someone must have been shown before their course counts as known."""


def random_body(rng, shapes=("round", "box", "long", "off-centre", "forks", "waist")):
    shape, half, front = rng.choice(shapes), rng.uniform(0.2, 0.45), rng.uniform(0.25, 0.55)
    back = -front
    if shape == "round":
        return Body(radius_m=half + 0.05)
    if shape == "long":
        front, back = front + 0.5, back - 0.5
    elif shape == "off-centre":
        front, back = rng.choice([(front + 0.7, -0.15), (0.15, back - 0.7)])
    if shape == "forks":
        half, tip = half + 0.2, front + 0.6
        left = [(0.2, half - 0.1), (tip, half - 0.1), (tip, half), (back, half)]
    elif shape == "waist":
        front, back = front + 0.3, back - 0.3
        notch = [(front - 0.15, half), (front - 0.15, 0.1), (back + 0.15, 0.1), (back + 0.15, half)]
        left = [(front, half), *notch, (back, half)]
    else:
        left = [(front, half), (back, half)]
    return Body(left + [(x, -y) for x, y in reversed(left)])


def random_robot(rng, seed, body=None, kinds=("differential", "car", "holonomic"), **robot):
    """One whose policy tells the truth: it brakes and reacts at least as well as that says."""
    body = body or random_body(rng)
    braking_mps2 = rng.uniform(0.8, 2.5)
    speeding_mps2 = braking_mps2 * rng.choice([0.5, 1.0, 1.0, 1.5])
    # Its yaw stops later than its speed, at about the same time, or sooner.
    linear, yaw = rng.choice([(rng.uniform(1.5, 3), 1), (1, 1), (1, rng.uniform(2, 8))])
    base = Base(
        rng.choice(kinds),
        speeding_mps2 * rng.uniform(0.7, 1),
        braking_mps2 * linear,
        speeding_mps2 * rng.uniform(0.7, 2) / body.reach_m,
        braking_mps2 * yaw / body.reach_m,
        steering_per_m_s=rng.uniform(1, 4),
        recentres=rng.random() < 0.5,
    )
    frame_every = rng.choice([2, 3, 4, 5, 5, 5, 7, 10])
    frame_latency, brake_latency = rng.randint(0, 6), rng.randint(0, 6)
    evidence_s, margin_m = rng.choice([0, 0, 0, 0.1]), rng.uniform(0.1, 0.3)
    reaction_s = (frame_every + frame_latency + brake_latency) * TICK_S + evidence_s
    values = {
        "braking_mps2": braking_mps2,
        "acceleration_mps2": speeding_mps2,
        "reaction_s": reaction_s + rng.choice([0.02, 0.05, 0.2]),
        "margin_m": margin_m,
        "footprint": body.corners and tuple(body.corners),
        "radius_m": body.radius_m,
        "slow": rng.random() < 0.6,
    }
    return Encounter(
        seed,
        body,
        base,
        Robot(**values | robot),
        Tracking(evidence_s),
        frame_every,
        frame_latency,
        odometry_every=rng.choice([1, 2, 3, 5, 5]),
        odometry_latency=rng.randint(0, 2),
        command_every=rng.choice([2, 5, 5, 5, 10, 10, 20]),
        brake_latency=brake_latency,
        noise_m=rng.uniform(0, min(0.05, margin_m / 4)),
        score=rng.uniform(0.8, 0.95),
        ramp_s=rng.choice([0, 0.5]),
    )


def random_twist(rng, e, spin=False):
    if spin and e.base.kind != "car":
        return 0.0, 0.0, rng.choice([-1, 1]) * rng.uniform(0.4, min(2.0, 1.5 / e.body.reach_m))
    speed_mps = rng.choice([1, 1, 1, -0.6]) * rng.uniform(0.2, 1.8)
    yaw_rps = rng.choice([0, 1, 1]) * rng.uniform(-1.2, 1.2)
    if e.base.kind == "car":
        return speed_mps, 0.0, yaw_rps * min(abs(speed_mps), 1.0)
    angle = rng.uniform(-math.pi, math.pi) if e.base.kind == "holonomic" else 0.0
    return speed_mps * math.cos(angle), speed_mps * math.sin(angle), yaw_rps


def moving(twist):
    return State(0.0, 0.0, 0.0, *twist, twist[0] and twist[2] / twist[0])


def stopping_s(e, twist):
    fastest_mps = math.hypot(*twist[:2]) + abs(twist[2]) * e.body.reach_m
    return e.robot.reaction_s + fastest_mps / e.robot.braking_mps2


def unhindered(e):
    """The robot's states if every command reached it."""
    states = [e.start]
    for command in e.plan:
        states.append(e.base.step(states[-1], command or STILL))
    return states


def put_in_the_way(rng, e, from_s, to_s, walking_mps=0.0):
    """Add someone whom a part of the unhindered robot would run into between two times."""
    states = unhindered(e)
    for _ in range(30):
        tick = min(ticks(rng.uniform(from_s, to_s)), len(states) - 1)
        state, (x, y) = states[tick], e.body.edge_point(rng)
        along_x, along_y = state.velocity_at(x, y)
        angle = math.atan2(along_y, along_x) + rng.uniform(-1.3, 1.3)
        x, y = x + 0.22 * math.cos(angle), y + 0.22 * math.sin(angle)
        if state.is_still or e.body.distance_m(x, y) < 0.1:
            continue
        (x, y), course = state.to_floor(x, y), rng.uniform(0, math.tau)
        x_mps, y_mps = walking_mps * math.cos(course), walking_mps * math.sin(course)
        person = Person(x - x_mps * tick * TICK_S, y - y_mps * tick * TICK_S, x_mps, y_mps)
        earlier = range(0, max(ticks(from_s) - 5, 1), 5)
        if all(e.body.distance_m(*states[t].to_robot(*person.at(t))) > 0.3 for t in earlier):
            e.people.append(person)
            return True
    return False


def mount_sensors(rng, e):
    """A camera or two if they show everyone at first, and otherwise a lidar."""
    front = e.body.radius_m or max(x for x, _ in e.body.corners)
    ahead = Sensor(front * rng.random(), 0.0, rng.uniform(70, 130))
    cameras = rng.choice([(ahead,), (ahead,), (ahead, Sensor(0.0, math.pi, 270.0))])
    states = unhindered(e)[: ticks(1.0) : 5]
    if all(
        any(camera.sees(*state.to_robot(*person.at(5 * i))) for camera in cameras)
        for person in e.people
        for i, state in enumerate(states)
    ):
        e.sensors = cameras


def _steady(rng, e, walking_mps=0.0, spin=False, lead_s=0.0):
    twist = random_twist(rng, e, spin)
    e.start = rng.choice([moving(twist), moving(twist), State()])
    needed_s = stopping_s(e, twist)
    from_s = lead_s + (LEARNING_S + needed_s if walking_mps else 0.2 + needed_s * 0.7)
    e.plan = [twist] * ticks(from_s + 1.2)
    if not (walking_mps or lead_s):
        e.ends_after_standing_s = 0.7
    return put_in_the_way(rng, e, from_s, from_s + 0.4, walking_mps)


def _walking_mps(rng):
    return rng.choice([rng.uniform(0.2, 0.6), rng.uniform(0.6, 2.0)])


def standing(rng, e):
    return _steady(rng, e)


def spin(rng, e):
    return _steady(rng, e, rng.choice([0, 0, _walking_mps(rng)]), spin=True)


def crosser(rng, e):
    return _steady(rng, e, _walking_mps(rng))


def sudden(rng, e):
    """Someone steps out from behind a rack, in time or not."""
    e.hidden = range(ticks(rng.uniform(0.1, 0.6)))
    return _steady(rng, e, rng.choice([0, _walking_mps(rng)]))


def _lost(rng):
    """The memory covers a loss for as long as they had been seen, give or take a frame."""
    seen_s = rng.uniform(0.9, 1.3)
    return range(ticks(seen_s), ticks(2 * seen_s - 0.45))


def dropout(rng, e):
    e.hidden, e.ghosts = _lost(rng), rng.random() < 0.5
    return _steady(rng, e, rng.choice([0, 0, _walking_mps(rng)]), lead_s=0.3)


def fading(rng, e):
    e.faded = _lost(rng)
    return _steady(rng, e, rng.choice([0, 0, _walking_mps(rng)]), lead_s=0.3)


def frozen_odometry(rng, e):
    start = ticks(rng.uniform(0.6, 1.2))
    e.frozen = range(start, start + ticks(rng.choice([0.2, 0.6, 9])))
    e.freezes = rng.choice(["pose", "pose and speed", "pose and speed", "messages"])
    if rng.random() < 0.5:
        e.hidden = _lost(rng)
    return _steady(rng, e, rng.choice([0, 0, _walking_mps(rng)]), lead_s=0.3)


def swerving(rng, e):
    """The planner changes its mind at speed."""
    first, second = random_twist(rng, e), random_twist(rng, e, spin=rng.random() < 0.2)
    walking_mps = rng.choice([0, 0, _walking_mps(rng)])
    change_s = rng.uniform(0.3, 0.6) + (LEARNING_S + 0.3 if walking_mps else 0)
    e.start = moving(first)
    e.plan = [first] * ticks(change_s) + [rng.choice([second] * 4 + [STILL])] * ticks(1.8)
    if not put_in_the_way(rng, e, change_s + 0.4, change_s + 1.3, walking_mps):
        return False
    # Someone who is too close from the first frame on would test nothing.
    braking = ticks(e.robot.reaction_s + (LEARNING_S if walking_mps else 0))
    return not was_too_late(e.body, e.base, unhindered(e), e.people[0], braking)


def retrying(rng, e):
    """The planner pauses, falls silent, backs off and tries again, from every tick to seldom."""
    twist = random_twist(rng, e, spin=rng.random() < 0.2)
    e.command_every, longest = rng.choice([1, 2, 5, 10]), rng.choice([2, 10, 40, 40])
    back = tuple(-0.5 * part for part in twist)
    while len(e.plan) < ticks(3.0):
        e.plan += [twist] * rng.randint(1, 2 * longest)
        e.plan += [rng.choice([STILL, STILL, None, back])] * rng.randint(1, longest)
    del e.plan[ticks(3.0) :]
    return put_in_the_way(rng, e, 0.3, 1.8)


def blind_corner(rng, e):
    """It draws level with someone, waits until the plain memory is over, and turns into them."""
    e.tracking = Tracking(e.tracking.evidence_s, memory_s=0.5)
    front = e.body.radius_m or max(x for x, _ in e.body.corners)
    e.sensors = (Sensor(front, 0.0, rng.uniform(70, 110)),)
    ahead, side = (rng.uniform(0.8, 1.2), 0.0, 0.0), rng.choice([-1, 1])
    turns = {"car": (0.5, 0.0, 0.7 * side), "holonomic": (0.0, 0.6 * side, 0.0)}
    turn = turns.get(e.base.kind, (rng.choice([0.0, 0.2]), 0.0, 1.2 * side))
    e.start = moving(ahead)
    e.plan = [ahead] * ticks(1.0) + [STILL] * ticks(1.0) + [turn] * ticks(1.6)
    if not put_in_the_way(rng, e, 2.4, 3.3):
        return False
    states, (camera,), (person,) = unhindered(e), e.sensors, e.people
    first, last = (camera.sees(*states[ticks(s)].to_robot(*person[:2])) for s in (0.45, 1.4))
    return first and not last


KINDS = (
    *(standing, spin, crosser, sudden, dropout),
    *(fading, frozen_odometry, swerving, retrying, blind_corner),
)


def encounter(kind, seed):
    rng = random.Random(f"{kind.__name__} {seed}")
    while not kind(rng, e := random_robot(rng, seed)):
        pass
    if kind is not blind_corner:
        mount_sensors(rng, e)
    return e


def verdict(run):
    """One of "clear", "walked into", "too late" and "hit". Only the last is the node's fault."""
    if run.contact is None:
        return "clear"
    e, (index, closing_mps) = run.encounter, run.contact
    if closing_mps <= CREEP_MPS:
        return "walked into"
    person, shown = e.people[index], run.shown[index]
    learning = ticks(LEARNING_S) * person.walks
    if not shown or shown[-1] - shown[0] < learning - e.frame_every:
        return "too late"
    # A stop is due reaction_s after they can first be seen, which is up to a frame before they are.
    known = shown[0] + learning
    braking = known + ticks(e.robot.reaction_s) - e.frame_every
    return "too late" if was_too_late(e.body, e.base, run.states, person, braking) else "hit"


def approach(seed, beside_m=None):
    """From cruise towards someone standing in the lane, or ``beside_m`` clear of the path."""
    rng = random.Random(f"approach {seed}")
    e = random_robot(rng, seed, slow=True)
    speed_mps, body, robot = rng.uniform(0.8, 1.8), e.body, e.robot
    front, half = map(max, zip(*body.corners or [(body.radius_m,) * 2], strict=True))
    slowing_mps = speed_mps + 2 * robot.acceleration_mps2 * robot.reaction_s
    ahead_m = front + slowing_mps * (robot.reaction_s + slowing_mps / robot.braking_mps2 / 2) + 1.0
    if beside_m is None:
        aside_m, lasts_s = rng.uniform(0, half + 0.25), 40.0
    else:
        aside_m = half + robot.margin_m + 0.25 + beside_m
        lasts_s = (ahead_m + 1) / speed_mps
        e.hidden = range(ticks(rng.uniform(0, lasts_s - 1)))
    e.start, e.plan = State(ahead_mps=speed_mps), [(speed_mps, 0.0, 0.0)] * ticks(lasts_s)
    e.people, e.ends_after_standing_s = [Person(ahead_m, rng.choice([-1, 1]) * aside_m)], 2.0
    e.sensors = (rng.choice([Sensor(), Sensor(0.0, 0.0, 100.0)]),)
    return e


def leaving(seed):
    """It stands just short of touching someone, pushes on in vain, and then draws away."""
    rng = random.Random(f"leaving {seed}")
    while True:
        e = random_robot(rng, seed)
        (x, y), angle = e.body.edge_point(rng), rng.uniform(0, math.tau)
        x, y = x + 0.33 * math.cos(angle), y + 0.33 * math.sin(angle)
        away = random_twist(rng, e, spin=rng.random() < 0.1)
        e.people, e.plan = [Person(x, y)], [away] * ticks(1.6)
        e.command_every = min(e.command_every, 10)
        if e.body.distance_m(x, y) > 0.3 and _widens_every_gap(e, away, x, y):
            break
    e.noise_m = min(e.noise_m, 0.01)
    e.plan = [tuple(-part for part in away)] * ticks(0.5) + e.plan
    return e


def _widens_every_gap(e, twist, x, y):
    """Every side that is near moves away, all along the way and by each axis alone too.

    The mouth of a notch counts as a side.
    """
    outer = e.body
    if outer.corners:
        xs, ys = zip(*outer.corners, strict=True)
        outer = Body(
            [(min(xs), min(ys)), (max(xs), min(ys)), (max(xs), max(ys)), (min(xs), max(ys))]
        )
    ahead, left, yaw = twist
    courses = {
        twist,
        (ahead, 0.0, 0.0),
        (0.0, left, 0.0),
        (0.0, 0.0, 0.0 if e.body.radius_m else yaw),
    }
    longer = replace(e, plan=[twist] * ticks(1.6 + stopping_s(e, twist)))
    at_once = replace(longer, start=moving(twist))
    for state in unhindered(longer)[::3] + unhindered(at_once)[::3]:
        at_x, at_y = state.to_robot(x, y)
        for px, py in e.body.nearest_points(at_x, at_y) + outer.nearest_points(at_x, at_y):
            if (gap_m := math.hypot(at_x - px, at_y - py)) < 0.7:
                for vx, vy in (moving(course).velocity_at(px, py) for course in courses):
                    if vx * (at_x - px) + vy * (at_y - py) > -0.2 * gap_m * math.hypot(vx, vy):
                        return False
    return True
