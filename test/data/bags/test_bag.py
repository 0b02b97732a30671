import os
import random
import shutil
import sqlite3
from contextlib import closing, suppress

import pytest
from mcap.writer import IndexType

from decision_node.data.bags.bag import find_recordings, open_bag
from decision_node.errors import InputError
from decision_node.messages.walk import compile_fields
from test.support import messages
from test.support.bags import (
    START_NS,
    fill_db3,
    scene,
    write_bag,
    write_db3,
    write_mcap,
    write_ros1,
)

RECORDS = scene([index / 200 for index in range(1, 101)], [1, 0] * 50)
EXPECTED = [(topic, log_ns, data) for topic, _, log_ns, data in RECORDS]
FORMS = {
    "mcap": {"chunk_size": 4000},
    "mcap lz4": {"compression": "lz4", "chunk_size": 4000},
    "mcap plain": {"compression": "none", "enable_crcs": False},
    "mcap no chunks": {"use_chunking": False},
    "mcap no index": {"index_types": IndexType.NONE, "chunk_size": 4000},
    "mcap no summary of channels": {"repeat_channels": False, "repeat_schemas": False},
    "mcap by file": {"compress": "file", "parts": 3},
    "mcap by message": {"compress": "message"},
    "db3": {"storage": "db3"},
    "db3 split": {"storage": "db3", "parts": 12},
    "db3 by file": {"storage": "db3", "compress": "file", "parts": 3},
    "db3 by message": {"storage": "db3", "compress": "message"},
}


def read(path, *window):
    with open_bag(path) as bag:
        return list(bag.messages(bag.topics, *window)), bag.notes


def contents(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("humble_db3_talker", 20),
        ("rolling_mcap_talker", 20),
        ("humble_db3_split", 6074),
        ("humble_db3_empty", 0),
        ("rolling_mcap_split_nometa", 3177),
        ("rolling_mcap_services", 10),
        ("zstd_file_split", 775),
        ("zstd_file_split_nometa", 775),
        ("mcap_cmd_vel_bare", 51),
        ("ros1", 8647),
    ],
)
def test_other_peoples_bags_read_whole(real_data, tmp_path, name, count):
    found, notes = read(shutil.copytree(real_data / "rosbag2" / name, tmp_path / name))
    assert (len(found), notes) == (count, [])


@pytest.mark.parametrize("metadata", [True, False])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_messages(tmp_path, form, metadata):
    bag = write_bag(tmp_path / "run", RECORDS, metadata=metadata, **FORMS[form])
    assert read(bag) == (EXPECTED, [])
    assert read(bag, EXPECTED[50][1], EXPECTED[120][1]) == (EXPECTED[50:121], [])
    with open_bag(bag) as opened:
        assert opened.span_ns == (START_NS, EXPECTED[-1][1])
        assert opened.layout("/detections") == messages.layout_of(messages.DETECTIONS)


@pytest.mark.parametrize("compression", [None, "bz2", "lz4"])
def test_ros1_bags_read_whole_and_by_window(tmp_path, compression):
    bag = write_ros1(tmp_path / "old.bag", RECORDS, compression, chunk_size=4000)
    assert read(bag) == (EXPECTED, [])
    assert read(bag, EXPECTED[50][1], EXPECTED[120][1]) == (EXPECTED[50:121], [])
    with open_bag(bag) as opened:
        topic = opened.topics["/hazard"]
        assert (opened.name, topic.type, topic.ros1) == ("old", "std_msgs/msg/Bool", True)


@pytest.mark.parametrize("storage", ["mcap", "db3"])
def test_a_read_only_folder_with_an_odd_name_is_read_and_left_alone(tmp_path, storage):
    bag = write_bag(tmp_path / "r[1] ?#%20 'é*", RECORDS, storage)
    before = contents(bag)
    bag.chmod(0o555)
    assert read(bag) == read(bag / "metadata.yaml") == (EXPECTED, [])
    assert contents(bag) == before
    bag.chmod(0o755)


@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize(
    "form", ["mcap", "mcap lz4", "mcap plain", "mcap no chunks", "db3", "ros1"]
)
def test_a_file_cut_anywhere_gives_only_whole_messages_and_says_so(tmp_path, form, zeros):
    if form == "ros1":
        file = write_ros1(tmp_path / "run.bag", RECORDS, chunk_size=20_000)
    else:
        [file] = write_bag(tmp_path / "run", RECORDS, metadata=False, **FORMS[form]).iterdir()
    whole = file.read_bytes()
    for share in range(30, 75, 3):
        size = len(whole) * share // 100
        file.write_bytes(whole[:size].ljust(len(whole) if zeros else 0, b"\0"))
        found, notes = read(file)
        assert found == EXPECTED[: len(found)]
        assert len(found) > len(EXPECTED) * (share - 28) / 100
        assert "whole messages" in notes[0]


