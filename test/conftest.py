import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

from decision_node.core.policy import Policy, Reading, Source
from decision_node.data.dataset import load_dataset
from decision_node.policy_file import save_policy
from decision_node.recording import DataOptions
from test.support.messages import DETECTIONS

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
    phases=[Phase.explicit, Phase.generate, Phase.shrink],
)
settings.load_profile("seeded")

# Every ROS process that a test starts inherits these, and so stays on loopback.
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ.setdefault("ROS_DOMAIN_ID", str(20 + os.getpid() % 70))
if worker := os.environ.get("PYTEST_XDIST_WORKER"):  # Each has two domains to itself.
    first = int(os.environ["ROS_DOMAIN_ID"]) + 2 * int(worker.removeprefix("gw"))
    os.environ["ROS_DOMAIN_ID"] = str(first)
if os.environ.get("ROS_DISTRO") == "humble":
    os.environ["ROS_LOCALHOST_ONLY"] = "1"


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """Keep caches, logs and the node's memory out of the user's home and of other tests."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("DECISION_NODE_CACHE", str(home / "cache"))
    monkeypatch.setenv("ROS_HOME", str(home / "ros"))


@pytest.fixture
def load(tmp_path):
    """``load_dataset`` by a policy, by one source's reading, or with None by no policy."""

    def load(*paths, policy=Reading("/detections", DETECTIONS, ("person",)), **options):  # noqa: B008
        if isinstance(policy, Reading):
            policy = Policy({"front": Source(policy, 0.5)})
        if policy:
            save_policy(policy, tmp_path / "given.yaml")
        return load_dataset(paths, DataOptions(policy and tmp_path / "given.yaml", **options))

    return load


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("DECISION_NODE_TEST_DATA")
    if not folder:
        pytest.skip("set DECISION_NODE_TEST_DATA to the folder with mot17/, kitti/ and rosbag2/")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def chromium():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        pytest.skip("install Chromium to test the pages")
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=executable, args=["--disable-quic"])
        yield browser
        browser.close()


@pytest.fixture
def page(chromium):
    """A browser tab; the test fails if a script on it throws."""
    tab = chromium.new_page(viewport={"width": 1280, "height": 900})
    errors = []
    tab.on("pageerror", lambda error: errors.append(error))
    yield tab
    tab.close()
    assert not errors


@pytest.fixture
def ros(tmp_path):
    pytest.importorskip("rclpy", reason='needs ROS 2: pip install ".[ros]"')
    from test.support.ros import Ros

    system = Ros(tmp_path)
    yield system
    system.close()
