import json
import math

import pytest

from decision_node.core.decision import Cause
from decision_node.core.inputs import Drive, Fault, Frame, Recheck, Swap, Tick, Twist, Verdict
from decision_node.core.machine import Machine
from decision_node.core.policy import Band, Pending, Policy, Trigger
from test.support.policies import make_policy, make_source

MS = 1_000_000
EPOCH_MS = 1_000_000
CLEAR, DOUBTFUL, HAZARD = 0.1, 0.4, 0.9


class Script:
    """Drives a machine in milliseconds, and answers with the causes as words."""

    def __init__(self, policy=None, **values):
        self.machine = Machine(policy or make_policy(**values))
        self.steady_ms = 0

    def step(self, kind, ms, *values, steady_ms=None):
        self.steady_ms = max(ms, self.steady_ms) if steady_ms is None else steady_ms
        decision = self.machine.step(kind((EPOCH_MS + ms) * MS, self.steady_ms * MS, *values))
        return " ".join(cause.word for cause in decision.causes)

    def frame(self, ms, score, stamp_ms=None, source="front"):
        stamp_ns = (EPOCH_MS + (ms if stamp_ms is None else stamp_ms)) * MS
        return self.step(Frame, ms, source, stamp_ns, score)

    def frames(self, first_ms, scores, **options):
        return [self.frame(first_ms + 100 * i, score, **options) for i, score in enumerate(scores)]

    def tick(self, ms, **options):
        return self.step(Tick, ms, **options)

    def verdict(self, ms, stamp_ms, score):
        return self.step(Verdict, ms, "front", (EPOCH_MS + stamp_ms) * MS, score)


def running(**values):
    script = Script(**{"hold_s": 0.2, **values})
    assert script.frames(-400, [CLEAR] * 5)[-1] == ""
    return script


def banded(pending=Pending.STOP, **values):
    return running(source=make_source(band=Band(0.3, 0.2, 0.8, pending)), **values)


def test_startup_lasts_until_a_clear_scene():
    script = Script(hold_s=0)
    assert script.tick(0) == script.tick(5000) == "startup"
    assert script.frames(5100, [HAZARD, CLEAR]) == ["startup hazard", ""]


def drive(script, ms, score, fault=None):
    return script.step(Drive, ms, Twist(1.0), (Recheck("front", score, score, fault),))


def test_a_command_can_start_a_stop_and_never_ends_one():
    script = running()
    assert [drive(script, 10, CLEAR), drive(script, 20, HAZARD)] == ["", "hazard"]
    assert [script.frame(100, CLEAR), drive(script, 250, CLEAR)] == ["hazard", "hazard"]
    assert script.frame(260, CLEAR) == ""


def test_a_command_towards_something_in_the_band_waits_for_a_frame_to_ask_about():
    assert drive(banded(Pending.WAIT), 10, DOUBTFUL) == "escalation"


def test_a_scenes_fault_keeps_its_cause_from_a_frame_or_a_command():
    assert drive(running(), 10, math.nan, Cause.STALE) == "stale"
    script = running()
    fields = Frame(0, 0, "front", None, math.nan, fault=Cause.OVERLOAD)[2:]
    assert script.step(Frame, 10, *fields) == "overload startup"
    assert script.frames(100, [CLEAR] * 3) == ["overload", "overload", ""]


def test_a_score_at_the_threshold_is_positive():
    assert running(hold_s=0).frames(100, [0.5, math.nextafter(0.5, 0)]) == ["hazard", ""]


def test_hold_ends_at_the_first_good_frame_a_hold_later():
    assert running().frames(100, [HAZARD, CLEAR, CLEAR]) == ["hazard", "hazard", ""]


def test_a_timer_never_releases_a_stop():
    script = running(hold_s=0.05)
    script.frame(100, HAZARD)
    assert script.tick(300) == "hazard"


def test_late_frame_never_releases_a_stop():
    script = running(hold_s=0)
    script.frame(100, HAZARD)
    assert script.frame(300, CLEAR, stamp_ms=199) == "hazard"
    assert script.frame(300, CLEAR, stamp_ms=200) == ""


def test_late_positive_frame_stops_at_once_despite_the_debounce():
    script = running(trigger=Trigger(3, 3))
    assert script.frame(200, HAZARD, stamp_ms=50) == "hazard"


def test_debounce_needs_k_of_the_last_n():
    script = running(trigger=Trigger(2, 3), hold_s=0)
    scores = [HAZARD, CLEAR, CLEAR, HAZARD, CLEAR, HAZARD, CLEAR]
    assert script.frames(100, scores) == ["", "", "", "", "", "hazard", ""]


def test_debounced_robot_does_not_start_towards_a_person_it_can_see():
    script = Script(trigger=Trigger(2, 3), hold_s=0)
    assert script.frames(0, [HAZARD, CLEAR, CLEAR]) == ["startup", "startup", ""]


def test_silence_is_stale_and_ends_a_hold_after_frames_return():
    script = running()
    assert [script.tick(300), script.tick(301)] == ["", "stale"]
    assert script.frames(1000, [CLEAR] * 3) == ["stale", "stale", ""]


