"""How often the 95% intervals of false stops and needless time hold the true rate.

Bursts begin as a Poisson process and have geometric sizes. Each row is 4,000 seeded trials.
"""

from __future__ import annotations

from bench.figures import Figures
from test.support.bursts import CASES, RARE_GIANTS, coverage

TRIALS = 4000


def main() -> None:
    figures = Figures("Coverage of the 95% intervals")
    for name, case in CASES.items():
        found = coverage(case, TRIALS)
        figures.at_least(f"{name}: false stops", 100 * found.false_stops, 93, "%")
        figures.at_least(f"{name}: needless time", 100 * found.needless_s, 93, "%")
        figures.note(f"{name}: a Poisson interval", 100 * found.poisson, "%")
    found = coverage(RARE_GIANTS, TRIALS)
    figures.note("10 bursts, of which one in 20 has 50 stops", 100 * found.false_stops, "%")
    figures.note("the same: needless time", 100 * found.needless_s, "%")
    figures.note("the same: a Poisson interval", 100 * found.poisson, "%")
    figures.finish()


if __name__ == "__main__":
    main()
