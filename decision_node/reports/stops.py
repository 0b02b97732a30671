"""False stops and needless time in words, the same for every command."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import asdict

from decision_node.recording import Label
from decision_node.stats.rates import ENOUGH_BURSTS, Budget, Rate, StopFigures
from decision_node.stats.slowing import SlowedTime

UNKNOWN = "unknown"
STOP_COLUMNS = ("false stops", "needless s")


def rate_text(rate: Rate) -> str:
    """With its 95% interval."""
    if math.isnan(rate.rate):
        return UNKNOWN
    digits = 2 if rate.high < 10 else 1
    return f"{rate.rate:,.{digits}f} ({rate.low:,.{digits}f}-{rate.high:,.{digits}f})"


def count_text(figures: StopFigures) -> str:
    """The false stops. Weighted, they are an estimate."""
    if not figures.measured:
        return UNKNOWN
    count = figures.false_stops
    return f"{count:,}" if isinstance(count, int) else f"about {count:,.0f}"


def seconds_text(figures: StopFigures) -> str:
    return f"{figures.needless_s:,.1f}" if figures.measured or figures.needless_s else UNKNOWN


def stop_cells(figures: StopFigures | None) -> tuple[str | None, str | None]:
    """Under ``STOP_COLUMNS``. The count never stands without the time, or what it leaves out."""
    if not figures:
        return None, None
    left_out = f" ({figures.unlabelled_stops:,.0f} unlabelled)" if figures.unlabelled_stops else ""
    return count_text(figures) + left_out, seconds_text(figures)


def budget_text(budget: Budget) -> str:
    most = budget.false_stops_per_hour
    stops = "" if most is None else f"{most:g} false stops and "
    return f"{stops}{budget.needless_s_per_hour:g} needless seconds per hour"


def stop_findings(figures: StopFigures) -> Iterator[str]:
    """The rates, and then whatever limits them."""
    if not figures.hours:
        yield "No good frame was recorded, so every rate is unknown."
    elif not figures.measured:
        labelled = "too few stops are" if figures.count(Label.HAZARD) else "no stop is"
        yield f"False stops per hour: unknown, because {labelled} labelled."
    else:
        yield (
            "Per hour of good frames, with 95% intervals: "
            f"{rate_text(figures.per_hour.false_stops)} false stops and "
            f"{rate_text(figures.needless_s_per_hour)} needless seconds."
        )
    yield from stop_caveats(figures)


def slowed_json(slowed: SlowedTime | None) -> dict[str, float]:
    """Policies that never slow the robot have no such keys."""
    return asdict(slowed) if slowed else {}


def slowing_findings(slowed: SlowedTime | None) -> Iterator[str]:
    if slowed and slowed.known:
        yield (
            f"Lost to slowing: {slowed.slowed_s:,.1f} s ({slowed.needless_slowed_s:,.1f} needless, "
            f"{slowed.unlabelled_slowed_s:,.1f} unlabelled). It is in no count of false stops or "
            "needless seconds, and in no budget."
        )
    elif slowed:
        yield (
            "Lost to slowing: unknown, and a ghost that only slows the robot makes no false stop. "
            "It takes rollouts that were driven under this policy."
        )


def stop_caveats(figures: StopFigures) -> Iterator[str]:
    if not figures.hours:
        return
    if figures.unlabelled_stops or figures.unlabelled_s:
        seconds = (figures.needless_s + figures.unlabelled_s) / figures.hours
        yield (
            f"If every unlabelled stop is false: {rate_text(figures.per_hour.upper_bound)} false "
            f"stops and {seconds:,.1f} needless seconds an hour. Label them with `review`."
        )
    if figures.measured and not figures.bursts:
        yield "With no false stop seen, the interval assumes that they come singly, not in bursts."
    elif figures.measured and figures.bursts < ENOUGH_BURSTS:
        yield (
            f"The false stops come in {figures.bursts} burst(s), too few to tell how large bursts "
            "get, so the interval may be too narrow."
        )