def test_frozen_camera_is_stale_however_long_it_lasts():
    script = running()
    causes = script.frames(100, [CLEAR] * 200, stamp_ms=0)
    assert set(causes[3:]) == {"stale"}


@pytest.mark.parametrize("score", [math.nan, math.inf, -0.1, 1.1])
def test_invalid_score_stops_until_a_hold_later(score):
    script = running()
    assert script.frames(100, [score, CLEAR, CLEAR]) == ["invalid startup", "invalid", ""]


def test_fault_empties_the_window():
    script = running(trigger=Trigger(2, 3), hold_s=0)
    script.step(Fault, 50, Cause.OVERLOAD)
    assert script.frames(100, [HAZARD, CLEAR, CLEAR]) == ["startup", "startup", ""]


@pytest.mark.parametrize("stamp_ms", [121, 10**9, -20_000, -EPOCH_MS])
def test_foreign_stamp_is_a_clock_fault_that_ends_by_itself(stamp_ms):
    script = running(hold_s=0)
    assert script.frame(100, CLEAR, stamp_ms) == "clock startup"
    assert script.frame(110, CLEAR) == ""


def test_stamp_20_ms_ahead_is_tolerated():
    assert running().frame(100, CLEAR, stamp_ms=120) == ""


def test_jump_back_stops_and_ends_by_itself():
    script = running()
    assert script.tick(-60_000) == "clock startup"
    assert script.frames(-59_900, [CLEAR] * 2) == ["clock", ""]


def test_jump_forward_cannot_cut_a_hold_short():
    script = running()
    script.frame(100, HAZARD)
    assert script.frames(60_000, [CLEAR] * 3) == ["stale", "stale", ""]


def test_standstill_stops_after_a_second_and_no_frame_ends_it():
    script = running(hold_s=0)
    assert script.tick(0, steady_ms=999) == ""
    assert script.tick(0, steady_ms=1000) == "clock startup"
    assert script.frame(0, CLEAR, stamp_ms=10) == "clock startup"
    assert script.frame(20, CLEAR) == ""


def test_every_source_must_give_evidence():
    script = Script(Policy({"front": make_source(), "rear": make_source("/rear")}, hold_s=0))
    assert script.frame(0, CLEAR) == "startup"
    assert script.frame(10, HAZARD, source="rear") == "startup hazard"
    assert script.frame(20, CLEAR) == "startup hazard"
    assert script.machine.decision.source == "rear"
    assert script.frame(30, CLEAR, source="rear") == ""


def test_shutdown_is_final():
    script = running(hold_s=0)
    script.step(Fault, 10, Cause.SHUTDOWN)
    assert script.frames(100, [CLEAR] * 2) == ["shutdown"] * 2


def test_swap_stops_until_the_new_policy_has_seen_a_clear_scene():
    script = running()
    assert script.step(Swap, 10, make_policy(make_source(threshold=0.2), hold_s=0)) == "startup"
    assert script.frames(100, [0.3, CLEAR]) == ["startup hazard", ""]


def test_renaming_a_source_keeps_its_hold():
    script = running()
    script.frame(100, HAZARD)
    script.step(Swap, 110, Policy({"nose": make_source()}, hold_s=0.2))
    assert script.frames(200, [CLEAR] * 2, source="nose") == ["hazard", ""]


@pytest.mark.parametrize("holds_s", [[0.5], [0], [0.5, 0.1], [10, 30]])
@pytest.mark.parametrize("name", ["front", "nose"])
def test_swap_never_shortens_a_running_hold(holds_s, name):
    script = running(hold_s=30)
    script.frame(100, HAZARD)
    for hold_s in holds_s:
        script.step(Swap, 100, Policy({name: make_source()}, hold_s=hold_s))
    assert script.machine.hold_left_ns() == 30_000 * MS
    assert script.frames(200, [CLEAR] * 300, source=name) == ["hazard"] * 299 + [""]


def test_a_later_hazard_has_the_new_policys_hold():
    script = running(hold_s=1)
    script.frame(100, HAZARD)
    script.step(Swap, 100, make_policy(hold_s=0.2))
    assert script.frames(200, [CLEAR] * 10 + [HAZARD, CLEAR, CLEAR])[-4:] == [
        *("", "hazard", "hazard", "")
    ]


@pytest.mark.parametrize("hold_s", [0, 30])
def test_a_fault_may_bring_its_own_hold(hold_s):
    script = running(hold_s=hold_s)
    script.step(Fault, 0, Cause.STARTUP, None, 300 * MS)
    assert script.frames(100, [CLEAR] * 3) == ["startup", "startup", ""]


def count(script, ms, stamp_ms=None):
    return script.step(Frame, ms, "front", (EPOCH_MS + (stamp_ms or ms)) * MS, 0.0, True)


