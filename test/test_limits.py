"""Small files that would take without end, each given to a command that has little to spare."""

import bz2
import os
import resource
import shutil
import struct
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import lz4.frame
import pytest
import yaml
import zstandard
from rosbags import rosbag1

from decision_node.data.bags import mcap_file, sqlite_file
from decision_node.data.bags.bag import open_bag
from decision_node.errors import InputError
from decision_node.messages.definitions import definition_of
from decision_node.policy_file import load_policy
from test.support import messages
from test.support.bags import START_NS, scene, write_bag, write_db3, write_mcap
from test.support.cli import refusal

SAMPLES = Path(__file__).parent / "samples"
POLICY = (SAMPLES / "policy_format_1.yaml").read_text()
RECORDS = scene([0.1, 0.9])
MIB = 1 << 20
CAPS = {resource.RLIMIT_DATA: 512 * MIB, resource.RLIMIT_CPU: 30, resource.RLIMIT_FSIZE: 16 * MIB}
PACKERS = {"zstd": zstandard.compress, "lz4": lz4.frame.compress, "bz2": bz2.compress}

LAUGHS = "a0: &a0 [x, x]\n" + "".join(
    f"a{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * 9)}]\n" for i in range(12)
)
ENDLESS_YAML = {
    "alias as key": (LAUGHS + "*a12 : 1", "expands past"),
    "wide merge": (
        f"a: &a {{{', '.join(f'k{i}: 1' for i in range(1000))}}}\nb: {{<<: [{'*a, ' * 50_000}]}}",
        "expands past",
    ),
    "long text repeated": (f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 50_000}]", "expands past"),
    "deep": ("a: " + "[\n " * 300_000, "nested more than 32"),
    "long number": ("a: 1" + ":1" * 200_000, "over 200 characters"),
}


