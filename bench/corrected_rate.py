"""How often the 95% interval of a judge's corrected false-stop rate holds the true rate.

Each row is 2,000 seeded trials, less those whose sample met no stop and so gave no rate.
"""

from __future__ import annotations

from bench.figures import Figures
from test.support.judged_stops import CASES, coverage

TRIALS = 2000


def main() -> None:
    figures = Figures("Coverage of the corrected rate's 95% interval")
    for name, case in CASES.items():
        found = coverage(case, TRIALS)
        figures.at_least(name, 100 * found.covered, 93, "%")
        figures.note("  the judge uncorrected", 100 * found.judge_alone, "%")
        figures.note("  the interval's width, over the true rate", found.width, "x")
    figures.finish()


if __name__ == "__main__":
    main()
