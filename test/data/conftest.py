import pytest

from decision_node.core.policy import Policy, Reading, Source
from decision_node.data.dataset import load_dataset
from decision_node.policy_file import save_policy
from decision_node.recording import DataOptions
from test.support.messages import DETECTIONS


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