def capped_refusal(*arguments):
    """The one line with which a child refuses, within ``CAPS``."""

    def cap():
        for kind, limit in CAPS.items():
            resource.setrlimit(kind, (limit, limit))

    child = subprocess.run(
        [sys.executable, "-m", "decision_node", *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=120,
        preexec_fn=cap,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # Each thread reserves memory.
    )
    assert (child.returncode, child.stdout, child.stderr.count("\n")) == (2, "", 1), child.stderr
    return child.stderr


def zeros(compression, mib):
    """Every format lets frames follow each other, so this takes no time to make."""
    return PACKERS[compression](bytes(8 * MIB)) * (mib // 8)


def command_reading(kind, text, folder):
    bag = write_bag(folder / "run", RECORDS)
    spec = Path(shutil.copy(SAMPLES / "specification_format_1.yaml", folder / "spec.yaml"))
    for name in ("scores.csv", "holdout.csv"):
        (folder / name).write_text("camera,lidar,label\n0.1,0.1,0\n0.9,0.9,1\n")
    path, command = {
        "policy": (folder / "policy.yaml", ("replay", bag, "--policy", folder / "policy.yaml")),
        "specification": (spec, ("evaluate", spec)),
        "lock": (spec.with_suffix(".lock"), ("evaluate", spec)),
        "metadata": (bag / "metadata.yaml", ("inspect", bag)),
    }[kind]
    path.write_text(text)
    return path, command


@pytest.mark.parametrize(
    ("kind", "case"),
    [
        *((kind, case) for kind in ("policy", "metadata") for case in ENDLESS_YAML),
        ("specification", "wide merge"),
        ("lock", "alias as key"),
    ],
)
def test_yaml_past_a_limit_is_refused(tmp_path, kind, case):
    text, words = ENDLESS_YAML[case]
    path, command = command_reading(kind, text, tmp_path)
    line = capped_refusal(*command)
    assert str(path) in line and words in line


@pytest.mark.parametrize("kind", ["policy", "specification", "lock"])
def test_a_value_that_its_tag_cannot_hold_is_refused(tmp_path, kind):
    path, command = command_reading(kind, "format: 1\na: !!bool x", tmp_path)
    assert f"{path}, line 2: 'x' is no bool" in capped_refusal(*command)


@pytest.mark.parametrize("tag", [tag for tag in yaml.SafeLoader.yaml_constructors if tag] + ["!"])
def test_no_tag_or_odd_scalar_raises_anything_but_a_refusal(tmp_path, tag):
    bag = write_bag(tmp_path / "run", RECORDS)
    metadata = (bag / "metadata.yaml").read_text()
    for value in (
        "x",
        '""',
        "[x]",
        "{x: y}",
        "{=: x}",
        "0x_",
        "._",
        "-",
        r'"\UFFFFFFFF"',
        "<<",
        "=",
    ):
        for text in (f"!<{tag}> {value}", f"{{? !<{tag}> {value} : 1}}"):
            (tmp_path / "policy.yaml").write_text(
                POLICY.replace("threshold: 0.6", f"threshold: {text}")
            )
            with pytest.raises(InputError, match=r"policy\.yaml"):
                load_policy(tmp_path / "policy.yaml")
            (bag / "metadata.yaml").write_text(metadata.replace("count: 2", f"count: {text}"))
            with open_bag(bag) as opened:
                assert "metadata.yaml is damaged" in opened.notes[0]


def test_aliases_and_merges_within_the_limits_still_serve(tmp_path):
    (tmp_path / "policy.yaml").write_text(
        "format: 1\nsources:\n"
        "  front: &front {topic: /a, type: std_msgs/msg/Float32, threshold: 0.5, timeout_s: 1}\n"
        "  rear: &rear {<<: *front, topic: /b}\n"
        "provenance: {<<: *rear}\n"
    )
    rear = load_policy(tmp_path / "policy.yaml").sources["rear"]
    assert (rear.reading.topic, rear.threshold) == ("/b", 0.5)


def test_a_bags_qos_text_is_never_parsed(tmp_path):
    bag = write_bag(tmp_path / "run", RECORDS)
    about = yaml.safe_load((bag / "metadata.yaml").read_text())
    [topic] = about["rosbag2_bagfile_information"]["topics_with_message_count"]
    topic["topic_metadata"]["offered_qos_profiles"] = LAUGHS + "*a12 : !!bool x"
    (bag / "metadata.yaml").write_text(yaml.safe_dump(about))
    with open_bag(bag) as opened:
        assert (len(list(opened.messages(opened.topics))), opened.notes) == (2, [])


@pytest.mark.parametrize(
    ("start", "words"),
    [(b"", "it is empty"), (mcap_file.MAGIC, "over 4 GiB"), (sqlite_file.MAGIC, "over 4 GiB")],
)
def test_a_file_that_unpacks_without_end_is_refused_unwritten(tmp_path, start, words):
    (tmp_path / "run.mcap.zstd").write_bytes(zstandard.compress(start) + zeros("zstd", 100_000))
    assert words in capped_refusal("inspect", tmp_path / "run.mcap.zstd")


def test_a_file_that_the_temporary_folder_cannot_hold_is_refused(tmp_path, monkeypatch):
    bag = write_bag(tmp_path / "run", RECORDS, compress="file")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    assert "set TMPDIR" in refusal("inspect", bag)


@pytest.mark.parametrize(("mib", "words"), [(1100, "over 1 GiB"), (800, "the memory left")])
def test_a_message_that_unpacks_too_far_is_refused(tmp_path, mib, words):
    write_db3(tmp_path / "run.db3", [(*RECORDS[0][:3], zeros("zstd", mib))])
    assert words in capped_refusal("inspect", tmp_path / "run.db3")


@pytest.mark.parametrize(("compression", "cut"), [("zstd", 0), ("zstd", 5), ("lz4", 0)])
def test_an_mcap_chunk_that_unpacks_too_far_is_refused(tmp_path, compression, cut):
    file = write_mcap(tmp_path / "run.mcap", RECORDS)
    packed, name = zeros(compression, 1100), compression.encode()
    chunk = struct.pack("<QQQII", 0, 0, 100, 0, len(name)) + name + struct.pack("<Q", len(packed))
    record = struct.pack("<BQ", 6, len(chunk + packed)) + chunk + packed
    file.write_bytes(mcap_file.MAGIC + record[: len(record) - cut])
    assert "over 1 GiB" in capped_refusal("inspect", file)


@pytest.mark.parametrize("compression", ["bz2", "lz4"])
def test_a_ros1_chunk_that_unpacks_too_far_is_refused(tmp_path, compression):
    writer, packed = rosbag1.Writer(tmp_path / "run.bag"), zeros(compression, 1100)
    writer.set_compression(writer.CompressionFormat[compression.upper()])
    writer.compressor = lambda _: packed
    with writer:
        kind = messages.DETECTIONS
        topic = writer.add_connection("/a", kind, msgdef=definition_of(kind), md5sum="0" * 32)
        writer.write(topic, START_NS, b"")
    assert "over 1 GiB" in capped_refusal("inspect", tmp_path / "run.bag")


@pytest.mark.parametrize(
    "form",
    [{}, {"compress": "file", "compression": "none"}, {"compress": "message", "storage": "db3"}],
    ids=["chunk", "file", "message"],
)
def test_a_large_blank_map_still_opens(tmp_path, form):
    blank = ("/map", "sensor_msgs/msg/Image", START_NS, bytes(70 * MIB) + b"end")
    bag = write_bag(tmp_path / "run", [blank, *RECORDS], **form)
    assert sum(file.stat().st_size for file in bag.iterdir()) < 70 * MIB / 1000
    with open_bag(bag) as opened:
        found = [data for _, _, data in opened.messages(opened.topics)]
        assert found == [record[3] for record in (blank, *RECORDS)] and not opened.notes