def test_counts_that_outrun_the_boxes_defeat_neither_the_trigger_nor_the_watchdog():
    script = Script(trigger=Trigger(3, 3), hold_s=0, latency_budget_ms=1000)
    assert count(script, 0) == count(script, 100) == ""
    late = [script.frame(ms, CLEAR, stamp_ms=ms - 800) for ms in range(200, 900, 100)]
    assert set(late) == {""}
    assert count(script, 900) == ""
    late = [script.frame(ms, HAZARD, stamp_ms=ms - 800) for ms in (1000, 1100, 1200)]
    assert late == ["", "", "hazard"]


def test_a_count_cannot_take_back_detections_of_its_own_stamp_or_a_later_one():
    script = running(trigger=Trigger(2, 2), hold_s=0)
    count(script, 100)
    assert script.frame(110, HAZARD, stamp_ms=100) == ""
    assert (
        script.frame(200, HAZARD) == count(script, 210, 200) == count(script, 220, 190) == "hazard"
    )
    assert count(script, 300) == ""


def test_deadline_is_the_first_moment_at_which_a_tick_stops():
    machine = running().machine
    deadline_ns = machine.deadline_ns()
    assert not machine.step(Tick(deadline_ns - 1, 1)).stop
    assert machine.step(Tick(deadline_ns, 2)).reason is Cause.STALE
    assert machine.deadline_ns() is None


def test_snapshot_survives_json():
    script = banded()
    script.frames(100, [HAZARD, DOUBTFUL])
    snapshot = script.machine.snapshot()
    assert Machine(script.machine.policy, json.loads(json.dumps(snapshot))).snapshot() == snapshot


def test_clear_verdict_releases_without_the_hold():
    script = banded()
    assert script.frame(100, DOUBTFUL) == "escalation"
    assert script.verdict(150, 100, 0.1) == ""


@pytest.mark.parametrize(
    ("score", "cause", "positive"),
    [(0.8, "hazard", True), (0.2, "escalation", True), (math.nan, "escalation", False)],
)
def test_any_other_verdict_stops_through_the_hold(score, cause, positive):
    script = banded()
    script.frame(100, DOUBTFUL)
    assert script.verdict(100, 100, score) == cause
    assert script.machine.decision.positive is positive
    assert script.frames(200, [CLEAR] * 2) == [cause, ""]


def test_waiting_lasts_no_longer_than_the_budget_and_a_late_clear_is_ignored():
    script = banded(Pending.WAIT)
    assert script.frame(100, DOUBTFUL, stamp_ms=60) == script.tick(160) == ""
    assert script.tick(161) == script.verdict(170, 60, 0.0) == "escalation"


def test_waiting_keeps_a_previous_stop():
    script = banded(Pending.WAIT, hold_s=0)
    assert script.frames(100, [HAZARD, DOUBTFUL]) == ["hazard", "escalation"]
    assert script.verdict(210, 200, 0.0) == ""


def test_verdict_clears_only_its_own_frame():
    script = banded()
    script.frame(100, DOUBTFUL)
    script.frame(130, DOUBTFUL)
    assert script.verdict(140, 130, 0.0) == script.verdict(150, 130, 0.0) == "escalation"
    assert script.verdict(160, 100, 0.0) == ""


def test_verdict_never_clears_another_cause():
    script = banded()
    script.frames(100, [HAZARD, DOUBTFUL])
    assert script.verdict(299, 200, 0.0) == "hazard"


def test_hazard_verdict_counts_after_a_newer_clear_frame():
    script = banded()
    script.frame(100, DOUBTFUL)
    script.frame(130, CLEAR)
    assert script.verdict(150, 100, 1.0) == "hazard"


def test_robot_can_start_in_a_scene_that_only_the_verifier_clears():
    script = Script(source=make_source(band=Band(0.3, 0.2, 0.8)))
    script.frame(0, DOUBTFUL)
    assert script.verdict(10, 0, 0.0) == "startup"
    script.frame(100, DOUBTFUL)
    assert script.verdict(110, 100, 0.0) == ""


def test_late_frame_in_the_band_stops_unasked():
    script = banded(Pending.WAIT)
    assert script.frame(200, DOUBTFUL, stamp_ms=50) == "escalation"
    assert not script.machine.awaits("front", (EPOCH_MS + 50) * MS)


def test_waits_that_overlap_neither_keep_a_stop_nor_hold_up_the_start():
    script = Script(source=make_source(band=Band(0.3, 0.2, 0.8, Pending.WAIT)), hold_s=0)

    def overlap(first_ms):
        script.frame(first_ms, DOUBTFUL)
        for ms in range(first_ms + 30, first_ms + 150, 30):
            script.frame(ms, DOUBTFUL)
            causes = script.verdict(ms + 20, ms - 30, 0.0)
        script.verdict(ms + 25, ms, 0.0)
        return causes

    assert overlap(0) == ""
    assert script.frame(150, HAZARD) == "hazard"
    assert overlap(180) == ""


def test_verdict_on_a_frame_from_before_a_fault_shows_no_clear_scene():
    script = banded(hold_s=0)
    script.frame(100, DOUBTFUL)
    script.step(Fault, 110, Cause.OVERLOAD)
    script.verdict(120, 100, 0.0)
    assert script.frame(130, DOUBTFUL) == "startup escalation"
