import dataclasses
import signal

import pytest

pytest.importorskip("vision_msgs.msg", reason="needs ROS 2 with vision_msgs: run `make test`")

from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from std_msgs.msg import Bool, Float32, String
from std_srvs.srv import SetBool, Trigger
from vision_msgs.msg import Detection2DArray

from decision_node.core.policy import Liveness, Platt, Reading, Source
from decision_node.policy_file import policy_id, save_policy
from test.support import messages
from test.support.cli import run
from test.support.robot import POLICY, SOURCE, Robot, with_reading, with_source

pytestmark = pytest.mark.ros


def replays(robot):
    robot.node.end()
    return run("replay", robot.rollout_dir, "--json").json["matches_recorded"]


def test_topics_carry_the_decision_the_probability_and_the_health(ros):
    policy = with_source(calibration=Platt(1.2, -0.4))
    robot = Robot(ros, policy, heartbeat_hz=20, robot_id=7)
    probabilities = ros.listen(Float32, "decision_node/probability/front", lambda m: m.data)
    assert robot.decides("")["stop"] == "false"
    robot.see(0.75)
    decision = robot.decides("hazard")
    expected = {"stop": "true", "causes": "hazard", "source": "front", "score": "0.75"}
    assert expected.items() <= decision.items()
    assert decision["policy"] == policy_id(policy)
    assert 0 < float(decision["latency_ms"]) < 400
    assert ros.more(probabilities, 5)[-1] == pytest.approx(Platt(1.2, -0.4).probability(0.75))
    assert robot.diagnoses("policy")["certificate"] == "uncertified"
    assert {"rate_hz", "age_s", "overruns", "latency_p99_ms"} < set(robot.diagnoses("source front"))
    assert int(robot.diagnoses("stop rates")["stops"]) >= 1


def test_startup_names_a_missing_publisher_another_type_and_then_connects_to_best_effort(ros):
    robot = Robot(ros, with_reading(topic="other"))
    robot.decides("startup", f"nothing publishes {ros.namespace}/other")
    wrong = ros.publisher(Float32, "other")
    robot.decides("startup", "carries std_msgs/msg/Float32")
    ros.node.destroy_publisher(wrong)
    robot.detector = ros.publisher(Detection2DArray, "other", qos_profile_sensor_data)
    robot.decides("")


def test_each_source_must_give_evidence(ros):
    rear = Source(Reading("rear", "std_msgs/msg/Float32"), 0.5, timeout_s=0.6)
    robot = Robot(ros, dataclasses.replace(POLICY, sources={"front": SOURCE, "rear": rear}))
    assert robot.decides("startup", "rear: nothing publishes")["source"] == "rear"
    publisher = ros.publisher(Float32, "rear")
    ros.every(0.05, lambda: publisher.publish(Float32(data=0.0)))
    robot.decides("")
    assert replays(robot) is True


def test_another_detector_than_the_policys_is_invalid(ros):
    robot = Robot(ros, with_source(detector_id="small"), detector_ids=["front=large"])
    robot.decides("invalid", "the detector is 'large', but the policy is for 'small'")
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    ros.publisher(String, "detections/detector_id", latched).publish(String(data="small"))
    robot.decides("")


def test_swap_takes_effect_without_a_false_continue_and_a_bad_one_changes_nothing(ros):
    robot = Robot(ros)
    robot.see(0.9)
    robot.decides("startup")
    stricter = with_source(threshold=0.3)
    assert ros.set_parameter("decision_node", "policy", robot.write(stricter, "new")).successful
    robot.see(0.4)
    assert robot.decides("startup")["policy"] == policy_id(stricter)
    ros.more(robot.stops, 30)
    assert all(robot.stops)

    robot.see(0.1)
    robot.decides("")
    (ros.folder / "typo.yaml").write_text("format: 1\nsorces: {}")
    for path, words in (
        (str(ros.folder / "typo.yaml"), "did you mean 'sources'"),
        (robot.write(with_reading(type="absent_msgs/msg/Boxes"), "absent"), "is not installed"),
    ):
        result = ros.set_parameter("decision_node", "policy", path)
        assert not result.successful
        assert words in result.reason
    assert robot.decides("")["policy"] == policy_id(stricter)
    assert replays(robot) is True


