import os
import shutil
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal, assert_equal

from decision_node.core.inputs import Action
from decision_node.core.policy import Liveness, Policy, Reading, Source, Zone
from decision_node.data import cache, workers
from decision_node.errors import InputError
from test.support.bags import contents, scene, write_bag, write_mcap
from test.support.messages import DETECTIONS, Box, detections, serialise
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
    assert_equal(
        contents(load(rollout.folder, policy=None, label_topic="/hazard")), contents(first)
    )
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


LEFT, RIGHT = Zone(x_px=(0, 200)), Zone(x_px=(400, 600))
SIDES = [Box(0.3, x=100), Box(0.8, x=500)]


def zoned(zone, second=None):
    verifier = second and Reading("/detections", DETECTIONS, zone=second)
    reading = Reading("/detections", DETECTIONS, zone=zone)
    return Policy({"front": Source(reading, 0.5, verifier=verifier)})


def test_another_zone_opens_no_recording(tmp_path, load, extracted, monkeypatch):
    bag = settled(write_bag(tmp_path / "run", scene([SIDES, 0])))
    assert scores(load(bag, policy=zoned(Zone(), second=RIGHT))) == [0.8, 0]
    monkeypatch.delattr(workers, "digest_of")
    [recording] = load(bag, policy=zoned(RIGHT, second=LEFT)).recordings
    assert recording.frames["front"].verifier_score.tolist() == [0.3, 0]
    assert scores(load(bag, policy=zoned(LEFT, second=LEFT))) == [0.3, 0]
    with pytest.raises(InputError, match=r"run: /detections: zone\.x_m needs a position"):
        load(bag, policy=zoned(Zone(x_m=(0, 3)), second=LEFT))
    assert len(extracted) == 1


def test_a_warning_that_depends_on_the_zone_is_not_cached(tmp_path, load, extracted):
    fractions = [Box(0.9, x=0.5, y=0.5, width=0.2, height=0.8)]
    bag = settled(write_bag(tmp_path / "run", scene([fractions] * 4)))
    assert not load(bag, policy=zoned(Zone(x_px=(0, 1)))).notes
    assert "fractions of the image" in load(bag, policy=zoned(LEFT)).notes[0]
    assert len(extracted) == 1


@pytest.mark.parametrize(("journalled", "reads"), [(0.3, 1), (float("nan"), 2)])
def test_a_rollout_read_by_its_own_policy_serves_another_zone_unless_the_node_refused_a_frame(
    tmp_path, load, extracted, journalled, reads
):
    with ScriptedRollout(tmp_path, zoned(LEFT)) as rollout:
        rollout.frame(0.1, journalled, data=detections(rollout.ns(0.1), SIDES), stamp_s=0.1)
    assert_equal(scores(load(settled(rollout.folder), policy=None)), [journalled])
    cached = load(rollout.folder, policy=zoned(RIGHT))
    assert (scores(cached), len(extracted)) == ([0.8], reads)
    assert_equal(contents(cached), contents(load(rollout.folder, policy=zoned(RIGHT), cache=False)))


def test_a_full_cache_drops_what_was_used_longest_ago_and_never_what_is_in_use(
    tmp_path, load, extracted, monkeypatch
):
    a, b, c, d = (settled(write_bag(tmp_path / f"r{n}", scene([n / 10]))) for n in range(1, 5))
    load(a, b)
    entries = [file for file in cache_files() if not file.suffix]
    monkeypatch.setattr(cache, "MAX_BYTES", 100 + sum(file.stat().st_size for file in entries))
    for file in entries:
        os.utime(file, (0, 0))
    load(c, d, b, skip_bad=True)
    extracted.clear()
    load(a, b, c, d)
    assert extracted == [a, d]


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


def test_a_rollout_whose_camera_was_silent_keeps_its_detections(tmp_path, load):
    alive = Liveness("/count", "std_msgs/msg/Int32", camera_topic="/camera_info")
    reading = Reading("/detections", DETECTIONS, liveness=alive)
    with ScriptedRollout(tmp_path, Policy({"front": Source(reading, 0.5)})) as rollout:
        rollout.message(0.0, "/count", alive.type, serialise(alive.type, {"data": 2}))
        rollout.frame(0.1, 0.8, data=detections(rollout.ns(0.1), SIDES), stamp_s=0.1)
    [recording] = load(settled(rollout.folder), policy=None).recordings
    assert recording.detections_of(reading).score.tolist() == [0.3, 0.8]
    with pytest.raises(InputError, match="no topic /camera_info"):
        load(rollout.folder, policy=reading)


def test_a_recording_that_has_moved_leaves_its_entry_untouched(tmp_path, load):
    load(bag := settled(write_bag(tmp_path / "run", RECORDS)))
    [entry] = [file for file in cache_files() if not file.suffix]
    inode = entry.stat().st_ino
    assert scores(load(settled(bag.rename(tmp_path / "moved")))) == [0.2, 0.9]
    assert entry.stat().st_ino == inode
