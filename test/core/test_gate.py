import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from decision_node.core.gate import ZERO, Gate, Limits, State, Velocity
from decision_node.core.units import NS_PER_MS

FORWARD = Velocity(x=1.0, yaw=0.5)
BACK = Velocity(x=-1.0, y=0.3, yaw=0.5)
TIMEOUT_MS, HOLD_MS, DISCOVERY_MS, TICK_MS = 200, 1200, 3000, 20


class Bench:
    """A gate with a clock in milliseconds, which ticks as it does on a robot."""

    def __init__(self, ramp_ms=0, reverse_mps=0.0, just_started=False):
        spans_ns = (ms * NS_PER_MS for ms in (TIMEOUT_MS, HOLD_MS, ramp_ms))
        self.gate = Gate(Limits(*spans_ns, reverse_mps, DISCOVERY_MS * NS_PER_MS), 0)
        self.ms = 0
        if not just_started:
            self.run(DISCOVERY_MS + HOLD_MS + TICK_MS, stop=True)
            self.run(TIMEOUT_MS)

    def hear(self, stop, publishers=1):
        return self.gate.heartbeat(self.ms * NS_PER_MS, stop, publishers)

    def decide(self, only_hazard, stopping_path=False):
        return self.gate.decision(self.ms * NS_PER_MS, only_hazard, stopping_path)

    def drive(self, wanted=FORWARD):
        return self.gate.command(self.ms * NS_PER_MS, wanted)

    def run(self, ms, stop=None, publishers=1):
        """Tick for so long, with a heartbeat at each tick unless ``stop`` is None."""
        sent = []
        for _ in range(ms // TICK_MS):
            self.ms += TICK_MS
            sent.append(self.gate.tick(self.ms * NS_PER_MS))
            if stop is not None:
                self.hear(stop, publishers)
        return sent


@pytest.fixture
def reversing():
    bench = Bench(reverse_mps=0.1)
    bench.hear(True)
    bench.decide(True)
    assert bench.drive(BACK) == Velocity(x=-0.1)
    return bench


def test_zero_is_sent_before_the_first_heartbeat():
    bench = Bench(just_started=True)
    assert set(bench.run(1000)) == {ZERO}
    assert bench.drive() == ZERO


def test_a_stop_sends_zero_at_once_and_keeps_sending_it():
    bench = Bench()
    bench.hear(False)
    assert bench.drive() == FORWARD
    assert bench.hear(True) == ZERO
    assert set(bench.run(1000, stop=True)) == {ZERO}


def test_silence_closes_the_gate_at_the_timeout():
    bench = Bench()
    bench.hear(False)
    assert bench.run(TIMEOUT_MS) == [None] * 9 + [ZERO]


def test_release_by_the_only_publisher_is_prompt_and_replays_nothing():
    bench = Bench()
    bench.hear(True)
    bench.drive()
    assert bench.hear(False) is None
    assert set(bench.run(100, stop=False)) == {None}
    assert bench.drive() == FORWARD


def test_speed_ramps_up_after_every_release():
    bench = Bench(ramp_ms=400)
    for _ in range(2):
        bench.hear(False)
        bench.run(100, stop=False)
        assert bench.drive() == Velocity(x=0.25, yaw=0.125)
        bench.run(300, stop=False)
        assert bench.drive() == FORWARD
        bench.hear(True)


def test_a_slow_publishers_stop_wins_over_a_fast_continue_without_flicker():
    bench = Bench()
    for _ in range(3):
        bench.hear(True, publishers=2)
        assert set(bench.run(1000, stop=False, publishers=2)) == {ZERO}
    bench.run(HOLD_MS - 1000, stop=False, publishers=2)
    assert bench.drive() == FORWARD


@pytest.mark.parametrize("discovered_ms", [0, 100, 1000, 4000])
@pytest.mark.parametrize("spoke_ms", [20, 500, 1000])
def test_a_gate_that_starts_under_a_held_button_never_opens(discovered_ms, spoke_ms):
    bench = Bench(just_started=True)
    sent = bench.run(3000) + bench.run(discovered_ms, stop=False)
    sent += bench.run(spoke_ms, stop=False, publishers=2)
    bench.hear(True, publishers=2)
    assert set(sent + bench.run(1000, stop=False, publishers=2)) == {ZERO}


def test_a_gate_opens_once_it_has_listened_to_every_publisher():
    bench = Bench(just_started=True)
    bench.hear(False)
    assert bench.run(DISCOVERY_MS + HOLD_MS, stop=False)[-2:] == [ZERO, None]
    assert bench.hear(False, publishers=2) == ZERO
    assert bench.run(HOLD_MS, stop=False, publishers=2)[-2:] == [ZERO, None]


def test_a_buttons_stop_may_have_been_lost_during_a_suspension():
    bench = Bench()
    bench.run(2 * HOLD_MS, stop=False, publishers=2)
    bench.ms += 5000
    bench.hear(False, publishers=2)
    assert set(bench.run(HOLD_MS, stop=False, publishers=2)) == {ZERO}


def test_a_newcomers_continue_cannot_take_back_a_stop():
    bench = Bench()
    bench.hear(True)
    assert bench.hear(False, publishers=2) == ZERO


def test_a_stop_outlasts_a_publisher_that_left_after_saying_it():
    bench = Bench()
    bench.hear(True, publishers=2)
    assert set(bench.run(HOLD_MS - TICK_MS, stop=False)) == {ZERO}


def test_what_queued_up_during_a_suspension_moves_nothing():
    bench = Bench(reverse_mps=0.1)
    bench.hear(False)
    bench.ms += 5000
    assert [bench.hear(False), bench.drive(), bench.decide(True), bench.drive(BACK)] == [ZERO] * 4
    assert set(bench.run(TIMEOUT_MS)) == {ZERO}
    bench.hear(True)
    assert bench.drive(BACK) == ZERO
    bench.hear(False)
    assert bench.drive() == FORWARD


def test_reverse_is_off_unless_asked_for():
    bench = Bench()
    bench.hear(True)
    bench.decide(True)
    assert bench.drive(BACK) == ZERO


def test_reverse_passes_nothing_else(reversing):
    assert reversing.drive(Velocity(x=-0.05)) == Velocity(x=-0.05)
    assert reversing.drive(FORWARD) == reversing.drive(Velocity(yaw=1.0)) == ZERO


def test_reversing_is_not_chopped_by_zeros_but_ends_when_commands_do(reversing):
    assert reversing.run(TIMEOUT_MS, stop=True) == [None] * 9 + [ZERO]


def test_another_cause_ends_reversing_at_once(reversing):
    assert reversing.decide(False) == reversing.drive(BACK) == ZERO


def test_a_swap_to_a_stopping_path_ends_reversing_at_once_and_for_good(reversing):
    for _ in range(3):
        assert reversing.decide(True, stopping_path=True) == reversing.drive(BACK) == ZERO
        assert set(reversing.run(1000, stop=True)) == {ZERO}


def test_a_stop_that_is_heard_before_its_decision_does_not_inherit_the_last_one(reversing):
    reversing.hear(False)
    assert reversing.hear(True) == reversing.drive(BACK) == ZERO
    reversing.decide(True)
    assert reversing.drive(BACK) == Velocity(x=-0.1)


def test_a_decision_that_is_heard_after_its_stop_ended_does_not_explain_the_next(reversing):
    reversing.hear(False)
    reversing.decide(True)
    assert reversing.hear(True) == reversing.drive(BACK) == ZERO


def test_a_second_publisher_ends_reversing_at_once(reversing):
    assert reversing.hear(True, publishers=2) == reversing.drive(BACK) == ZERO


def test_reverse_needs_a_fresh_decision(reversing):
    reversing.run(1000 + TIMEOUT_MS, stop=True)
    assert reversing.drive(BACK) == ZERO


def test_a_decision_from_before_a_silence_does_not_allow_reverse(reversing):
    reversing.run(TIMEOUT_MS)
    reversing.hear(True)
    assert reversing.drive(BACK) == ZERO


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize("axis", Velocity._fields)
def test_a_command_that_is_not_finite_is_zero(axis, value):
    bench = Bench()
    bench.hear(False)
    assert bench.drive(FORWARD._replace(**{axis: value})) == ZERO


STEPS = st.one_of(
    st.tuples(st.just("hear"), st.booleans(), st.sampled_from([1, 1, 1, 0, 2])),
    st.tuples(st.just("decide"), st.booleans()),
    st.tuples(st.just("run"), st.sampled_from([20, 100, 180, 200, 1200]), st.booleans()),
    st.tuples(st.just("run"), st.sampled_from([20, 180, 200])),
    st.tuples(st.just("suspend"), st.sampled_from([TIMEOUT_MS, 3000])),
)


@given(st.lists(STEPS, max_size=30), st.sampled_from([0, 300]), st.floats(-2, 2))
def test_the_robot_moves_only_on_evidence(steps, ramp_ms, speed):
    bench = Bench(ramp_ms, reverse_mps=0.1)
    never = -math.inf
    stop, heard, shared_stop, hazard, resumed = True, never, never, never, never
    for name, *arguments in steps:
        if name == "suspend":
            resumed = bench.ms = bench.ms + arguments[0]
        else:
            getattr(bench, name)(*arguments)
        if name == "hear":
            stop, heard = arguments[0], bench.ms
            shared_stop = bench.ms if stop and arguments[1] != 1 else shared_stop
        elif name == "run" and len(arguments) == 2:
            stop, heard = arguments[1], bench.ms
        elif name == "decide":
            hazard = bench.ms if arguments[0] else never

        sent = bench.drive(Velocity(x=speed, yaw=1.0))
        if bench.gate.state not in (State.OPEN, State.REVERSE):
            assert sent == bench.gate.tick(bench.ms * NS_PER_MS) == ZERO
        if sent == ZERO:
            continue
        assert bench.ms - heard < TIMEOUT_MS <= heard - resumed
        assert bench.ms - shared_stop >= HOLD_MS
        assert abs(sent.x) <= abs(speed) and sent.x * speed >= 0
        if stop:
            assert bench.ms - hazard < 1000 + TIMEOUT_MS
            assert sent == Velocity(x=sent.x) and -0.1 <= sent.x < 0
