"""How often a tuned policy's true event recall falls under the floor, in a simulation.

Each trial draws walk-ins whose frames are correlated, lets the product's tuner pick a policy at a
floor of 0.95, and computes that policy's true recall exactly. The deadline is 0, so that true
event recall and true frame recall are one number and both rules are judged alike. Beta is 1 and
clear frames overlap the hazards, so the floor binds. The limit is 5% plus two standard errors.
"""

from __future__ import annotations

from bench.figures import Figures
from test.support.walk_ins import FAILURE_LIMIT, failure_rates


def main() -> None:
    figures, limit = (
        Figures("Trials with true recall under the floor"),
        round(100 * FAILURE_LIMIT, 1),
    )
    for events in (59, 300, 1000):
        rates = failure_rates(events)
        figures.at_most(f"{events} events, certified", 100 * rates.certified, limit, "%")
        figures.note(f"{events} events, floors alone", 100 * rates.plain, "%")
    for recordings in (10, 60):
        rate = failure_rates(300, recordings, alike=0.5).certified
        figures.note(f"300 events of {recordings} recordings, as events", 100 * rate, "%")
    rate = failure_rates(300, 60, alike=0.5, independent="recordings").certified
    figures.at_most("300 events of 60 recordings, as recordings", 100 * rate, limit, "%")
    figures.finish()


if __name__ == "__main__":
    main()
