"""Installing as users do, into fresh environments outside the checkout. Needs a package index."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from decision_node.cli.main import COMMANDS
from decision_node.policy_file import save_policy
from test.support.policies import make_policy, make_source
from test.support.rollouts import ScriptedRollout

pytestmark = [pytest.mark.install, pytest.mark.timeout(600)]
on_the_wheel = pytest.mark.xdist_group("wheel")
"""These share one worker, and so one installation."""

ROOT = Path(__file__).parents[1]
FOREIGN = ("_ROS_WHEELS_BOOTSTRAP_COMPLETE", "AMENT_PREFIX_PATH", "LD_LIBRARY_PATH", "PYTHONPATH")
# What rosdep installs, at Ubuntu 22.04's versions wherever they have wheels for this Python.
APT_PACKAGES = (
    *("click==8.0.3", "jsonschema==3.2.0", "pyyaml", "pillow", "setuptools==68.1.2", "numpy<2"),
    "rich==11.2.0",
    "numpy==1.21.5; python_version < '3.11'",
    *("ros-jazzy-rclpy[fastrtps]", "ros-jazzy-common-interfaces"),
)


def own_environment():
    return {name: value for name, value in os.environ.items() if name not in FOREIGN}


def call(*command, cwd, code=0):
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=own_environment(), text=True, capture_output=True
    )
    assert done.returncode == code, f"{command}\n{done.stdout}\n{done.stderr}"
    return done


def new_environment(folder, *requirements):
    """The bin/ folder of a virtual environment that holds these and nothing else."""
    call(sys.executable, "-m", "venv", "venv", cwd=folder)
    call(folder / "venv/bin/pip", "install", "--no-compile", *requirements, cwd=folder)
    return folder / "venv/bin"


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository of the work tree as it is now, without anything built."""
    copy = tmp_path_factory.mktemp("checkout") / "decision_node"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "*.egg-info", "__pycache__"))
    shutil.copy(ROOT / ".gitignore", copy)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for step in (("init",), ("add", "."), (*author, "commit", "-m", "Copy"), ("clean", "-fdX")):
        call("git", *step, cwd=copy)
    return copy


@pytest.fixture(scope="module")
def plain(checkout, tmp_path_factory):
    """The command, from a wheel that was built from the source distribution."""
    folder = tmp_path_factory.mktemp("plain")
    call(sys.executable, "-m", "build", "--outdir", folder, checkout, cwd=folder)
    return new_environment(folder, *folder.glob("*.whl")) / "decision-node"


@pytest.fixture
def rollouts(tmp_path):
    """Five rollouts, each with a hazard in two of its ten seconds."""
    for _ in range(5):
        with ScriptedRollout(tmp_path / "rollouts") as rollout:
            for tenth in range(100):
                hazard = 40 <= tenth < 60
                rollout.label(tenth / 10, hazard)
                rollout.frame(tenth / 10, 0.4 if hazard else 0.1)
    return tmp_path / "rollouts"


@on_the_wheel
def test_the_wheel_holds_every_file_of_the_package(checkout, plain):
    def files(package):
        return {p.relative_to(package) for p in package.rglob("*.*") if p.suffix != ".pyc"}

    (installed,) = plain.parents[1].glob("lib/python*/site-packages/decision_node")
    assert files(installed) == files(checkout / "decision_node")


@pytest.mark.parametrize("command", COMMANDS)
@on_the_wheel
def test_every_command_has_help_without_ros(plain, command, tmp_path):
    assert f"decision-node {command}" in call(plain, command, "--help", cwd=tmp_path).stdout


@on_the_wheel
def test_every_offline_module_imports_on_the_declared_dependencies(checkout, plain, tmp_path):
    paths = (path.relative_to(checkout) for path in checkout.glob("decision_node/*/**/*.py"))
    modules = [".".join(p.with_suffix("").parts) for p in paths if p.parts[1] not in ("ros", "sim")]
    call(plain.with_name("python"), "-c", f"import {', '.join(modules)}", cwd=tmp_path)


@on_the_wheel
def test_recordings_are_tuned_replayed_and_monitored_without_ros(plain, rollouts, tmp_path):
    def ask(*arguments):
        return json.loads(call(plain, *arguments, "--json", cwd=tmp_path).stdout)

    labelled = (rollouts, "--label-topic", "/hazard")
    assert ask("inspect", next(rollouts.iterdir()))["topics"]["/score"]["messages"] == 100
    tuned = ask("calibrate", *labelled, "--confidence-level", "none", "-o", "tuned.yaml")
    assert 0.1 < tuned["thresholds"]["front"] < 0.4
    assert ask("replay", *labelled, "--policy", "tuned.yaml")["events"]["caught"] == 5
    assert ask("monitor", *labelled)["false_stops"] == 0


