import multiprocessing
import socket
from pathlib import Path

import pytest
from numpy.testing import assert_equal

from decision_node.data import workers
from decision_node.errors import InputError
from test.support.bags import contents, scene, write_bag


@pytest.fixture
def data(tmp_path, monkeypatch):
    """Twelve recordings and a broken one, under a relative path."""
    for number in range(1, 13):
        write_bag(tmp_path / "data" / f"run_{number}", scene([number / 20, 0], [1, 0]))
    (tmp_path / "data" / "run_7" / "run_7_0.mcap").write_text("not a bag")
    monkeypatch.chdir(tmp_path)
    return Path("data")


def test_processes_give_the_same_result_in_the_same_order(data, load):
    alone = load(data, label_topic="/hazard", skip_bad=True, cache=False)
    load(data / "run_3", label_topic="/hazard")
    parallel = load(data, label_topic="/hazard", skip_bad=True, jobs=2)
    assert_equal(contents(parallel), contents(alone))
    assert len(alone.recordings) == 11
    assert not multiprocessing.active_children()


def test_a_dask_cluster_gives_the_same_result(data, load, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    alone = load(data, label_topic="/hazard", skip_bad=True, cache=False)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}
    monkeypatch.chdir(tmp_path.parent)  # Workers have a working folder of their own.
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster:
        monkeypatch.chdir(tmp_path)
        monkeypatch.delattr(workers, "extract")  # So nothing can be read in this process.
        options = {"label_topic": "/hazard", "scheduler": cluster.scheduler_address}
        assert_equal(contents(load(data, skip_bad=True, **options)), contents(alone))
        with pytest.raises(InputError, match="run_7"):
            load(data, **options)


def test_a_scheduler_that_does_not_answer_is_refused(data, load, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="no Dask scheduler answers"):
            load(data, scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}")
