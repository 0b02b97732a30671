"""The real node with real ONNX graphs. An image's redness is the verifier's score."""

import time
from contextlib import closing
from dataclasses import replace

import psutil
import pytest

from decision_node.core.inputs import Verdict
from decision_node.core.policy import Band, Liveness, Pending, Reading, Source
from decision_node.data.bags.bag import find_recordings, open_bag
from decision_node.data.rollout import read_entries
from decision_node.errors import InputError
from decision_node.policy_file import save_policy
from test.support.cli import run
from test.support.messages import DETECTIONS, Box, detections, image
from test.support.onnx_models import nms_model, painted, red_image, redness_model
from test.support.policies import make_policy
from test.support.scenes import write_two_detectors

pytestmark = pytest.mark.ros
pytest.importorskip("vision_msgs.msg", reason="needs vision_msgs")

from diagnostic_msgs.msg import DiagnosticArray  # noqa: E402
from sensor_msgs.msg import Image  # noqa: E402
from std_msgs.msg import Bool  # noqa: E402
from vision_msgs.msg import Detection2DArray  # noqa: E402

from decision_node.ros.second_opinion import Answers, SecondOpinion  # noqa: E402
from test.support import robot as gated  # noqa: E402
from test.support.ros import status_values  # noqa: E402

DOUBTFUL = 0.5
BAND = Band(bottom=0.3, clear_below=0.3, hazard_from=0.7)
CONTINUE = ""


def save(ros, verifier, band=BAND, budget_ms=5000):
    """Frames come one at a time, so nothing here may time out by itself."""
    source = Source(Reading("detections", DETECTIONS), 0.8, 60, band=band, verifier=verifier)
    path = ros.folder / "policy.yaml"
    save_policy(make_policy(source, latency_budget_ms=budget_ms, hold_s=0), path)
    return path


class Robot:
    def __init__(self, ros, verifier, tuned=None, **policy):
        self.ros, self.rollouts = ros, ros.folder / "rollouts"
        self.process = ros.start(
            "run", policy=tuned or save(ros, verifier, **policy), rollout_dir=self.rollouts
        )
        self.detector = ros.publisher(Detection2DArray, "detections")
        second = isinstance(verifier, Reading)
        self.view = ros.publisher(*((Detection2DArray, "lidar") if second else (Image, "image")))
        self.stops = ros.listen(Bool, "decision_node/stop", lambda message: message.data)
        self.decisions = ros.listen(DiagnosticArray, "decision_node/decision", status_values)
        self.reports = ros.listen(DiagnosticArray, "/diagnostics")
        ros.until(lambda: self.stops and self.decisions, "the node")
        ros.until(lambda: self.detector.get_subscription_count(), "the node to listen")
        ros.until(lambda: self.view.get_subscription_count(), "the node to watch")

    def verifier_says(self, words):
        name = f"{self.ros.namespace[1:]}/decision_node: verifier front"
        self.reports.clear()
        self.ros.until(
            lambda: any(
                status.name == name and words in status.message
                for report in self.reports
                for status in report.status
            ),
            f"the verifier to say {words!r}",
        )

    def reaches(self, *reasons):
        """Wait for these reasons, in this order, since the last frame."""

        def reached():
            heard = (decision["reason"] for decision in self.decisions)
            return all(reason in heard for reason in reasons)

        self.ros.until(reached, f"the reasons {reasons}")

    def drive(self):
        timer = self.ros.every(0.02, lambda: self.detector.publish(detections(time.time_ns())))
        self.decisions.clear()
        self.reaches(CONTINUE)
        timer.cancel()

    def doubt(self, view=None, boxes=(DOUBTFUL,), view_first=False):
        """Drive, then send a frame in the band with ``view(stamp_ns)`` for the verifier."""
        self.drive()
        stamp_ns = time.time_ns()
        sends = [(self.detector, detections(stamp_ns, boxes))]
        sends += [(self.view, view(stamp_ns))] if view else []
        self.decisions.clear()
        for publisher, data in reversed(sends) if view_first else sends:
            publisher.publish(data)
        return stamp_ns

    def worker(self):
        children = psutil.Process(self.process.pid).children()
        (worker,) = [c for c in children if "decision_node.models.worker" in c.cmdline()]
        return worker

    def finish(self):
        """End the node, see that its rollout replays, and give each verdict's journal entry."""
        assert self.process.end() == 0
        assert "Traceback" not in self.process.log
        assert run("replay", self.rollouts, "--json").json["matches_recorded"] is True
        with open_bag(*find_recordings([self.rollouts])) as bag:
            return {e.input.stamp_ns: e for e in read_entries(bag) if isinstance(e.input, Verdict)}


