import json

import duckdb
import numpy as np
import pytest

from decision_node.errors import InputError
from decision_node.recording import DataOptions
from decision_node.stats.events import find_events
from decision_node.stats.timeline import Timeline
from decision_node.tables.scores import MissingScore, read_score_table

CLEAN = "recording,time,score,label\na,0,0.25,0\na,0.1,0.75,1\na,0.2,0.5,\nb,5,1,1\nb,5.5,0,0\n"
ROWS = CLEAN.splitlines()
EXPECTED = [
    ("a", [0.25, 0.75, 0.5], [0, 1, -1], [0, 100_000_000, 200_000_000]),
    ("b", [1, 0], [1, 0], [0, 500_000_000]),
]


def read(path, columns=("score",), **options):
    return read_score_table(path, DataOptions(**options), columns)


def content(recordings):
    frames = [(recording.name, recording.frames["score"]) for recording in recordings]
    return [(n, f.score.tolist(), f.label.tolist(), f.stamp_ns.tolist()) for n, f in frames]


@pytest.fixture
def saved(tmp_path):
    def save(text, name="scores.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


def labelled(clear, hazard):
    return CLEAN.replace(",0\n", f",{clear}\n").replace(",1\n", f",{hazard}\n")


SAVED_AS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": "\n".join(
        ",".join(f'"{cell}"' for cell in row.split(",")).replace(".", ",") for row in ROWS
    ),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "title": 'Scores; north site, week 1,,,,,\n\n"Two\nlines"\n' + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "header case and padding": CLEAN.replace(",", " , ").replace("score", "SCORE"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "short row": CLEAN.replace("0.5,\n", "0.5\n"),
    "true and false": labelled("FALSE", "True"),
    "yes and no": labelled("no", "Yes"),
    "hazard and clear": labelled("Clear", "hazard"),
    "labels as floats": labelled("0.0", "1.0"),
    "interleaved and unsorted": "\n".join(ROWS[i] for i in (0, 5, 3, 1, 4, 2)),
    "notes": CLEAN.replace("label", "label,note").replace("0.75,1", '0.75,1,"a,\n""b"""'),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_spreadsheets_file_reads_like_the_clean_one(saved, form):
    assert content(read(saved(SAVED_AS[form]))) == EXPECTED


def test_a_large_file_reads_like_a_small_one(saved):
    assert content(read(saved(CLEAN.replace("b,5,", ",,,\n" * 100_000 + "b,5,")))) == EXPECTED


def test_parquet_reads_like_csv(saved, tmp_path):
    duckdb.read_csv(str(saved(CLEAN))).write_parquet(str(tmp_path / "scores.parquet"))
    assert content(read(tmp_path / "scores.parquet")) == EXPECTED


def test_json_lines_may_mix_types_and_leave_keys_out(saved):
    rows = [
        {"recording": "a", "time": 0.2, "Score": 0.5},
        {"recording": "a", "time": 0, "Score": "0.25", "label": False},
        {"recording": "a", "time": 0.1, "Score": 0.75, "label": "hazard", "box": [1, 2]},
        {"recording": "b", "time": 5, "Score": 1, "label": 1},
        {"recording": "b", "time": 5.5, "Score": 0, "label": 0},
    ]
    assert content(read(saved("\n".join(map(json.dumps, rows)), "scores.jsonl"))) == EXPECTED


@pytest.mark.parametrize("name", ["r[1].csv", "r?.csv", "r*.csv", "it's {r1}.csv"])
def test_a_path_is_never_a_pattern(saved, name):
    saved("score\n0.9\n", "r1.csv")
    assert content(read(saved(CLEAN, name))) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\nscore,label\n\n0.1,0\n,\nhigh,1\n", "row 7: score is 'high'"),
        ("score,label\n0.1,0\n85,1\n", "row 3: score is '85'; a score lies from 0 to 1"),
        ("score,label\n,1\n", "row 2: score is empty"),
        ("score,label\nnan,1\n", "row 2: score is 'nan'"),
        ("score,label\n0.1,maybe\n", "row 2: label is 'maybe'"),
        ("score,label\n0.1,2\n", "row 2: label is '2'"),
        ("score,label\n0,1,1\n", "row 2 has more cells than the header"),
        ('score,label,note\n0.1,0,"oops\n0.2,1,x\n', "row 2: a quote opens"),
        ('score,label,note\n0.1,0,\n0.1,0,"oops\n0.2,1,"x"\n0.3,1,\n', "row 3: a quote opens"),
        ('time,score\n999,0.1\n"1,000",0.1\n', "row 3: time is '1,000'; that could mark thousands"),
        ("time;score\n999,5;0,1\n1.000;0,1\n", "row 3: time is '1.000'; that could mark thousands"),
        ("time,score\n1,0.1\n2,0.1\n1,0.2\n", "row 4: time is '1'; another row"),
        ("time,score\n176000000000,0.1\n", "row 2: .* in seconds"),
        ("recording,score\na,0.1\n,0.2\n", "row 3: recording is empty"),
        ("scores,label\n0.1,0\n", "no column 'score'; did you mean 'scores'"),
        ("score,Score\n0.1,0\n", "two columns called 'score'"),
        ("score,label\n", "no rows"),
        ("", "is empty"),
    ],
)
def test_a_refusal_names_the_row_and_the_cause(saved, text, message):
    with pytest.raises(InputError, match=message):
        read(saved(text))


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_refused_with_the_fix(saved, encoding):
    with pytest.raises(InputError, match="CSV UTF-8"):
        read(saved("recording,score\ncafé,0.5\n", encoding=encoding))


