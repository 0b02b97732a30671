"""The safety report's sentences: what is claimed, what speaks against it, and what is unknown."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from decision_node.core.units import NS_PER_S
from decision_node.reports.stops import count_text
from decision_node.safety.braking import drove
from decision_node.safety.conditions import NO_ODOMETRY, Condition
from decision_node.safety.findings import Findings
from decision_node.safety.origin import TunedBound, TunedOn
from decision_node.scene.cameras import unwatched
from decision_node.stats.events import EventOutcomes
from decision_node.stats.recall_groups import UNNAMED

FEW_EVENTS = 10
"""Even with none missed, fewer cannot show that three quarters are caught."""

_TUNED_ON = {
    TunedOn.NOTHING: "The policy records no tuning. If its settings were chosen by looking at "
    "these recordings, the figures here are better than new data will give.",
    TunedOn.OTHER_DATA: "The policy was tuned on other recordings, so this is a test on new data.",
    TunedOn.THIS_DATA: "The policy was tuned on this very data, so the counts here are better "
    "than new data will give.",
    TunedOn.SOME_OF_IT: "The policy was tuned on some of these recordings, or on others of the "
    "same name, so the counts here may be better than new data will give.",
    TunedOn.UNKNOWN: "The policy does not list what it was tuned on. If that includes these "
    "recordings, the counts here are better than new data will give.",
}
_BOUNDED = {
    "events": "at least {share} of hazard events are caught within {deadline_s:g} s",
    "recordings": "in at least {share} of recordings every event is caught within {deadline_s:g} s",
    "recording-averages": "at least {share} of a recording's events are caught within "
    "{deadline_s:g} s, on average",
}


def claim(found: Findings) -> tuple[str, str]:
    """What was counted, and what follows for new events."""
    run, (caught, count) = found.run, found.events
    if run.stop_figures is None:
        return "Nothing is claimed.", "The table has no times, so it has no events and no stops."
    if not count:
        why = "No hazard is labelled in this data."
        if run.figures and run.figures.caught:
            why = (
                "No labelled event is a fair sample with a known start, so the events say nothing "
                "of people whom the detector overlooks."
            )
        return "Nothing is claimed about stopping for people.", why
    acts = "slows or stops" if run.slowed else "stops"
    held = ", and keeps it so," if found.held else ""
    counted = (
        f"Replayed on {counted_text(len(run.dataset.recordings), 'recording')} "
        f"({duration_text(run.stop_figures.hours * 3600)}), this policy {acts} the robot within "
        f"{found.deadline_s:g} s{held} in {caught:,} of {counted_text(count, 'hazard event')}, and "
        f"{_false_stops(found)}."
    )
    return counted, _bound(found)


def _false_stops(found: Findings) -> str:
    stops = found.run.stop_figures
    if not (stops and stops.measured):
        return "its false stops are unknown, because too few stops are labelled"
    words = f"makes {count_text(stops)} false stop{'' if stops.false_stops == 1 else 's'}"
    unlabelled = stops.unlabelled_stops
    return words + (f" and {unlabelled:,.0f} more with no label" if unlabelled else "")


def _bound(found: Findings) -> str:
    (caught, count), origin = found.events, found.origin
    bound, by = origin.bound, "By the test that its tuning passed, with"
    if not caught:
        return "No share is promised for new events."
    if found.run.figures and (lowest := found.run.figures.recall_lower_bound) is not None:
        bound, by = TunedBound(lowest, 0.95, found.deadline_s, "events", count), "With"
    elif not bound or bound.independent not in _BOUNDED:
        return "No share is promised for new events: that takes recordings it was not tuned on."
    elif origin.edited is not False or origin.relabelled:
        return (
            "No share is promised for new events: the policy or the labels may have changed since "
            "it was tuned on this data."
        )
    elif caught < bound.recall * count:
        return "No share is promised for new events: these counts fall short of its tuning's bound."
    share = f"{math.floor(round(bound.recall * 1000, 9)) / 1000:.1%}"
    promise = _BOUNDED[bound.independent].format(share=share, deadline_s=bound.deadline_s)
    return f"{by} {bound.confidence * 100:g}% confidence, {promise}, in conditions like these."


def tuned_on(found: Findings) -> str:
    origin = found.origin
    changes = " It has been changed since it was tuned." * bool(origin.edited)
    return _TUNED_ON[origin.tuned_on] + changes + " The labels have changed." * origin.relabelled


def concerns(found: Findings) -> Iterator[str]:
    """What a reviewer must not have to search for."""
    if found.run.figures and found.is_timed:
        yield from _event_concerns(found.run.figures.outcomes)
    yield from _braking_concerns(found)
    if (tuned_s := found.origin.tuned_deadline_s) is not None and found.deadline_s > tuned_s:
        yield f"The deadline here is {found.deadline_s:g} s, and it was tuned for {tuned_s:g} s."
    if found.run.matches_recorded is False:
        yield "A rollout's recorded decisions differ from its replay."
    if found.origin.tuned_on not in (TunedOn.NOTHING, TunedOn.OTHER_DATA) or found.origin.edited:
        yield tuned_on(found)


def _event_concerns(outcomes: EventOutcomes) -> Iterator[str]:
    for title, which in (
        ("Missed events", ~outcomes.caught),
        ("Of those, with no stop at all", np.isnan(outcomes.time_to_stop_s)),
        ("Events in which the robot is released while the hazard lasts", outcomes.released_early),
    ):
        counted, others = (
            int((which & kept).sum()) for kept in (outcomes.counted, ~outcomes.counted)
        )
        if counted or others:
            yield f"{title}: {counted:,}{f', and {others:,} that are in no count' * bool(others)}."


def _braking_concerns(found: Findings) -> Iterator[str]:
    stopping = found.stopping
    for words, short in (
        ("With the assumed reaction", [m for m in found.margins if (m.left_m or 0) < 0]),
        ("In the worst case", [m for m in found.margins if (m.worst_left_m or 0) < 0]),
    ):
        if short:
            yield f"{words}, the robot cannot stop in time at {short[0].speed_mps:g} m/s or more."
            break
    if stopping.too_slow:
        yield (
            f"Events with a reaction slower than the assumed {stopping.reaction_s:g} s: "
            f"{stopping.too_slow:,}. The slowest took {stopping.reactions_s.max():.2f} s."
        )
    if stopping.braking_is_stated and stopping.braking_mps2:
        weakest_mps2 = min(stopping.brakes.brakings_mps2, default=math.inf)
        if round(weakest_mps2, 2) < stopping.braking_mps2:
            yield (
                f"The robot once braked at only {weakest_mps2:.2f} m/s², and "
                f"{stopping.braking_mps2:g} m/s² is assumed."
            )
    if stopping.brakes.ignored:
        yield f"Stops in which the robot did not slow down: {stopping.brakes.ignored:,}."
    if found.margins[0].left_m is None:
        yield "The margin is unknown, so nothing here shows that the robot stops in time."


def stopping_basis(found: Findings) -> Iterator[str]:
    """Where each number in the table of margins comes from."""
    stopping, robot, brakes = found.stopping, found.policy.robot, found.stopping.brakes
    yield (
        "The robot drives straight at someone who stands still. It keeps its speed through the "
        "reaction, and then brakes evenly. Someone who steps out nearer than the stopping "
        "distance, or who walks towards the robot, can be reached all the same."
    )
    reaction = f"The assumed reaction is {stopping.reaction_s:g} s"
    if stopping.reaction_is_stated:
        stated = "for this report" if found.given.reaction_s else "in the policy"
        yield f"{reaction}, as stated {stated}."
    elif brakes.delays_s:
        yield f"{reaction}: the deadline, and the longest measured delay of the brakes."
    else:
        yield f"{reaction}: the deadline alone. Add the brakes' own delay with --reaction-s."
    if stopping.braking_mps2 is None:
        yield "Braking is neither stated nor measured. For the margins, give --braking-mps2."
    else:
        stated = "for this report" if found.given.braking_mps2 else "in the policy"
        origin = f"as stated {stated}" if stopping.braking_is_stated else "the weakest measured"
        yield f"The assumed braking is {stopping.braking_mps2:.3g} m/s², {origin}."
    if found.policy.follows_robot and robot:
        yield (
            f"The stopping path grows with the speed, so by design {robot.margin_m:g} m is left at "
            "every speed, provided that the detector sees that far."
        )
    elif found.given.reach_m:
        yield "The zone's reach is as stated for this report."
    elif found.margins[0].reach_m is None:
        yield (
            "The zone has no far edge in metres straight ahead. Measure how far from the bumper a "
            "person first stops the robot, and give that with --reach-m."
        )
    else:
        front = "robot's front" if robot and all(s.on_robot for s in found.sensors) else "sensor"
        yield (
            f"The zone's reach runs from the {front} to the near side of a person at its far "
            "edge. Take off whatever sticks out further."
        )
    if found.margins[0].worst_left_m is not None:
        yield "The worst case takes the slowest reaction and weakest braking, assumed or measured."
    if found.conditions.top_speed_mps is None and stopping.braking_mps2:
        yield "No odometry was read, so the speeds are examples."


def reaction_findings(found: Findings) -> Iterator[str]:
    stopping, brakes = found.stopping, found.stopping.brakes
    if len(times_s := stopping.reactions_s):
        until = "braking" if brakes.delays_s else "the decision"
        yield (
            f"From a hazard's labelled start to {until}: {np.median(times_s):.2f} s at the median "
            f"and {times_s.max():.2f} s at worst, in {counted_text(len(times_s), 'event')}. Slower "
            f"than the assumed {stopping.reaction_s:g} s: {stopping.too_slow:,}."
        )
    else:
        yield "No event got a stop that could be timed."
    if stopping.never:
        yield f"Events with no stop at all, left out of every time and margin: {stopping.never:,}."
    if brakes.delays_s:
        yield (
            f"Each time includes the brakes' longest delay, {max(brakes.delays_s):.2f} s, from the "
            f"odometry of {counted_text(len(brakes.delays_s), 'real stop')}."
        )
    else:
        yield (
            "The brakes' own delay comes on top, and was not measured. That takes rollouts with "
            "odometry in which this policy stopped the moving robot."
        )
    if rates := brakes.brakings_mps2:
        yield f"Measured braking: {min(rates):.2f} to {max(rates):.2f} m/s²."


def gaps(found: Findings) -> Iterator[str]:
    """The conditions about which this data says little or nothing."""
    recordings, figures = found.run.dataset.recordings, found.run.figures
    yield from _thin_conditions(found)
    cameras = [each.camera for each in found.sensors if each.camera and each.on_robot]
    if len(cameras) < len(found.sensors) or any(each.view is None for each in cameras):
        yield "Not every sensor's view is known, so there may be directions that none watches."
    elif blind := unwatched(cameras):
        yield f"{blind[0].upper()}{blind[1:]}."
    recorded_ns = sum(end - start for each in recordings for start, end in each.recorded_spans_ns())
    labelled_ns = sum(int((each.labels.end_ns - each.labels.start_ns).sum()) for each in recordings)
    if found.is_timed and labelled_ns < 0.95 * recorded_ns:
        unlabelled = duration_text((recorded_ns - labelled_ns) / NS_PER_S)
        yield f"Unlabelled time, in which people may have been missed: {unlabelled}."
    if figures and (staged := int((figures.events.staged & figures.events.counted).sum())):
        yield f"Staged events, which may be easier than real ones: {staged:,}."
    if evidence_s := found.policy.longest_evidence_s:
        yield (
            f"The policy gathers evidence for {evidence_s:g} s, so it is slower for someone who "
            "appears suddenly than for someone who was seen coming. The counts hold for this mix."
        )
    yield "People, clothing, postures, light and places unlike those recorded."


def _thin_conditions(found: Findings) -> Iterator[str]:
    conditions = found.conditions
    unnamed = any(each.name == UNNAMED and each.count for each in conditions.cameras)
    for title, every in groups(found):
        rows = [each for each in every if each.name not in (UNNAMED, NO_ODOMETRY)]
        if title == "Camera" and unnamed and not any(each.count for each in rows):
            yield "No label says which camera should see its hazard, so none is tested by itself."
            continue
        if none := _names([each for each in rows if not each.count]):
            yield f"{title} with no event: {none}."
        if few := _names([each for each in rows if 0 < each.count < FEW_EVENTS]):
            yield f"{title} with under {FEW_EVENTS} events: {few}."
    if conditions.top_speed_mps is None:
        yield "No odometry was read, so the events' speeds and manoeuvres are unknown."
    else:
        yield f"Speeds above {conditions.top_speed_mps:.1f} m/s."
    if not conditions.tags:
        yield "No recording has tags, so light, place and weather are unknown."


def groups(found: Findings) -> list[tuple[str, Sequence[Condition]]]:
    of = found.conditions
    titles = "Camera", "Manoeuvre", "Speed", "Robot", "Tag"
    every = zip(titles, (of.cameras, of.manoeuvres, of.speeds, of.robots, of.tags), strict=True)
    return [(title, rows) for title, rows in every if rows]


def assumptions(found: Findings) -> Iterator[str]:
    policy, run = found.policy, found.run
    yield "The labels are right, and follow the definition above. An event begins where they say."
    yield "Events are independent, and new ones come in the same conditions and mix as these."
    yield "The robot runs this policy, with the same detector, cameras and mounts."
    yield "A camera that is blinded but still sends frames looks like a clear scene."
    yield "The gate is the base's only source of commands, and the base has its own watchdog."
    yield "The reaction and the braking hold with the heaviest load on the worst floor."
    if others := len(run.dataset.recordings) - len(drove(run)):
        yield (
            f"This policy did not have the brakes in {counted_text(others, 'recording')}. A replay "
            "keeps the recorded motion, though the robot would have moved otherwise after a stop."
        )
    if policy.follows_robot:
        yield "The floor is level, odometry is true, and the commands say where the robot goes."


def duration_text(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def counted_text(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _names(rows: Sequence[Condition]) -> str:
    return ", ".join(each.name for each in rows)
