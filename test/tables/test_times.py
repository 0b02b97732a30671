import os
import subprocess
import sys
from datetime import datetime, timedelta, timezone

import duckdb
import pytest

from decision_node.errors import InputError
from decision_node.recording import DataOptions
from decision_node.tables.scores import read_score_table
from test.support.cli import run
from test.support.scenes import write_table
from test.support.specifications import drives

EPOCH_NS = 1_760_000_000 * 10**9
ELAPSED_NS = [0, 33_000_000, 1_000_000_000, 1_067_000_000]


def date(ns, hours=0):
    zone = timezone(timedelta(hours=hours))
    return datetime.fromtimestamp(EPOCH_NS // 10**9, zone) + timedelta(microseconds=ns // 1000)


def naive(ns):
    return date(ns).replace(tzinfo=None)


FORMS = {
    "nanoseconds": lambda ns: EPOCH_NS + ns,
    "nanoseconds as numpy saves them": lambda ns: f"{EPOCH_NS + ns:.18e}",
    "microseconds": lambda ns: (EPOCH_NS + ns) // 1000,
    "milliseconds": lambda ns: (EPOCH_NS + ns) // 10**6,
    "milliseconds as floats": lambda ns: (EPOCH_NS + ns) / 10**6,
    "date with no zone": naive,
    "date in UTC": lambda ns: f"{naive(ns).isoformat(timespec='milliseconds')}Z",
    "date with an offset": lambda ns: date(ns, 2),
    "date whose offset changes": lambda ns: date(ns, 2 if ns < 10**9 else 1).isoformat(),
    "date to the nanosecond": lambda ns: f"{naive(ns):%Y-%m-%d %H:%M:%S.%f}000",
    "date with slashes and a comma": lambda ns: f'"{naive(ns):%Y/%m/%d %H:%M:%S,%f}"',
}


@pytest.fixture
def read(tmp_path):
    def read(times, title="time", notes=None):
        path = write_table(tmp_path / "t.csv", **{title: times}, score=[0.5] * len(times))
        [recording] = read_score_table(path, DataOptions(time_column=title), ["score"], notes)
        return recording.start_ns, recording.frames["score"].stamp_ns.tolist()

    return read


@pytest.mark.parametrize("form", FORMS)
def test_times_are_read_as_exports_write_them(read, form):
    assert read([FORMS[form](ns) for ns in reversed(ELAPSED_NS)]) == (EPOCH_NS, ELAPSED_NS)


@pytest.mark.parametrize("form", ["nanoseconds", "milliseconds", "date with an offset"])
def test_an_export_is_calibrated_like_the_table_in_seconds(tmp_path, form):
    def calibrated(columns):
        path = write_table(tmp_path / "scores.csv", **columns)
        options = "--score-column", "lidar", "--min-recall", 0.8, "-o", tmp_path / "policy.yaml"
        result = run("calibrate", path, *options, "--json")
        assert result.code == 0, result.err
        return result.json

    clean = drives()
    times = [FORMS[form](round(time * 1e9)) for time in clean["time"]]
    assert calibrated(clean | {"time": times}) == calibrated(clean)


def test_nanoseconds_lose_no_digit_before_they_are_rounded(read):
    start_ns = EPOCH_NS + 127
    found = read([start_ns, start_ns + 100_000_499, start_ns + 200_000_501])
    assert found == (start_ns, [0, 100_000_000, 200_001_000])


@pytest.mark.parametrize("kind", ["TIMESTAMP", "TIMESTAMPTZ", "TIMESTAMP_NS", "TIMESTAMP_MS", None])
def test_parquet_holds_timestamps_or_nanoseconds(tmp_path, kind):
    time = f"(make_timestamp(ns // 1000) || '+00')::{kind}" if kind else "ns"
    rows = f"SELECT {EPOCH_NS} + unnest({ELAPSED_NS}) AS ns"
    path = tmp_path / "scores.parquet"
    duckdb.sql(f"SELECT {time} AS time, 0.5 AS score FROM ({rows})").write_parquet(str(path))
    [recording] = read_score_table(path, DataOptions(), ["score"])
    assert recording.start_ns == EPOCH_NS
    assert recording.frames["score"].stamp_ns.tolist() == ELAPSED_NS


def test_the_computers_own_zone_changes_nothing(tmp_path):
    across_summer_time = ["2025-03-30 01:59:59.9", "2025-03-30 02:00:00", "2025-03-30 03:00:00"]
    path = write_table(tmp_path / "scores.csv", time=across_summer_time, score=[0, 0, 0])
    command = [sys.executable, "-m", "decision_node", "replay", path, "--json"]
    utc, berlin = (
        subprocess.run(command, env=os.environ | {"TZ": zone}, capture_output=True, check=True)
        for zone in ("UTC", "Europe/Berlin")
    )
    assert utc.stdout == berlin.stdout


@pytest.mark.parametrize("start_ns", [0, 1500 * 10**9, EPOCH_NS])
@pytest.mark.parametrize("title", ["%time", "field.header.stamp"])
def test_rostopic_writes_nanoseconds_however_small(read, title, start_ns):
    assert read([start_ns + ns for ns in ELAPSED_NS], title) == (start_ns, ELAPSED_NS)


def test_rostopic_times_that_were_converted_stay_seconds(read):
    assert read([ns / 1e9 for ns in ELAPSED_NS], "%time") == (0, ELAPSED_NS)


@pytest.mark.parametrize(("title", "unit_ns"), [("stamp_ns", 1), ("Time (µs)", 1000)])
def test_a_title_settles_the_unit_of_large_numbers(read, title, unit_ns):
    times = [1500 * 10**9 + ns // unit_ns for ns in ELAPSED_NS]
    assert read(times, title) == (1500 * 10**9 * unit_ns, ELAPSED_NS)


def test_a_title_settles_the_unit_of_small_numbers(read):
    assert read([0, 100, 250], "time_ms") == (0, [0, 100_000_000, 250_000_000])


@pytest.mark.parametrize(
    ("title", "times", "sign"),
    [
        ("timestamp", [0, 100, 200], "100 s apart"),
        ("day", [45939.370370, 45939.370371, 45939.370372], "1e-06 s apart"),
    ],
)
def test_small_numbers_that_look_like_no_seconds_get_a_note(read, title, times, sign):
    read(times, title, notes := [])
    [note] = notes
    assert sign in note


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["1.76E+18", "1.76E+18"], "row 2: .* a spreadsheet has rounded"),
        (["1.7600000001E+18", "1.7600000003E+18"], "row 2: .* a spreadsheet has rounded"),
        (["1.76E+12", "1.76E+12"], "row 2: .* a spreadsheet has rounded"),
        (["1.76E+09", "1.76E+09"], "row 3: .* rounded times"),
        (["2025-10-09 08:53", "2025-10-09 08:53"], "row 3: .* rounded times"),
        (["01/02/2025 08:53:20.1"], "row 2: .* the day and the month"),
        (["01-02-25 08:53:20.1"], "row 2: .* the day and the month"),
        (["09.10.2025 08:53:20"], "row 2: .* the day and the month"),
        (["53:20.1"], "row 2: .* has no date"),
        ([1_760_000_000, EPOCH_NS], "row 2: .* other rows look like nanoseconds"),
        ([EPOCH_NS, EPOCH_NS // 10**6], "row 3: .* other rows look like nanoseconds"),
        ([EPOCH_NS, 0], "row 3: .* other rows look like nanoseconds"),
        ([naive(0), 12.5], "row 3: .* other rows hold dates"),
        ([naive(0), date(10**9)], "row 3: .* only some of the dates have a zone"),
        ([1500 * 10**9, 1500 * 10**9 + 10**8], "row 2: .* could be milliseconds .* or a smaller"),
        ([0, 5 * 10**9], "row 3: .* too large for seconds"),
        ([0.1, "soon"], "row 3: time is 'soon'; write seconds"),
        ([0.1, "inf"], "row 3: time is 'inf'; write seconds"),
        (["2025-13-09 08:53:20"], "row 2: .* write seconds"),
        (["9999-01-01"], "row 2: .* write seconds"),
        ([naive(0), ""], "row 3: time is empty"),
    ],
)
def test_a_time_that_is_in_doubt_is_refused_with_the_cause(read, times, message):
    with pytest.raises(InputError, match=message):
        read(times)


def test_a_title_cannot_make_times_overflow(read):
    with pytest.raises(InputError, match="past 2100"):
        read([EPOCH_NS], "time_ms")
