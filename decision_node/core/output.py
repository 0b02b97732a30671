"""From decision to output: the latch, the bypass and shadow mode."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from decision_node.core.decision import SIGHTINGS, Cause, Decision
from decision_node.core.inputs import Action, Command, Input


class Output(NamedTuple):
    """What is published: on ``~/stop``, or in shadow mode on ``~/shadow_stop``."""

    stop: bool
    latched: bool = False
    bypassed: bool = False
    shadow: bool = False


# Looking one up is quicker than building it, on the way to the brakes.
_OUTPUTS = {flags: Output(*flags) for flags in product((False, True), repeat=4)}


@dataclass(slots=True)
class OutputStage:
    latch: bool = False
    bypass_ns: int = 0
    """How long a bypass lasts; 0 refuses every bypass."""
    shadow: bool = False
    latched: bool = False
    bypass_ends_ns: int | None = None
    has_continued: bool = False

    def step(self, item: Input, decision: Decision) -> Output:
        action = item.action if isinstance(item, Command) else None
        if action is not None:
            self._obey(action, item.ros_ns)
        # A clock that cannot be trusted could keep a bypass open for ever.
        if self.bypass_ends_ns is not None and (
            item.ros_ns >= self.bypass_ends_ns or Cause.CLOCK in decision.causes
        ):
            self.bypass_ends_ns = None

        bypassed = self.bypass_ends_ns is not None
        stop = not SIGHTINGS.issuperset(decision.causes) if bypassed else bool(decision.causes)
        if not stop:
            self.has_continued = True
            self.latched = self.latched and action is not Action.RESET
        elif self.latch and self.has_continued:
            self.latched = True
        return _OUTPUTS[stop or self.latched, self.latched, bypassed, self.shadow]

    def snapshot(self) -> dict[str, Any]:
        """The whole state, under the keys that rollouts store."""
        return {
            "latch": self.latch,
            "bypass_ns": self.bypass_ns,
            "shadow": self.shadow,
            "latched": self.latched,
            "bypass_ends_ns": self.bypass_ends_ns,
            "has_continued": self.has_continued,
        }

    @classmethod
    def restore(cls, snapshot: dict[str, Any]) -> OutputStage:
        snapshot = cls().snapshot() | snapshot
        return cls(
            latch=snapshot["latch"],
            bypass_ns=snapshot["bypass_ns"],
            shadow=snapshot["shadow"],
            latched=snapshot["latched"],
            bypass_ends_ns=snapshot["bypass_ends_ns"],
            has_continued=snapshot["has_continued"],
        )

    def _obey(self, action: Action, ros_ns: int) -> None:
        if action is Action.BYPASS:
            self.bypass_ends_ns = ros_ns + self.bypass_ns
        elif action is Action.END_BYPASS:
            self.bypass_ends_ns = None
