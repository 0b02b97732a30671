"""What a tuned policy must achieve, and how that is judged.

The command line's options and a specification's ``tuning`` keys are made from this declaration.
``--help`` reads it, so it imports no NumPy.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal, get_args

from decision_node.errors import InputError

if TYPE_CHECKING:
    from decision_node.core.policy import Policy
    from decision_node.stats.counts import Amount, Counts

Independent = Literal["events", "recordings", "rows", "recording-averages"]
Catch = Literal["first", "held"]

SEARCHES = ("tracking", "zone", "trigger", "hold")
"""In the order in which they are made, so a zone is narrowed only for what tracking leaves."""

MAX_FOLDS = 100
_COSTS = (1e-12, 10**12)


@dataclass(frozen=True)
class Requirement:
    """One field of ``Requirements``. The default's type tells a flag and a whole number."""

    default: Any
    help: str
    bounds: tuple[float, float] | None = None
    """Inclusive."""
    words: tuple[str, ...] = ()
    takes_none: bool = False
    """It is on by default, and the word ``none`` turns it off."""

    @property
    def is_flag(self) -> bool:
        return isinstance(self.default, bool)

    @property
    def is_whole(self) -> bool:
        return type(self.default) is int

    @property
    def is_list(self) -> bool:
        return isinstance(self.default, tuple)

    def listed(self, name: str, value: str | Iterable[str]) -> tuple[str, ...]:
        """Some of the ``words`` in their own order, from a list or from text with commas."""
        parts = value if isinstance(value, (list, tuple, set, frozenset)) else [value]
        given = [word.strip() for part in parts for word in str(part).split(",")]
        if unknown := [word for word in given if word not in self.words]:
            raise InputError(f"{name} has {unknown[0]!r:.80}; use any of {', '.join(self.words)}")
        return tuple(word for word in self.words if word in given)

    def check(self, name: str, value: Any) -> None:
        if self.bounds and value is not None:
            least, most = self.bounds
            if isinstance(value, str) or not least <= value <= most:
                raise InputError(f"{name} is {value!r}; use a value from {least:g} to {most:g}")
        if self.is_whole and not isinstance(value, Integral):
            raise InputError(f"{name} is {value!r}; use a whole number")
        if self.words and value not in self.words:
            raise InputError(f"{name} is {value!r}; use {' or '.join(self.words)}")


def _field(default: Any, *terms: Any, **named: Any) -> Any:
    return field(default=default, metadata={"requirement": Requirement(default, *terms, **named)})


@dataclass(frozen=True)
class Requirements:
    """The options of ``calibrate``, by the same names. With one cost given, the other is 1."""

    min_recall: float = _field(0.95, "The floor for hazard frames and events.", (0, 1))
    min_precision: float = _field(0.0, "The floor for precision.", (0, 1))
    max_clear_stopped: float = _field(
        0.5, "The largest share of clear frames at which the robot may stand.", (0, 1)
    )
    max_false_stops_per_hour: float | None = _field(
        None, "A ceiling on false stops.", (0, math.inf)
    )
    beta: float = _field(2.0, "How many times more recall matters than precision.", (0.001, 1000))
    cost_miss: float | None = _field(None, "Choose by cost: that of a missed hazard frame.", _COSTS)
    cost_false_stop: float | None = _field(
        None, "Choose by cost: that of a stop at a clear frame.", _COSTS
    )
    confidence_level: float | None = _field(
        0.95,
        "Of the statistical bound on events caught, or `none` for a policy with no bound.",
        (0.5, 0.999999),
        takes_none=True,
    )
    deadline_s: float = _field(
        0.5,
        "An event is caught by a stop this soon after its start. With a stopping path, the "
        "default and the limit are at most reaction_s.",
        (0, 3600),
    )
    independent: Independent = _field(  # noqa: RUF009
        "events",
        "What the bound may treat as independent. With `recordings` one missed event fails "
        "its recording; with `recording-averages` it counts as its share.",
        words=get_args(Independent),
    )
    catch: Catch = _field(  # noqa: RUF009
        "first",
        "With `held`, an event during which the robot is released is a miss.",
        words=get_args(Catch),
    )
    search_trigger: bool = _field(False, "The same as --search trigger.")
    folds: int = _field(5, "Of the cross-validation.", (2, MAX_FOLDS))
    seed: int = _field(0, "For folds and intervals.", (0, math.inf))
    max_needless_s_per_hour: float | None = _field(
        None,
        "A ceiling on needless time.  [default: false stops x (hold + 5)]",
        (0, 3600),
    )
    growing: bool = _field(
        False, "Keep the bound valid however often this is run as events come in."
    )
    search: tuple[str, ...] = _field(
        (), f"Also choose any of {', '.join(SEARCHES)}, joined by commas.", words=SEARCHES
    )

    def __post_init__(self) -> None:
        for name, requirement in REQUIREMENTS.items():
            if requirement.is_list:
                object.__setattr__(self, name, requirement.listed(name, getattr(self, name)))
            else:
                requirement.check(name, getattr(self, name))

    @property
    def searched(self) -> tuple[str, ...]:
        """What is chosen besides the thresholds."""
        asked = (*self.search, "trigger") if self.search_trigger else self.search
        return tuple(each for each in SEARCHES if each in asked)

    @property
    def by_cost(self) -> bool:
        return self.cost_miss is not None or self.cost_false_stop is not None

    @property
    def has_ceiling(self) -> bool:
        return self.max_false_stops_per_hour is not None or self.max_needless_s_per_hour is not None

    def without_ceiling(self) -> Requirements:
        return replace(self, max_false_stops_per_hour=None, max_needless_s_per_hour=None)

    @property
    def held(self) -> bool:
        return self.catch == "held"

    @property
    def averaged(self) -> bool:
        return self.independent == "recording-averages"

    @property
    def by_recording(self) -> bool:
        return self.averaged or self.independent == "recordings"

    @property
    def units(self) -> str:
        """What the certificate counts, as a word."""
        return "recordings" if self.by_recording else self.independent

    def merit(self, counts: Counts[Amount]) -> Amount:
        """What tuning maximises: F-beta, or minus the expected cost of a frame."""
        if not self.by_cost:
            return counts.f_beta(self.beta)
        return -counts.cost(self.cost_miss or 1, self.cost_false_stop or 1)


def deadline_for(policy: Policy, deadline_s: float, given: bool = True) -> float:
    """A stopping path is long enough only for a catch within ``reaction_s``."""
    if not (policy.follows_robot and policy.robot) or deadline_s <= policy.robot.reaction_s:
        return deadline_s
    if given:
        raise InputError(
            f"--deadline-s is {deadline_s:g}, and the stopping path allows only "
            f"{policy.robot.reaction_s:g} s to react; lower it, or raise robot.reaction_s"
        )
    return policy.robot.reaction_s


REQUIREMENTS: dict[str, Requirement] = {
    each.name: each.metadata["requirement"] for each in fields(Requirements)
}