def red(redness):
    return lambda stamp_ns: red_image(stamp_ns, redness)


def outcome(entry):
    reason = entry.decision.reason
    return CONTINUE if reason is None else reason.word, entry.decision.unsure


def test_only_a_clear_verdict_on_the_frames_own_image_releases_the_robot(ros, tmp_path):
    robot = Robot(ros, redness_model(tmp_path))
    robot.verifier_says("ready")
    clear = robot.doubt(red(0.1))
    robot.reaches("escalation", CONTINUE)
    hazard = robot.doubt(red(0.9), view_first=True)
    robot.reaches("escalation", "hazard")
    unsure = robot.doubt(red(0.5))
    robot.reaches("escalation")
    unreadable = robot.doubt(lambda stamp_ns: image(stamp_ns, painted(0), "nv99"))
    robot.verifier_says("unknown encoding 'nv99'")
    unseen = robot.doubt(lambda stamp_ns: red_image(stamp_ns + 1, 0))
    robot.verifier_says("no image on image has this frame's stamp")
    assert robot.stops[-1]

    worker = robot.worker()
    verdicts = robot.finish()
    assert not worker.is_running()
    assert outcome(verdicts[clear]) == (CONTINUE, False)
    assert outcome(verdicts[hazard]) == ("hazard", False)
    assert outcome(verdicts[unsure]) == ("escalation", True)
    assert outcome(verdicts[unreadable]) == outcome(verdicts[unseen]) == ("escalation", False)


def test_a_person_whom_an_export_with_nms_sees_keeps_the_wheels_still(ros, tmp_path):
    band = replace(BAND, pending=Pending.WAIT)  # So only the verdict can stop the robot.
    policy = gated.with_source(threshold=0.8, band=band, verifier=nms_model(tmp_path))
    robot, camera = gated.Robot(ros, policy, gate=True), ros.publisher(Image, "image")
    robot.diagnoses("verifier front", "ready")
    ros.until(camera.get_subscription_count, "the node to watch")

    def doubt(redness):
        stamp_ns = time.time_ns()
        camera.publish(red_image(stamp_ns, redness))
        return detections(stamp_ns, [DOUBTFUL])

    robot.drives()
    robot.frame = lambda: doubt(0.95)
    robot.decides("hazard")
    robot.halts()
    robot.frame = lambda: doubt(0)
    robot.drives()


def test_waiting_drives_on_and_a_clear_crop_never_clears_another(ros, tmp_path):
    robot = Robot(ros, redness_model(tmp_path, crop=True), band=replace(BAND, pending=Pending.WAIT))
    robot.verifier_says("ready")
    picture = painted(0)
    picture[:, 20:, 0] = 255
    left, right = (Box(s, x=x, y=12, width=8, height=8) for s, x in ((0.6, 6), (0.4, 26)))
    alone = robot.doubt(lambda stamp_ns: image(stamp_ns, picture), [left])
    assert not any(ros.more(robot.stops, 4))
    both = robot.doubt(lambda stamp_ns: image(stamp_ns, picture), [left, right])
    robot.reaches("hazard")
    assert "escalation" not in [decision["reason"] for decision in robot.decisions]
    verdicts = robot.finish()
    assert (verdicts[alone].input.score, verdicts[both].input.score) == (0, 1)


def test_a_hung_or_killed_model_stops_the_robot_but_no_heartbeat_and_is_restarted(ros, tmp_path):
    robot = Robot(ros, redness_model(tmp_path))
    robot.verifier_says("ready")
    worker = robot.worker()
    worker.suspend()
    hung = robot.doubt(red(0))
    robot.reaches("escalation")
    assert all(ros.more(robot.stops, 10)[2:]) and worker.status() == psutil.STATUS_STOPPED
    ros.until(lambda: not worker.is_running(), "the hung process to be killed")

    robot.verifier_says("ready")
    worker = robot.worker()
    worker.suspend()
    killed = robot.doubt(red(0))
    robot.reaches("escalation")
    ros.more(robot.stops, 2)
    worker.kill()
    ros.until(lambda: not worker.is_running(), "the killed process to be reaped")

    robot.verifier_says("ready")
    robot.doubt(red(0))
    robot.reaches("escalation", CONTINUE)
    verdicts = robot.finish()
    assert "hung" in verdicts[hung].input.failure and "died" in verdicts[killed].input.failure