@on_the_wheel
def test_tables_are_tuned_without_ros(plain, tmp_path):
    (tmp_path / "scores.csv").write_text("score,label\n" + "0.4,1\n0.1,0\n" * 20)
    arguments = ("scores.csv", "--confidence-level", "none", "-o", "tuned.yaml", "--json")
    assert json.loads(call(plain, "calibrate", *arguments, cwd=tmp_path).stdout)["qualified"]


@pytest.mark.parametrize("command", ["run", "gate", "demo", "inspect", "sim"])
@on_the_wheel
def test_ros_commands_say_what_to_install(plain, command, tmp_path):
    (line,) = call(plain, command, cwd=tmp_path, code=2).stderr.splitlines()
    assert "pip install" in line or "make sim" in line


def test_a_git_url_with_the_ros_extra_runs_the_gate(checkout, tmp_path, ros):
    from geometry_msgs.msg import Twist

    scripts = new_environment(tmp_path, f"decision_node[ros] @ git+file://localhost{checkout}")
    out = ros.listen(Twist, "cmd_vel_out")
    command = (scripts / "gate", "--ros-args", "-r", f"__ns:={ros.namespace}")
    ros.spawn(*command, cwd=tmp_path, env=own_environment())
    assert ros.more(out, 1) == [Twist()]


def test_a_colcon_build_brakes_on_apt_packages_alone(checkout, tmp_path, ros):
    from geometry_msgs.msg import Twist, Vector3
    from std_msgs.msg import Float64

    scripts = new_environment(tmp_path, *APT_PACKAGES, "colcon-ros", "colcon-bash")
    call(scripts / "colcon", "build", "--paths", checkout, cwd=tmp_path)
    prefix = tmp_path / "install/decision_node"
    assert (prefix / "share/decision_node/launch/decision_node.launch.py").exists()
    assert (prefix / "share/decision_node/config/gate.yaml").exists()

    sourced = ("bash", "-c", 'source install/setup.bash && exec "$@"', "bash")
    executables = prefix / "lib/decision_node"

    def start(executable, *arguments):
        command = (executables / executable, "--ros-args", *arguments)
        here = ("-r", f"__ns:={ros.namespace}")
        return ros.spawn(*sourced, *command, *here, cwd=tmp_path, env=own_environment())

    save_policy(make_policy(make_source("score")), tmp_path / "policy.yaml")
    recording = start("decision_node", "-p", "policy:=policy.yaml", "-p", "rollout_dir:=rollouts")
    assert recording.wait() == 2
    assert "pip install" in recording.log and "mcap" in recording.log

    score = Float64()
    scores, commands = ros.publisher(Float64, "score"), ros.publisher(Twist, "cmd_vel_in")
    ros.every(0.03, lambda: scores.publish(score))
    ros.every(0.03, lambda: commands.publish(Twist(linear=Vector3(x=1.0))))
    speeds = ros.listen(Twist, "cmd_vel_out", lambda twist: twist.linear.x)
    start("decision_node", "-p", "policy:=policy.yaml")
    start("gate")
    for score.data, speed in ((0.1, 1.0), (0.9, 0.0), (0.1, 1.0)):
        ros.until(lambda speed=speed: speeds[-10:] == [speed] * 10, f"a speed of {speed}")

    inspect = (*sourced, executables / "decision-node", "inspect", "--write-policy", "start.yaml")
    surveying = ros.spawn(
        *inspect, "--topic", f"{ros.namespace}/score", cwd=tmp_path, env=own_environment()
    )
    ros.until(lambda: surveying.popen.poll() is not None, "the survey")
    assert surveying.wait() == 0, surveying.log
    assert f"{ros.namespace}/score" in (tmp_path / "start.yaml").read_text()

    (tmp_path / "scores.csv").write_text("score,label\n0.4,1\n0.1,0\n")
    calibrate = (*sourced, executables / "calibrate", "scores.csv", "-o", "tuned.yaml")
    (line,) = call(*calibrate, cwd=tmp_path, code=2).stderr.splitlines()
    assert "pip install" in line
