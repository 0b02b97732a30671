"""The simulations print their figures under ``pytest -s``; docs/results.md quotes them."""

import random
import statistics

import pytest

from decision_node.core.units import NS_PER_HOUR, NS_PER_S
from decision_node.health.alarm import AlarmState, RateAlarm


def first_alarm_h(alarm, rng, per_hour, start_h, end_h, burst=1):
    """Evidence peaks as an episode begins, so checking then is checking all the time."""
    now_ns = round(start_h * NS_PER_HOUR)
    while (now_ns := now_ns + round(rng.expovariate(per_hour) * NS_PER_HOUR)) < end_h * NS_PER_HOUR:
        for _ in range(rng.randint(1, burst)):
            alarm.observe(now_ns, True)
            if alarm.rate(now_ns).alarm:
                return now_ns / NS_PER_HOUR
            alarm.observe(now_ns + NS_PER_S, False)
            now_ns += 4 * NS_PER_S
    return None


def test_stops_under_five_seconds_apart_are_one_episode():
    alarm = RateAlarm(None, 0)
    for start_s, end_s in [(0, 20), (24, 25), (29, 70), (75, 76)]:
        alarm.observe(start_s * NS_PER_S, True)
        alarm.observe(start_s * NS_PER_S + 1, True)
        alarm.observe(end_s * NS_PER_S, False)
    assert alarm.rate(100 * NS_PER_S) == AlarmState(episodes=2, last_hour=2)
    assert alarm.rate(3601 * NS_PER_S) == AlarmState(episodes=2, last_hour=1)


def test_an_endless_chain_of_stops_is_an_episode_every_half_minute():
    alarm = RateAlarm(3, 0)
    for second in range(0, 600, 3):
        alarm.mark(second * NS_PER_S)
    state = alarm.rate(600 * NS_PER_S)
    assert (state.episodes, state.alarm) == (20, True)


@pytest.mark.parametrize("budget", [None, 0])
def test_without_a_budget_there_is_no_alarm(budget):
    alarm = RateAlarm(budget, 0)
    for minute in range(100):
        alarm.mark(minute * 60 * NS_PER_S)
    assert alarm.rate(6000 * NS_PER_S) == AlarmState(episodes=100, last_hour=59)


@pytest.mark.parametrize("burst", [1, 5])
def test_on_budget_at_most_five_percent_of_runs_alarm_in_a_thousand_hours(burst):
    rng, runs = random.Random(burst), 400
    alarms = [first_alarm_h(RateAlarm(1, 0), rng, 1, 0, 1000, burst) for _ in range(runs)]
    share = 1 - alarms.count(None) / runs
    print(f"bursts of up to {burst}: false alarms in {share:.1%} of {runs} runs")
    assert share <= 0.05


@pytest.mark.parametrize(
    ("budget", "quiet_h", "rise", "limit_h"),
    [(1, 0, 2, 25), (1, 1000, 2, 40), (10, 0, 2, 3), (10, 1000, 2, 5), (1, 1000, 10, 1.5)],
)
def test_a_rise_is_detected_even_after_a_long_time_with_no_stop(budget, quiet_h, rise, limit_h):
    rng = random.Random(0)
    delays_h = [
        first_alarm_h(RateAlarm(budget, 0), rng, rise * budget, quiet_h, quiet_h + 500) - quiet_h
        for _ in range(400)
    ]
    median_h, slow_h = statistics.median(delays_h), statistics.quantiles(delays_h, n=20)[-1]
    print(f"{rise} x {budget}/h after {quiet_h} h: median {median_h:.1f} h, p95 {slow_h:.1f} h")
    assert median_h < limit_h


def test_the_alarm_ends_soon_after_its_cause():
    alarm = RateAlarm(1, 0)
    for minute in range(1, 6000):
        alarm.mark(minute * 60 * NS_PER_S)
    assert alarm.rate(100 * NS_PER_HOUR).alarm
    assert not alarm.rate(105 * NS_PER_HOUR).alarm


def test_reading_every_second_gives_the_evidence_of_reading_rarely():
    often, rarely = RateAlarm(2, 0), RateAlarm(2, 0)
    for second in range(1, 7201):
        often.rate(second * NS_PER_S)
        if second % 900 == 0:
            often.mark(second * NS_PER_S)
            rarely.mark(second * NS_PER_S)
    end_ns = 2 * NS_PER_HOUR
    assert often.rate(end_ns).evidence == pytest.approx(rarely.rate(end_ns).evidence, rel=0.01)
