"""How every benchmark prints its figures and judges its targets."""

from __future__ import annotations

import sys
from typing import NoReturn

from decision_node.reports.terminal import say, table


class Figures:
    """Collects one benchmark's rows. ``finish`` prints them and exits 1 if a target was missed."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._rows: list[tuple[str, str, str, str]] = []

    def note(self, name: str, value: float, unit: str = "") -> None:
        self._add(name, value, unit, "", "")

    def at_most(self, name: str, value: float, limit: float, unit: str = "x") -> None:
        self._add(name, value, unit, f"<= {limit:g}", "met" if value <= limit else "MISSED")

    def at_least(self, name: str, value: float, limit: float, unit: str = "x") -> None:
        self._add(name, value, unit, f">= {limit:g}", "met" if value >= limit else "MISSED")

    def finish(self) -> NoReturn:
        say(self._title, "bold")
        table(("figure", "measured", "target", ""), self._rows)
        sys.exit(any(verdict == "MISSED" for *_, verdict in self._rows))

    def _add(self, name: str, value: float, unit: str, target: str, verdict: str) -> None:
        shown = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
        self._rows.append((name, f"{shown} {unit}".strip(), target, verdict))
