"""The gate as a real process, judged by what arrives on cmd_vel_out."""

import math
import signal

import pytest

from test.support.cli import refusal

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import Twist, TwistStamped, Vector3
from rclpy import create_node
from rclpy.qos import qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Bool

pytestmark = pytest.mark.ros

STOP = "decision_node/stop"
PERIOD_S = 0.02


class Rig:
    """A gate between a heartbeat and a driver, each silent while its value is None."""

    def __init__(self, ros, node="decision_node", **parameters):
        self.ros, self.stop, self.speed = ros, False, 1.0
        self.out = ros.listen(Twist, "cmd_vel_out", lambda twist: twist.linear.x)
        self._stops = ros.publisher(Bool, f"{node}/stop")
        if node != "decision_node":
            parameters["remap"] = [f"{STOP}:={node}/stop"]
        self._commands = ros.publisher(Twist, "cmd_vel_in")
        self.gate = ros.start("gate", discovery_s=0, **parameters)
        ros.every(PERIOD_S, self.publish)
        self.until_speed(1.0)

    def publish(self):
        if self.stop is not None:
            self._stops.publish(Bool(data=self.stop))
        if self.speed is not None:
            self._commands.publish(Twist(linear=Vector3(x=self.speed)))

    def until_speed(self, speed):
        start = len(self.out)
        self.ros.until(lambda: speed in self.out[start:], f"a speed of {speed}")

    def until_logged(self, words):
        self.ros.until(lambda: words in self.gate.log, words)

    def assert_stays_stopped(self, messages=30):
        self.ros.until(lambda: self.out[-10:] == [0.0] * 10, "a stop")
        assert set(self.ros.more(self.out, messages)) == {0.0}


def decide(ros, node, causes, values=None, topic="decision_node/decision"):
    """Publish ``causes[0]`` as the decision, with whatever ``values`` holds, again and again."""
    publisher = node.create_publisher(DiagnosticArray, topic, 10)

    def publish():
        pairs = {"causes": causes[0], **(values or {})}
        status = DiagnosticStatus(
            name=node.get_fully_qualified_name(),
            values=[KeyValue(key=key, value=value) for key, value in pairs.items()],
        )
        publisher.publish(DiagnosticArray(status=[status]))

    ros.every(0.1, publish)
    ros.until(publisher.get_subscription_count, "the gate to listen for decisions")
    return publisher


def test_zero_flows_before_any_heartbeat_or_command(ros):
    out = ros.listen(Twist, "cmd_vel_out")
    gate = ros.start("gate")
    assert ros.more(out, 10) == [Twist()] * 10
    assert f"no heartbeat on {ros.namespace}/{STOP}" in gate.log


def test_a_stop_brakes_without_commands_and_release_replays_none(ros):
    rig = Rig(ros)
    rig.stop, rig.speed = True, None
    rig.assert_stays_stopped()
    start, releases = len(rig.out), rig.gate.log.count("commands pass")
    rig.stop = False
    ros.until(lambda: rig.gate.log.count("commands pass") > releases, "the release")
    rig.speed = 0.5
    rig.until_speed(0.5)
    assert 1.0 not in rig.out[start:]


def test_silence_brakes_even_while_sim_time_is_paused(ros):
    clock = ros.publisher(Clock, "clock")
    ros.every(PERIOD_S, lambda: clock.publish(Clock()))
    rig = Rig(ros, use_sim_time=True, remap=["/clock:=clock"])
    rig.stop = None
    rig.assert_stays_stopped()
    rig.stop = False
    rig.until_speed(1.0)


def test_a_second_publishers_stop_wins_without_flicker(ros):
    rig = Rig(ros)
    button = ros.publisher(Bool, STOP, qos_profile_sensor_data)
    pressed = ros.every(0.3, lambda: button.publish(Bool(data=True)))
    rig.assert_stays_stopped(messages=100)
    pressed.cancel()
    rig.until_speed(1.0)


def test_a_gate_that_restarts_under_a_held_button_passes_nothing(ros):
    rig = Rig(ros)
    button, presses = ros.publisher(Bool, STOP), ros.listen(Bool, STOP, lambda m: m.data)
    pressed = ros.every(1.0, lambda: button.publish(Bool(data=True)))
    rig.assert_stays_stopped()
    start = len(rig.out)
    for _ in range(2):
        rig.gate.end()
        gate = rig.gate = ros.start("gate")
        ros.until(lambda gate=gate: "stopped: listening" in gate.log or "stopped\n" in gate.log)
        count = sum(presses)
        ros.until(lambda count=count: sum(presses) >= count + 5, "the gate to finish listening")
    assert set(rig.out[start:]) == {0.0}
    pressed.cancel()
    rig.until_speed(1.0)