def test_respawn_resumes_a_swapped_policy_and_a_restart_says_that_it_does_not(ros):
    robot = Robot(ros)
    stricter = with_source(threshold=0.3)
    ros.set_parameter("decision_node", "policy", robot.write(stricter, "new"))
    robot.node.kill()
    robot.restart()
    assert robot.diagnoses("policy", "resumed")["policy"] == policy_id(stricter)
    robot.node.end()
    robot.restart()
    assert robot.diagnoses("policy", "back on the launch policy")["policy"] == policy_id(POLICY)


def test_respawn_starts_even_if_the_swapped_policy_no_longer_can(ros):
    robot = Robot(ros)
    renamed = dataclasses.replace(
        POLICY, sources={"nose": with_reading(topic="b").sources["front"]}
    )
    assert ros.set_parameter("decision_node", "policy", robot.write(renamed, "new")).successful
    robot.node.kill()
    robot.restart(detector_ids=["front=small"])
    assert robot.diagnoses("policy", "names no source 'front'")["policy"] == policy_id(POLICY)


def test_shadow_mode_has_no_topic_that_a_robot_acts_on(ros):
    robot = Robot(ros, shadow=True)
    shadow = ros.listen(Bool, "decision_node/shadow_stop", lambda message: message.data)
    ros.until(lambda: shadow[-1:] == [False])
    robot.see(0.9)
    ros.until(lambda: shadow[-1])
    for topic in ("stop", "decision"):
        assert ros.node.count_publishers(f"decision_node/{topic}") == 0
    assert replays(robot) is True


def test_latch_needs_a_reset_also_after_a_restart_or_a_crash(ros):
    robot = Robot(ros, latch=True)
    robot.decides("")
    robot.see(0.9)
    robot.decides("hazard")
    assert not ros.call(Trigger, "decision_node/reset").success
    robot.see(0.1)
    assert robot.decides("latched")["stop"] == "true"
    robot.node.end(signal.SIGTERM)
    robot.restart()
    robot.decides("latched")
    assert ros.call(Trigger, "decision_node/reset").success
    robot.decides("")
    robot.node.signal(signal.SIGKILL)
    robot.restart()
    robot.decides("latched")
    assert replays(robot) is True


def test_bypass_is_opt_in_expires_and_never_overrides_a_fault(ros):
    robot = Robot(ros, bypass_s=2)
    robot.decides("")
    robot.see(0.9)
    robot.decides("hazard")
    assert ros.call(SetBool, "decision_node/bypass", data=True).success
    ros.until(lambda: robot.stops[-1] is False)
    assert robot.decides("hazard", "front: person 0.90")["stop"] == "true"

    robot.see(float("nan"))
    robot.decides("invalid")
    ros.call(SetBool, "decision_node/bypass", data=True)
    assert all(ros.more(robot.stops, 20))
    assert replays(robot) is True

    robot.restart(bypass_s=0)
    robot.decides("invalid")
    assert "disabled" in ros.call(SetBool, "decision_node/bypass", data=True).message


def test_silent_detector_is_kept_alive_by_its_liveness_topic(ros):
    robot = Robot(ros, with_reading(liveness=Liveness("alive", "std_msgs/msg/Bool")))
    robot.go_silent()
    alive = ros.publisher(Bool, "alive")
    timer = ros.every(0.05, lambda: alive.publish(messages.boolean(True)))
    robot.decides("")
    timer.cancel()
    robot.decides("stale")
    assert replays(robot) is True


def test_collecting_warns_of_a_cut_off_and_an_overdue_review(ros):
    policy = dataclasses.replace(POLICY, provenance={"review_by": "2020-01-01"})
    robot = Robot(ros, policy, collect=True)
    robot.see(0.5)
    robot.diagnoses("policy", "review was due by 2020-01-01")
    robot.diagnoses("source front", "no score under 0.50")
    assert float(robot.diagnoses("recorder")["gb_per_hour"]) > 0


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"policy": ""}, "no policy was given"),
        ({"policy": "absent.yaml"}, "cannot read policy absent.yaml"),
        ({"heartbeat_hz": 0}, "heartbeat_hz is 0; use 1 to 1000"),
        ({"latch": "on?"}, "it must be true or false"),
        ({"record_topics": ["/image-raw"]}, "record_topics: found '/image-raw'"),
        ({"lach": True}, "did you mean 'latch'"),
        ({"detector_ids": ["frnt=a"]}, "did you mean 'front'"),
    ],
)
def test_bad_parameter_is_refused_in_one_line(ros, parameters, words):
    save_policy(POLICY, ros.folder / "policy.yaml")
    node = ros.start("run", **{"policy": ros.folder / "policy.yaml", **parameters})
    assert node.wait() == 2
    (line,) = node.log.splitlines()
    assert words in line
