import gzip
import os
import shutil
import zipfile
from pathlib import Path

import duckdb
import pytest

from decision_node.core.inputs import Action
from decision_node.rollouts.folder import make_room
from test.support.rollouts import START_NS, ScriptedRollout


def rollout_at(parent, hour, act=lambda rollout: None):
    with ScriptedRollout(parent, start_ns=START_NS + hour * 3600 * 10**9) as rollout:
        act(rollout)
    return rollout.folder


def rows(folder, separator=","):
    return f"recording,start,end,label\n{folder.name},0,1,hazard\n".replace(",", separator)


def test_quota_deletes_the_oldest_first_and_no_more_than_it_must(tmp_path):
    old, middle, new = (rollout_at(tmp_path, hour) for hour in range(3))
    size = sum(file.stat().st_size for file in new.iterdir())
    assert make_room(tmp_path, round(2.5 * size))
    assert sorted(tmp_path.iterdir()) == [middle, new]
    assert not old.exists()


def test_quota_spares_labelled_open_and_foreign_data(tmp_path):
    rollout_at(tmp_path, 0, lambda rollout: rollout.label(0, True))
    rollout_at(tmp_path, 1, lambda rollout: rollout.command(0, Action.MARK_FALSE_STOP))
    (tmp_path / f"{rollout_at(tmp_path, 2).name}.labels.csv").touch()
    (tmp_path / "mine.csv").write_text(f"{rollout_at(tmp_path, 3).name},0,1,hazard")
    (rollout_at(tmp_path, 5) / "Mine.TSV").touch()
    (tmp_path / f"{rollout_at(tmp_path, 6).name}.labels.csv").symlink_to("unmounted")
    (tmp_path / "holiday_photos").mkdir()
    with ScriptedRollout(tmp_path):
        spared = set(tmp_path.iterdir())
        rollout_at(tmp_path, 4)
        assert not make_room(tmp_path, 0)
        assert set(tmp_path.iterdir()) == spared


@pytest.mark.parametrize(
    ("name", "separator", "encoding"),
    [
        ("LABELS.CSV", ",", "utf-8-sig"),
        ("labels.tsv", "\t", "utf-8"),
        ("night shift [2].Csv", ";", "cp1252"),
        ("export.txt", "\t", "utf-16"),
        ("export.csv", "|", "utf-32-be"),
        ("answers.jsonl", ",", "utf-8"),
        ("no_suffix", ",", "utf-8"),
        ("mine.csv.bak", ",", "utf-8"),
        ("week 3/mine.csv", ",", "utf-8"),
    ],
)
def test_quota_spares_just_the_rollout_that_a_file_names(tmp_path, name, separator, encoding):
    named, other = rollout_at(tmp_path, 0), rollout_at(tmp_path, 1)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(rows(named, separator), encoding)
    make_room(tmp_path, 0)
    assert (named.exists(), other.exists()) == (True, False)


def test_quota_reads_workbooks(tmp_path):
    named, other = rollout_at(tmp_path, 0), rollout_at(tmp_path, 1)
    with zipfile.ZipFile(tmp_path / "Book1.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/sharedStrings.xml", f"<sst><si><t>{named.name}</t></si></sst>")
    make_room(tmp_path, 0)
    assert (named.exists(), other.exists()) == (True, False)


@pytest.mark.parametrize("name", ["mine.parquet", "mine.csv.gz", "cut.xlsx"])
def test_a_file_that_cannot_be_searched_keeps_older_rollouts_and_says_so(tmp_path, name):
    older, younger = rollout_at(tmp_path, 0), rollout_at(tmp_path, 500_000)
    path = tmp_path / name
    if name.endswith("parquet"):
        duckdb.sql(f"SELECT '{older.name}' AS recording").write_parquet(str(path))
    else:
        path.write_bytes(gzip.compress(rows(older).encode()) if "gz" in name else b"PK\3\4")
    warnings = []
    assert make_room(tmp_path, 0, warn=warnings.append)
    assert (older.exists(), younger.exists()) == (True, False)
    assert name in warnings[0]


def test_broken_links_pipes_and_odd_folders_do_not_stop_the_quota(tmp_path):
    old = rollout_at(tmp_path, 0)
    for folder in (tmp_path, old):
        (folder / "latest").symlink_to("gone")
        (folder / "gone.mcap").symlink_to("gone")
        (folder / "loop").symlink_to("loop")
        os.mkfifo(folder / "pipe.mcap")
    (tmp_path / "dangling.csv").symlink_to("gone")
    (tmp_path / "loop.csv").symlink_to("loop.csv")
    os.mkfifo(tmp_path / "pipe.csv")
    (tmp_path / "folder.csv").mkdir()
    assert make_room(tmp_path, 0)
    assert not old.exists()


def test_files_that_vanish_after_the_listing_do_not_stop_the_quota(tmp_path, monkeypatch):
    uploaded, old = rollout_at(tmp_path, 0), rollout_at(tmp_path, 1)
    (tmp_path / "mine.csv").touch()
    listing = Path.iterdir

    def list_and_remove(folder):
        found = list(listing(folder))
        (tmp_path / "mine.csv").unlink(missing_ok=True)
        if folder == uploaded:
            shutil.rmtree(uploaded)
        return iter(found)

    monkeypatch.setattr(Path, "iterdir", list_and_remove)
    assert make_room(tmp_path, 0)
    assert not old.exists()


def test_a_rollout_that_may_yet_be_marked_is_kept_and_recording_goes_on(tmp_path):
    stopped, later = rollout_at(tmp_path, 0), rollout_at(tmp_path, 1)
    assert make_room(tmp_path, 0, spare=stopped.name)
    assert (stopped.exists(), later.exists()) == (True, False)


def test_an_unreadable_label_file_keeps_rollouts_and_recording_goes_on(tmp_path, monkeypatch):
    old, opening = rollout_at(tmp_path, 0), Path.open
    (tmp_path / "theirs.csv").touch()

    def refuse(path, *arguments):  # Permissions do not bind root, as which CI may run.
        if path.name == "theirs.csv":
            raise PermissionError
        return opening(path, *arguments)

    monkeypatch.setattr(Path, "open", refuse)
    assert make_room(tmp_path, 0)
    assert old.exists()