def test_what_queued_up_while_the_gate_was_suspended_moves_nothing(ros):
    rig = Rig(ros)
    rig.gate.signal(signal.SIGSTOP)
    rig.speed = 0.5
    ros.more(ros.listen(Twist, "cmd_vel_in"), 25)
    rig.stop = None
    start = len(rig.out)
    rig.gate.signal(signal.SIGCONT)
    rig.assert_stays_stopped(messages=60)
    assert 0.5 not in rig.out[start:]
    rig.stop = False
    rig.until_speed(0.5)


def test_a_command_that_is_not_finite_is_zero(ros):
    rig = Rig(ros)
    for speed in (math.nan, -math.inf):
        rig.speed = speed
        rig.assert_stays_stopped(messages=5)
        rig.speed = 1.0
        rig.until_speed(1.0)
    assert set(rig.out) == {0.0, 1.0}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_last_word_is_zero(ros, number):
    rig = Rig(ros)
    rig.gate.signal(number)
    ros.until(lambda: rig.gate.popen.poll() is not None and rig.out[-1] == 0.0, "a last zero")
    assert rig.gate.wait() == 0


def test_speed_ramps_up_on_release(ros):
    rig = Rig(ros, ramp_s=0.5)
    assert len({speed for speed in rig.out if 0 < speed < 1}) >= 3


def test_reverse_is_slow_and_only_for_the_nodes_own_hazard(ros):
    rig, causes = Rig(ros, reverse_mps=0.1), ["hazard"]
    decide(ros, ros.node, causes)
    rig.stop, rig.speed = True, -1.0
    for other in ("stale,hazard", "hazard,latched"):
        causes[0] = "hazard"
        rig.until_speed(-0.1)
        causes[0] = other
        rig.assert_stays_stopped(messages=10)
    causes[0] = "hazard"
    rig.until_speed(-0.1)
    ros.publisher(Bool, STOP)
    rig.assert_stays_stopped()


def test_a_shadow_nodes_decision_does_not_unlock_someone_elses_stop(ros):
    rig = Rig(ros, reverse_mps=0.1)
    shadow = create_node("shadow", context=ros.context, namespace=ros.namespace)
    decide(ros, shadow, ["hazard"])
    rig.stop, rig.speed = True, -1.0
    rig.assert_stays_stopped(messages=50)
    shadow.destroy_node()


def test_reverse_warns_where_it_is_blind_and_never_passes_against_a_stopping_path(ros):
    rig, values = Rig(ros, reverse_mps=0.1), {}
    decide(ros, ros.node, ["hazard"], values)
    rig.stop, rig.speed = True, -1.0
    rig.until_logged("probe does not describe its zones, so the gate cannot know")
    values["stopping_path"] = "false"
    rig.until_logged("probe has fixed zones, so the gate cannot know")
    rig.until_speed(-0.1)
    values["stopping_path"] = "true"
    rig.assert_stays_stopped()
    rig.until_logged("reverse_mps has no effect")


def check_commands(ros, speed):
    """The test's node plays a decision node's ``~/cmd_vel``. Returns what ends that."""
    checked = ros.publisher(Twist, "probe/cmd_vel")
    timer = ros.every(PERIOD_S, lambda: checked.publish(Twist(linear=Vector3(x=speed))))
    return lambda: (timer.cancel(), ros.node.destroy_publisher(checked))


@pytest.mark.parametrize("node", ["decision_node", "only_the_stop_is_remapped"])
def test_a_gate_fed_from_the_planner_takes_the_nodes_checked_commands_while_it_checks(ros, node):
    rig, values = Rig(ros, node), {"command_topic": f"{ros.namespace}/cmd_vel_in"}
    end_checking = check_commands(ros, 0.25)
    decide(ros, ros.node, [""], values, f"{node}/decision")
    rig.until_speed(0.25)
    assert rig.out[rig.out.index(0.25) - 1] == 0.0
    assert set(ros.more(rig.out, 30)) <= {0.25, 0.0}
    assert f"taking commands from {ros.namespace}/probe/cmd_vel" in rig.gate.log
    values["command_topic"] = ""
    end_checking()
    rig.until_speed(1.0)


def test_a_shadow_node_never_takes_over_the_commands(ros):
    rig = Rig(ros)
    shadow = create_node("shadow", context=ros.context, namespace=ros.namespace)
    decide(ros, shadow, [""], {"command_topic": f"{ros.namespace}/cmd_vel_in"})
    ros.more(ros.listen(DiagnosticArray, "decision_node/decision"), 10)
    rig.until_speed(1.0)
    assert "taking commands" not in rig.gate.log
    shadow.destroy_node()


