import pytest

from decision_node.core.decision import CONTINUE, SIGHTINGS, Cause, Decision
from decision_node.core.inputs import Action, Command, Tick
from decision_node.core.output import OutputStage

HAZARD = Decision((Cause.HAZARD,))


def stops(stage, decision, action=None, ns=0):
    return stage.step(Command(ns, ns, action) if action else Tick(ns, ns), decision).stop


def test_latch_keeps_a_stop_until_a_reset_with_no_cause_active():
    stage = OutputStage(latch=True)
    assert not stops(stage, CONTINUE)
    assert stops(stage, HAZARD)
    assert stops(stage, HAZARD, Action.RESET)
    assert stops(stage, CONTINUE)
    assert not stops(stage, CONTINUE, Action.RESET)


def test_the_first_startup_does_not_latch():
    stage = OutputStage(latch=True)
    assert stops(stage, Decision((Cause.STARTUP,)))
    assert not stops(stage, CONTINUE)


def test_bypass_expires_by_itself():
    stage = OutputStage(bypass_ns=100)
    assert not stops(stage, HAZARD, Action.BYPASS)
    assert not stops(stage, HAZARD, ns=99)
    assert stops(stage, HAZARD, ns=100)


def test_bypass_is_off_unless_asked_for():
    assert stops(OutputStage(), HAZARD, Action.BYPASS)


@pytest.mark.parametrize("fault", sorted(set(Cause) - SIGHTINGS))
def test_bypass_never_overrides_a_fault(fault):
    assert stops(OutputStage(bypass_ns=100), Decision((fault, Cause.HAZARD)), Action.BYPASS)


def test_a_clock_fault_ends_a_bypass():
    stage = OutputStage(bypass_ns=100)
    stops(stage, HAZARD, Action.BYPASS, ns=1000)
    stops(stage, Decision((Cause.CLOCK,)))
    assert stops(stage, HAZARD)