def test_a_late_clear_verdict_releases_nothing(ros, tmp_path):
    waiting = replace(BAND, pending=Pending.WAIT)
    robot = Robot(ros, redness_model(tmp_path), band=waiting, budget_ms=300)
    robot.verifier_says("ready")
    robot.worker().suspend()
    late = robot.doubt(red(0))
    robot.reaches("escalation")
    robot.worker().resume()
    assert all(ros.more(robot.stops, 10)[2:])
    verdict = robot.finish()[late]
    assert (verdict.input.score, outcome(verdict)) == (0, ("escalation", False))


def test_one_sources_clear_verdict_does_not_overtake_anothers_hazard():
    answers, lidar = Answers(lambda: None), Reading("lidar", DETECTIONS)
    source = Source(Reading("d", DETECTIONS), 0.8, band=BAND, verifier=lidar)
    opinions = {name: SecondOpinion(name, source, 10**8, answers) for name in ("front", "rear")}
    for name, score in (("rear", 0.9), ("front", 0.1)):
        opinions[name].ask(5, detections(5, [DOUBTFUL]))
        opinions[name].listeners[0].hear(detections(5, [score]))
    taken = [(verdict.source, verdict.score) for verdict in answers.take(lambda: (6, 6))]
    assert taken == [("rear", 0.9), ("front", 0.1)]


def test_a_model_too_slow_for_the_budget_is_reported_at_start(ros, tmp_path):
    source = Source(Reading("d", DETECTIONS), 0.8, band=BAND, verifier=redness_model(tmp_path))
    with closing(SecondOpinion("front", source, 1000, Answers(print))) as opinion:
        ros.until(lambda: opinion.ready)
        assert "cannot fit the budget of 0.001 ms" in opinion.problem


@pytest.mark.parametrize(
    ("changes", "words"),
    [({"path": __file__}, "not a model that"), ({"size_px": (9, 9)}, "takes the shape")],
)
def test_a_model_that_cannot_run_gets_a_clear_error_and_a_stopped_robot(
    ros, tmp_path, changes, words
):
    robot = Robot(ros, replace(redness_model(tmp_path), **changes))
    robot.verifier_says(words)
    ros.every(0.02, lambda: robot.detector.publish(detections(time.time_ns())))
    assert all(ros.more(robot.stops, 20))
    assert words in robot.process.log and "Traceback" not in robot.process.log


def test_a_second_detectors_topic_gives_the_verdicts(ros):
    robot = Robot(ros, Reading("lidar", DETECTIONS))
    robot.doubt(lambda stamp_ns: detections(stamp_ns, []))
    robot.reaches("escalation", CONTINUE)
    robot.doubt(lambda stamp_ns: detections(stamp_ns, [0.9]), view_first=True)
    robot.reaches("hazard")
    assert [entry.input.score for entry in robot.finish().values()] == [0, 0.9]


def test_what_can_never_work_is_refused_before_the_node_starts(ros, tmp_path):
    def refusal(verifier, type_name=DETECTIONS):
        source = Source(Reading("detections", type_name), 0.8, band=BAND, verifier=verifier)
        with pytest.raises(InputError, match=r"^source front: ") as refused:
            SecondOpinion("front", source, 10**8, Answers(print))
        return str(refused.value)

    model, plain = redness_model(tmp_path), "std_msgs/msg/Float32"
    assert "a band but no verifier" in refusal(None)
    assert "has no stamp" in refusal(model, plain)
    assert "has no stamp" in refusal(Reading("lidar", plain))
    heartbeat = Liveness("image", "sensor_msgs/msg/Image")
    assert "give liveness.count" in refusal(Reading("lidar", DETECTIONS, liveness=heartbeat))

    node = ros.start("run", policy=save(ros, replace(model, sha256="0" * 64)))
    assert node.wait() == 2
    assert "the policy was tuned for" in node.log


def test_the_node_runs_a_band_as_calibrate_wrote_it(ros):
    (bag, start), tuned = write_two_detectors(ros.folder), ros.folder / "tuned.yaml"
    asked = ("--label-topic", "/hazard", "--max-escalation", 0.2, "--confidence-level", "none")
    assert run("calibrate", bag, "--policy", start, "-o", tuned, *asked).code == 0
    robot = Robot(ros, Reading("lidar", DETECTIONS), tuned)
    robot.doubt(detections)
    robot.reaches("escalation", CONTINUE)
    robot.doubt(lambda stamp_ns: detections(stamp_ns, [1.0]))
    robot.reaches("escalation", "hazard")
    assert len(robot.finish()) == 2