def test_commands_that_would_go_round_through_the_node_do_not_pass(ros):
    rig = Rig(ros)  # The test's node publishes on cmd_vel_in, as a remapped ~/cmd_vel does.
    decide(ros, ros.node, [""], {"command_topic": f"{ros.namespace}/cmd_vel_out"})
    rig.until_logged("the gate's own output")
    ros.until(lambda: rig.out[-1] == 0.0, "a zero")
    start = len(rig.out)
    ros.more(ros.listen(Twist, "cmd_vel_in"), 20)
    assert 1.0 not in rig.out[start:]


def test_checked_commands_that_reach_no_base_are_warned_of(ros):
    stops = ros.publisher(Bool, STOP)
    ros.every(PERIOD_S, lambda: stops.publish(Bool(data=False)))
    gate = ros.start("gate", discovery_s=0)
    decide(ros, ros.node, [""], {"command_topic": f"{ros.namespace}/cmd_vel"})
    for topic in ("probe/cmd_vel", "cmd_vel_out"):
        words = f"nothing reads {ros.namespace}/{topic}"
        ros.until(lambda words=words: words in gate.log, words)


def test_stamped_motion_keeps_its_header_and_zero_is_stamped_now(ros):
    out = ros.listen(TwistStamped, "cmd_vel_out")
    stops, commands = ros.publisher(Bool, STOP), ros.publisher(TwistStamped, "cmd_vel_in")
    command = TwistStamped()
    command.header.frame_id, command.header.stamp.sec = "base_link", 7
    command.twist.linear.y, command.twist.angular.z = 0.25, -0.5
    ros.every(PERIOD_S, lambda: commands.publish(command))
    heartbeat = ros.every(PERIOD_S, lambda: stops.publish(Bool(data=False)))
    started_s = ros.node.get_clock().now().to_msg().sec
    ros.start("gate", stamped=True)
    ros.until(lambda: command in out, "the command")
    heartbeat.cancel()
    zero = ros.until(lambda: out[-1] != command and out[-1], "a zero")
    assert (zero.twist, zero.header.frame_id) == (Twist(), "base_link")
    assert zero.header.stamp.sec >= started_s


@pytest.mark.parametrize("stamped_out", [True, False])
def test_the_two_sides_may_differ_in_type(ros, stamped_out):
    twist = Twist(linear=Vector3(x=0.5))
    command = twist if stamped_out else TwistStamped(twist=twist)
    out = ros.listen(TwistStamped if stamped_out else Twist, "cmd_vel_out")
    stops, commands = ros.publisher(Bool, STOP), ros.publisher(type(command), "cmd_vel_in")
    ros.every(PERIOD_S, lambda: (stops.publish(Bool(data=False)), commands.publish(command)))
    started_s = ros.node.get_clock().now().to_msg().sec
    gate = ros.start("gate", stamped=not stamped_out, stamped_out=stamped_out)
    passed = ros.until(lambda: next((m for m in out if getattr(m, "twist", m) == twist), None))
    assert not stamped_out or passed.header.stamp.sec >= started_s
    assert "ERROR" not in gate.log


def test_wiring_mistakes_are_reported_by_name(ros):
    ros.publisher(TwistStamped, "cmd_vel_in")
    ros.publisher(TwistStamped, "cmd_vel_out")
    ros.listen(TwistStamped, "cmd_vel_out")
    gate = ros.start("gate")
    here = ros.namespace
    for words in (
        f"{here}/probe publishes geometry_msgs/msg/TwistStamped on {here}/cmd_vel_in",
        f"{here}/probe expects geometry_msgs/msg/TwistStamped on {here}/cmd_vel_out",
        f"{here}/probe publishes on {here}/cmd_vel_out, past the gate",
        "set stamped_in:=true",
        "set stamped_out:=true",
    ):
        ros.until(lambda words=words: words in gate.log, words)


@pytest.mark.parametrize(
    ("flag", "setting", "words"),
    [
        ("-p", "timeout_s:=0", "timeout_s is 0; it must be from 0.05 to 5"),
        ("-p", "reverse_mps:=-0.1", "reverse_mps is -0.1"),
        ("-p", "shared_hold_s:=0.1", "must be from 0.2"),
        ("-p", "stamped:=1", "true or false"),
        ("-p", "timeout:=1", "did you mean 'timeout_s'?"),
        ("-r", "cmd_vel_out:=cmd_vel_in", "remap them apart"),
    ],
)
def test_bad_settings_are_refused(flag, setting, words):
    assert words in refusal("gate", "--ros-args", flag, setting)