@pytest.mark.parametrize("size", [60, 1500, 9000])
def test_a_db3_file_that_lost_its_tree_still_gives_its_rows(tmp_path, size):
    rng = random.Random(0)
    rows = [("/a", START_NS + index, rng.randbytes(size)) for index in range(2_500_000 // size)]
    file = write_db3(tmp_path / "run.db3", [(t, "std_msgs/msg/String", *rest) for t, *rest in rows])
    os.truncate(file, file.stat().st_size // 5)
    found, _ = read(file)
    assert found == rows[: len(found)]
    assert len(found) > 0.18 * len(rows)


def test_a_ros1_bag_that_was_being_recorded_keeps_its_open_chunk(tmp_path):
    data = write_ros1(tmp_path / "closed.bag", RECORDS).read_bytes()
    index = data.index(b"index_pos=") + 10
    size = data.index(b"size=") + 5
    data = data[:index] + bytes(8) + data[index + 8 : size] + bytes(8) + data[size + 8 :]
    (tmp_path / "run.bag.active").write_bytes(data[: data.index(EXPECTED[-1][2]) + 10])
    found, notes = read(tmp_path / "run.bag.active")
    assert found == EXPECTED[:-1]
    assert "not finished" in notes[0]


@pytest.mark.parametrize("form", ["mcap", "db3"])
def test_damage_in_the_middle_loses_only_that_part(tmp_path, form):
    bag = write_bag(tmp_path / "run", RECORDS, **FORMS[form])
    file = bag / f"run_0.{form}"
    data = bytearray(file.read_bytes())
    start, size = (len(data) // 8192 * 4096, 4096) if form == "db3" else (len(data) // 3, 700)
    data[start : start + size] = bytes(size)
    file.write_bytes(data)
    found, notes = read(bag)
    assert set(found) < set(EXPECTED)
    assert len(found) > 150 and found[-1] == EXPECTED[-1]
    assert "damaged" in notes[0] and "of the 100 messages" in notes[-1]


def test_messages_still_in_a_write_ahead_log_are_recovered_from_a_copy(tmp_path):
    (tmp_path / "live").mkdir()
    with closing(sqlite3.connect(tmp_path / "live" / "run_0.db3")) as database:
        database.execute("PRAGMA journal_mode=WAL")
        fill_db3(database, RECORDS)
        bag = shutil.copytree(tmp_path / "live", tmp_path / "run")
    before = contents(bag)
    found, notes = read(bag)
    assert found == EXPECTED
    assert "run_0.db3-wal" in notes[0]
    assert contents(bag) == before


def test_a_black_image_at_the_end_is_not_taken_for_damage(tmp_path):
    records = [*RECORDS, ("/image", "sensor_msgs/msg/Image", START_NS, bytes(50_000))]
    found, notes = read(write_bag(tmp_path / "run", records, "db3"))
    assert (len(found), notes) == (len(records), [])


@pytest.mark.parametrize(("left", "words"), [(None, "is missing"), (b"", "is empty")])
def test_a_lost_part_is_named_with_the_counts(tmp_path, left, words):
    part = write_bag(tmp_path / "run", RECORDS, parts=2) / "run_1.mcap"
    part.unlink() if left is None else part.write_bytes(left)
    found, notes = read(part.parent)
    assert found == EXPECTED[:100]
    assert "run_1.mcap" in notes[0] and words in notes[0]
    assert "/hazard has 50 of the 100 messages" in notes[1]


@pytest.mark.parametrize("text", [b"", b"\0" * 99, b"rosbag2_bagfile_information: [", b"a: 1"])
def test_damaged_metadata_is_passed_over(tmp_path, text):
    bag = write_bag(tmp_path / "run", RECORDS, parts=2)
    (bag / "metadata.yaml").write_bytes(text)
    assert read(bag) == (
        EXPECTED,
        [f"{bag}: metadata.yaml is damaged, so the files were read without it"],
    )


def test_a_file_that_playing_unpacked_is_not_read_twice(tmp_path):
    bag = write_bag(tmp_path / "run", RECORDS, compress="file")
    write_mcap(bag / "run_0.mcap", RECORDS[:5])
    assert read(bag) == (EXPECTED, [])


def test_a_renamed_file_is_still_the_recording(tmp_path):
    bag = write_bag(tmp_path / "run", RECORDS)
    (bag / "run_0.mcap").rename(bag / "corridor.mcap")
    assert read(bag) == (EXPECTED, [])


def test_a_window_and_a_topic_touch_only_their_own_chunks(tmp_path):
    images = [("/image", "sensor_msgs/msg/Image", START_NS, os.urandom(9000))] * 2
    file = write_mcap(tmp_path / "run.mcap", [*images, *RECORDS], "none", chunk_size=4000)
    file.write_bytes(file.read_bytes().replace(images[0][3], bytes(9000)))
    with open_bag(file) as bag:
        assert len(list(bag.messages(["/hazard"]))) == 100
        assert len(list(bag.messages(bag.topics, START_NS + 1))) == 199
        assert not bag.notes


def test_recordings_are_found_at_any_depth_and_other_files_are_not(tmp_path):
    split = write_bag(tmp_path / "day" / "run_10", RECORDS, parts=2, metadata=False)
    plain = write_bag(tmp_path / "day" / "run_2", RECORDS)
    bare = [write_mcap(tmp_path / f"take_{number}.mcap", RECORDS) for number in (1, 2)]
    for name in ("policy.yaml", "scores.csv", "run_2.labels.csv", "._take_1.mcap"):
        (tmp_path / name).touch()
    (tmp_path / "day" / "latest").symlink_to(plain)
    (tmp_path / "day" / "loop").symlink_to(tmp_path)
    assert find_recordings([tmp_path]) == [*bare, plain, split]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "does not exist"),
        (b"", "it is empty"),
        (b"time,score\n", "not MCAP, sqlite3 or a ROS 1 bag"),
        (b"\x89MCAP0\r\n", "nothing else in it can be read"),
        (b"SQLite format 3\0" + bytes(5000), "not a readable recording"),
    ],
)
def test_what_is_no_recording_is_refused(tmp_path, content, words):
    if content is not None:
        (tmp_path / "run.mcap").write_bytes(content)
    with pytest.raises(InputError, match=words):
        read(tmp_path / "run.mcap")


def test_a_type_that_the_bag_does_not_define_comes_from_the_msg_path(tmp_path):
    record = ("/own", "own_msgs/msg/Own", START_NS, messages.float32(0.25))
    bag = write_bag(tmp_path / "run", [record], "db3")
    with open_bag(bag) as opened, pytest.raises(InputError, match="--msg-path"):
        opened.layout("/own")
    (tmp_path / "Own.msg").write_text("float32 confidence\n")
    with open_bag(bag, [tmp_path]) as opened:
        assert compile_fields(opened.layout("/own"), ["confidence"])(record[3]) == (0.25,)


def test_a_definition_in_idl_serves_as_well(tmp_path):
    idl = (
        f"{'=' * 80}\nIDL: own_msgs/msg/Own\n"
        '#include "own_msgs/msg/Part.idl"\n'
        "module own_msgs { module msg { struct Own { own_msgs::msg::Part part; }; }; };\n"
        f"{'=' * 80}\nIDL: own_msgs/msg/Part\n"
        "module own_msgs { module msg { struct Part { float confidence; }; }; };\n"
    )
    record = ("/own", "own_msgs/msg/Own", START_NS, messages.float32(0.25))
    file = write_mcap(tmp_path / "run.mcap", [record], definitions={record[1]: ("ros2idl", idl)})
    with open_bag(file) as bag:
        assert compile_fields(bag.layout("/own"), ["part.confidence"])(record[3]) == (0.25,)


@pytest.mark.parametrize("form", ["mcap", "mcap plain", "mcap no chunks", "ros1"])
def test_random_damage_is_read_around_or_refused_in_words(tmp_path, form):
    if form == "ros1":
        file = write_ros1(tmp_path / "run.bag", RECORDS[:20])
    else:
        [file] = write_bag(tmp_path / "run", RECORDS[:20], metadata=False, **FORMS[form]).iterdir()
    whole, rng, readable = file.read_bytes(), random.Random(0), 0
    for _ in range(300):
        data = bytearray(whole[: rng.choice([len(whole), rng.randrange(20, len(whole))])])
        for at in rng.sample(range(len(data)), 3):
            data[at] = rng.randrange(256)
        file.write_bytes(data)
        with suppress(InputError):
            readable += bool(read(file)[0])
    assert readable > 30
