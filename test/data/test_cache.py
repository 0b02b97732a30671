import os
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal, assert_equal

from decision_node.core.decision import Cause
from decision_node.core.inputs import Action
from decision_node.core.policy import Policy, Reading, Source
from decision_node.data import cache, cache_entry, workers
from test.support.bags import scene, write_bag, write_mcap
from test.support.messages import DETECTIONS
from test.support.rollouts import ScriptedRollout

RECORDS = scene([0.2, 0.9], [0, 1])


@pytest.fixture
def extracted(monkeypatch):
    """The recordings that were really read."""
    paths, extract = [], workers.extract

    def counting(path, *arguments):
        paths.append(path)
        return extract(path, *arguments)

    monkeypatch.setattr(workers, "extract", counting)
    return paths


def settled(bag):
    while not cache.fingerprint_of(bag):
        pass
    return bag


def cache_files():
    return [path for path in Path(os.environ["DECISION_NODE_CACHE"]).rglob("*") if path.is_file()]


def scores(dataset):
    return dataset.recordings[0].frames["front"].score.tolist()


def test_a_second_read_is_the_same_and_opens_no_recording(tmp_path, load, extracted, monkeypatch):
    with ScriptedRollout(tmp_path, tags={"site": "north"}) as rollout:
        rollout.label(0.0, True)
        rollout.frame(0.1, 0.9)
        rollout.frame(0.2, 0.9, lose=True)
        rollout.command(0.3, Action.MARK_STAGED)
    first = load(settled(rollout.folder), policy=None, label_topic="/hazard")
    monkeypatch.delattr(workers, "digest_of")
    assert_equal(asdict(load(rollout.folder, policy=None, label_topic="/hazard")), asdict(first))
    assert len(extracted) == 1 and first.notes


def test_a_copy_is_served_under_its_own_name(tmp_path, load, extracted):
    load(write_bag(tmp_path / "run", RECORDS))
    [recording] = load(shutil.copytree(tmp_path / "run", tmp_path / "copy")).recordings
    assert (recording.name, recording.path, len(extracted)) == ("copy", tmp_path / "copy", 1)


def test_another_reading_is_read_again_but_another_threshold_is_not(tmp_path, load, extracted):
    bag = settled(write_bag(tmp_path / "run", RECORDS))
    for threshold in (0.5, 0.6):
        load(bag, policy=Policy({"front": Source(Reading("/detections", DETECTIONS), threshold)}))
    assert len(extracted) == 1
    load(bag)
    load(bag, label_topic="/hazard")
    assert len(extracted) == 3


def test_a_change_that_keeps_size_and_date_is_seen(tmp_path, load):
    file = settled(write_mcap(tmp_path / "run.mcap", RECORDS, "none"))
    before = file.stat()
    load(file)
    write_mcap(file, scene([0.3, 0.8], [0, 1]), "none")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert file.stat().st_size == before.st_size
    assert scores(load(settled(file))) == [0.3, 0.8]


def test_changed_labels_are_never_stale(tmp_path, load, extracted):
    bag = settled(write_bag(tmp_path / "run", RECORDS))
    for word, label in (("hazard", 1), ("clear", 0)):
        (tmp_path / "run.labels.csv").write_text(f"recording,start,end,label\nrun,0,0.12,{word}\n")
        assert_array_equal(load(bag).recordings[0].frames["front"].label, [label] * 2)
    assert len(extracted) == 1


@pytest.mark.parametrize(
    "damage", [lambda d: b"", lambda d: d[:-3], lambda d: d[:-9] + b"\xff" * 9]
)
def test_a_damaged_entry_is_replaced(tmp_path, load, extracted, damage):
    bag = settled(write_bag(tmp_path / "run", RECORDS))
    load(bag)
    for file in cache_files():
        file.write_bytes(damage(file.read_bytes()))
    assert scores(load(bag)) == scores(load(bag)) == [0.2, 0.9]
    assert len(extracted) == 2


def test_a_cache_that_cannot_be_written_is_harmless(tmp_path, load, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("DECISION_NODE_CACHE", str(tmp_path / "file" / "cache"))
    assert scores(load(write_bag(tmp_path / "run", RECORDS))) == [0.2, 0.9]


def test_no_cache_writes_nothing(tmp_path, load):
    load(write_bag(tmp_path / "run", RECORDS), cache=False)
    assert not cache_files()


def test_an_entry_of_format_1_opens_and_one_of_another_format_is_a_miss():
    data = (Path(__file__).parents[1] / "samples" / "cache_entry_1.bin").read_bytes()
    recording = cache_entry.decode(data).recording
    assert_array_equal(recording.frames["front"].score, [0.1, 0.9])
    assert [stop.reason for stop in recording.rollout.stops] == [Cause.HAZARD]
    assert cache_entry.decode(data.replace(b"scores 1", b"scores 2")) is None
