"""Real ROS 2 processes, and a node in the test's own process that talks to them.

Use the ``ros`` fixture. Each test gets a namespace of its own, so use relative topic names
(``score``, ``decision_node/stop``) and nothing from an earlier test can be heard.
"""

import os
import signal
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from signal import SIGINT

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter

from decision_node.ros.runtime import ros_arguments

PATIENCE_S = 30


class Process:
    """A child in a process group of its own, with its output in a file."""

    def __init__(self, command, log_path, **options):
        self.log_path = log_path
        with log_path.open("w") as log:
            self.popen = subprocess.Popen(
                list(map(str, command)), stdout=log, stderr=log, start_new_session=True, **options
            )
        self.pid = self.popen.pid

    @property
    def log(self):
        return self.log_path.read_text()

    def signal(self, number):
        """Signal the process alone, not its children."""
        self.popen.send_signal(number)

    def wait(self):
        return self.popen.wait(PATIENCE_S)

    def end(self, number=SIGINT):
        self.signal(number)
        return self.wait()

    def kill(self):
        """Kill the process and every child of it."""
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.wait()


class Ros:
    """Callbacks and timers of ``node`` run only while the test is inside ``until``."""

    def __init__(self, folder):
        self.folder = folder
        self.namespace = f"/test_{uuid.uuid4().hex[:8]}"
        self.processes = []
        self.context = rclpy.Context()
        rclpy.init(context=self.context, signal_handler_options=rclpy.SignalHandlerOptions.NO)
        self.node = rclpy.create_node("probe", context=self.context, namespace=self.namespace)
        self.executor = SingleThreadedExecutor(context=self.context)
        self.executor.add_node(self.node)

    def spawn(self, *command, **options):
        log_path = self.folder / f"process_{len(self.processes)}.log"
        self.processes.append(Process(command, log_path, **options))
        return self.processes[-1]

    def start(self, command, *arguments, remap=(), **parameters):
        """``decision-node COMMAND ARGUMENTS... --ros-args ...`` in the test's namespace."""
        words = ros_arguments([f"__ns:={self.namespace}", *remap], **parameters)
        return self.spawn(sys.executable, "-m", "decision_node", command, *arguments, *words)

    def listen(self, message_type, topic, keep=lambda message: message, qos=1000):
        """A list that grows with ``keep`` of each message heard."""
        heard = []
        self.node.create_subscription(message_type, topic, lambda m: heard.append(keep(m)), qos)
        return heard

    def publisher(self, message_type, topic, qos=10):
        return self.node.create_publisher(message_type, topic, qos)

    def every(self, period_s, action):
        """Repeat an action; ``cancel()`` the returned timer to stop it."""
        return self.node.create_timer(period_s, action)

    def until(self, condition, what="the condition", timeout_s=PATIENCE_S):
        deadline = time.monotonic() + timeout_s
        while not (result := condition()):
            if time.monotonic() > deadline:
                logs = "\n".join(process.log[-3000:] for process in self.processes)
                raise AssertionError(f"waited {timeout_s} s for {what}\n{logs}")
            self.executor.spin_once(timeout_sec=0.02)
        return result

    def more(self, heard, count):
        """The next ``count`` items of a list from ``listen``."""
        start = len(heard)
        self.until(lambda: len(heard) >= start + count, f"{count} more messages")
        return heard[start : start + count]

    def call(self, service_type, name, **request):
        client = self.node.create_client(service_type, name)
        self.until(client.service_is_ready, f"the service {name}")
        future = client.call_async(service_type.Request(**request))
        self.until(future.done, f"an answer from {name}")
        self.node.destroy_client(client)
        return future.result()

    def set_parameter(self, node_name, name, value):
        from rcl_interfaces.srv import SetParameters

        parameters = [Parameter(name, value=value).to_parameter_msg()]
        service = f"{node_name}/set_parameters"
        return self.call(SetParameters, service, parameters=parameters).results[0]

    def close(self):
        # A polite end lets Fast DDS remove its shared memory; the kill is for whatever is left.
        for process in self.processes:
            process.signal(signal.SIGCONT)
            process.signal(signal.SIGINT)
        for process in self.processes:
            with suppress(subprocess.TimeoutExpired):
                process.popen.wait(5)
            process.kill()
        self.executor.shutdown()
        self.node.destroy_node()
        self.context.try_shutdown()


def status_values(array):
    """The keys and values of a DiagnosticArray's first status, with its message."""
    status = array.status[0]
    return {"message": status.message, **{pair.key: pair.value for pair in status.values}}
