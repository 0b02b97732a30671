import pytest

from test.support.cli import refusal, run
from test.support.scenes import write_table
from test.support.specifications import drives, judge


@pytest.fixture
def notes(tmp_path, load):
    def notes(*titles, **options):
        columns = {title: [1, 2] for title in titles}
        path = write_table(tmp_path / "scores.csv", score=[0.1, 0.2], **columns)
        return load(path, policy=None, **options).notes

    return notes


@pytest.mark.parametrize(
    "title",
    [
        *("timestamp", "TimeStamp", "stamp", "t", "ts", "time_s", "Time (s)", "time_ns", "date"),
        *("header.stamp", "/seen/header/stamp/sec", "receive time", "simTime", "rostime"),
        *("datetime", "rosbagTimestamp", "image_timestamp_ns", "seconds", "elapsed_s"),
    ],
)
def test_an_unused_time_is_named_with_its_option(notes, title):
    [note] = notes(title)
    assert f"{title!r} looks like time" in note
    assert "give --time-column" in note
    assert not notes(title, "time")


@pytest.mark.parametrize("title", ["frame", "frame_id", "Frame number", "field.header.seq"])
def test_a_frame_number_is_not_offered_as_seconds(notes, title):
    [note] = notes(title)
    assert f"{title!r} looks like a frame number" in note
    assert "divide by the frame rate" in note


@pytest.mark.parametrize(
    "title", ["drive", "run_id", "Bag name", "session", "video", "sequence", "file", "source_file"]
)
def test_an_unused_group_is_named_with_its_option(notes, title):
    [note] = notes(title, "time")
    assert f"{title!r} looks like a recording name" in note
    assert "--group-column" in note
    assert not notes(title, "recording")
    assert not notes(title, group_column=title)


def test_other_columns_raise_no_alarm(notes):
    latencies = "latency_ms", "inference_time", "run_time", "runtime_s", "elapsed_ms", "stamp_age"
    others = "hazard_source", "time_to_collision", "field.header.frame_id", "image_file", "site"
    assert not notes(*latencies, *others)


def test_columns_in_use_raise_no_alarm(notes):
    assert not notes("time_ms", score_ms="time_ms")
    assert not notes("timestamp", "date", time_column="timestamp")


def test_the_time_column_comes_before_an_exports_own(notes):
    assert not notes("%time", "__time", "time")


def test_many_tables_share_one_note(tmp_path, load):
    paths = [write_table(tmp_path / f"{n}.csv", t=[0], stamp=[0], score=[n / 4]) for n in range(3)]
    [note] = load(*paths, policy=None).notes
    assert "0.csv and 2 more: columns 't', 'stamp' each look like time" in note


def test_repeated_times_point_to_the_unused_group(tmp_path):
    path = write_table(tmp_path / "scores.csv", drive="ab", time=[0, 0], score=[0.1, 0.2])
    assert refusal("replay", path).endswith("--group-column, perhaps 'drive'")


def test_the_note_reaches_the_terminal_the_json_and_the_page(tmp_path):
    columns = drives()
    columns["timestamp"] = columns.pop("time")
    path, page = write_table(tmp_path / "scores.csv", **columns), tmp_path / "page.html"
    options = "--score-column", "lidar", "--independent", "rows", "--json", "--report", page
    result = run("calibrate", path, *options, "-o", tmp_path / "policy.yaml")
    replayed = run("replay", path, "--score-column", "lidar")
    for told in result.err, str(result.json["notes"]), page.read_text(), replayed.err:
        assert "looks like time but is not used" in told
    assert any("'timestamp' looks like time" in note for note in judge(tmp_path)["notes"])