def test_another_encoding_is_recognised_far_below_the_header(saved):
    with pytest.raises(InputError, match="CSV UTF-8"):
        read(saved("recording,score\n" + "a,0.5\n" * 9000 + "café,0.5\n", encoding="cp1252"))


def test_a_missing_score_has_an_error_of_its_own(saved):
    with pytest.raises(MissingScore, match="row 3: score is empty"):
        read(saved("score,label\n0.5,1\n,0\n"))


def test_a_damaged_parquet_file_is_refused_in_one_line(saved):
    with pytest.raises(InputError, match=r"\Acannot read .*\Z"):
        read(saved(CLEAN, "scores.parquet"))


@pytest.mark.parametrize("line", ['{"score": 0.', "[0.5]", '{"score": "high"}'])
def test_a_wrong_json_line_is_named(saved, line):
    with pytest.raises(InputError, match="row 3"):
        read(saved(f'{{"score": 0.5}}\n\n{line}\n', "scores.jsonl"))


def test_a_column_that_was_asked_for_must_exist(saved):
    with pytest.raises(InputError, match="no column 'time'"):
        read(saved("score\n0.5\n"), time_column="time")


def test_a_bare_column_is_one_untimed_unlabelled_recording(saved):
    [recording] = read(saved("score\n0.5\n0.1\n"))
    frames = recording.frames["score"]
    assert (recording.name, recording.duration_ns, frames.arrival_ns) == ("scores", None, None)
    assert frames.label.tolist() == [-1, -1]


def test_a_long_gap_in_the_rows_is_not_labelled_time(saved):
    times = [1_760_000_000 + time for time in (0, 0.1, 0.2, 0.4, 60, 60.1)]
    [recording] = read(saved("time,score,label\n" + "".join(f"{t},0,0\n" for t in times)))
    assert (recording.labels.start_ns / 1e9).tolist() == [0, 60]
    assert (recording.labels.end_ns / 1e9).tolist() == [0.5, 60.2]
    assert recording.start_ns == 1_760_000_000 * 10**9


def test_tags_are_one_value_for_each_recording(saved):
    text = "recording,score,site\na,0,north\nb,0,south\na,0,north\n"
    tags = [recording.tags for recording in read(saved(text), tag_columns=("site",))]
    assert tags == [{"site": "north"}, {"site": "south"}]
    with pytest.raises(InputError, match="row 5: site is 'east'"):
        read(saved(text + "a,0,east\n"), tag_columns=("site",))


def test_a_verifier_may_skip_frames(saved):
    [recording] = read(saved("score,big\n0.1,\n0.4,0.9\n"), verifier_column="big")
    np.testing.assert_equal(recording.frames["score"].verifier_score, [np.nan, 0.9])


def test_the_kitti_table_has_the_twenty_events_of_its_bags(real_data):
    recordings = read(real_data / "kitti" / "scores.csv", ("camera", "lidar"))
    timeline = Timeline.of(recordings, "camera")
    assert (len(recordings), len(timeline.label), timeline.label.sum()) == (21, 8008, 1794)
    assert find_events(timeline).counted.sum() == 20
