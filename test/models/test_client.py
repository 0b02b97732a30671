import math
import os
import queue
import signal
import subprocess
import sys
from dataclasses import replace

import psutil
import pytest

from decision_node.errors import InputError
from decision_node.models import client
from decision_node.models.client import BUSY, Verifier
from test.support.messages import image, layout_of
from test.support.onnx_models import describe, painted, red_image, redness_model
from test.support.waiting import until

IMAGE = layout_of("sensor_msgs/msg/Image")


class Running:
    def __init__(self, model):
        self._answers = queue.Queue()
        self.verifier = Verifier(model, IMAGE, lambda *answer: self._answers.put(answer))

    def answer(self):
        return self._answers.get(timeout=30)

    def worker(self):
        until(lambda: self.verifier.ready)
        (worker,) = workers_of(os.getpid())
        return worker

    def scores_again(self):
        until(lambda: self.verifier.ready)
        self.verifier.ask(9, red_image(9, 0.2))
        return self.answer() == (9, pytest.approx(0.2), None) and self.verifier.problem is None


def workers_of(pid):
    children = psutil.Process(pid).children()
    return [c for c in children if "decision_node.models.worker" in c.cmdline()]


@pytest.fixture
def start():
    started = []
    yield lambda model: started.append(Running(model)) or started[-1]
    for running in started:
        running.verifier.close()


def test_a_process_of_lower_priority_answers_and_ends_with_close(start, tmp_path):
    running = start(redness_model(tmp_path))
    running.verifier.ask(1, red_image(1, 0.8))
    assert running.answer()[2] == "the model is still loading"
    worker = running.worker()
    assert worker.nice() == min(os.nice(0) + 10, 19)
    assert running.verifier.p95_ns > 0

    running.verifier.ask(2, image(2, painted(0), "32FC1"))
    _, score, failure = running.answer()
    assert math.isnan(score) and "unknown encoding '32FC1'" in failure
    assert running.verifier.problem == failure
    assert running.scores_again() and running.worker() == worker

    running.verifier.close()
    until(lambda: not worker.is_running())


def test_only_the_newest_work_waits_and_the_rest_is_busy(start, tmp_path):
    running = start(redness_model(tmp_path))
    worker = running.worker()
    worker.suspend()
    for stamp_ns in range(1, 6):
        running.verifier.ask(stamp_ns, red_image(stamp_ns, 0.4))
    worker.resume()
    failures = {stamp: failure for stamp, _, failure in (running.answer() for _ in range(5))}
    assert failures[5] is None
    assert list(failures.values()).count(BUSY) >= 3


def test_a_worker_killed_while_idle_is_restarted(start, tmp_path):
    running = start(redness_model(tmp_path))
    running.worker().kill()
    assert "died" in until(lambda: running.verifier.problem)
    assert running.scores_again()


def test_a_worker_that_stops_reading_fails_its_question_and_is_restarted(
    start, tmp_path, monkeypatch
):
    running = start(redness_model(tmp_path))
    worker = running.worker()
    with monkeypatch.context() as patch:
        patch.setattr(client, "MIN_HANG_S", 0.1)
        worker.suspend()
        running.verifier.ask(1, image(1, painted(0, width=1280, height=720)))
        assert "hung" in running.answer()[2]
    assert running.scores_again() and not worker.is_running()


def test_a_restart_never_loads_a_replaced_file(start, tmp_path):
    running = start(redness_model(tmp_path))
    worker = running.worker()
    (tmp_path / "red.onnx").write_bytes(b"another model")
    worker.kill()
    until(lambda: "sha256" in (running.verifier.problem or ""))
    assert not running.verifier.ready


def test_a_missing_file_or_another_hash_is_refused_at_once(start, tmp_path):
    with pytest.raises(InputError, match="no model file"):
        start(describe(tmp_path / "absent.onnx"))
    with pytest.raises(InputError, match="the policy was tuned for 000"):
        start(replace(redness_model(tmp_path), sha256="0" * 64))


PARENT = """
import sys, time
from decision_node.core.policy import Model
from decision_node.messages.definitions import definition_of
from decision_node.messages.layout import layout_from_definition
from decision_node.models.client import Verifier

model = {model!r}
layout = layout_from_definition(model.image_type, definition_of(model.image_type))
verifier = Verifier(model, layout, print)
while not verifier.ready:
    time.sleep(0.005)
print(sorted({{"numpy", "onnxruntime", "PIL", "rclpy"}} & set(sys.modules)), flush=True)
sys.stdin.read()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ends a hung child with its parent")
def test_the_parent_imports_nothing_heavy_and_its_death_ends_even_a_hung_worker(tmp_path):
    command = [sys.executable, "-c", PARENT.format(model=redness_model(tmp_path))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"[]\n"
        (worker,) = workers_of(parent.pid)
        worker.suspend()
        parent.send_signal(signal.SIGKILL)

    def ended():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert until(ended)
