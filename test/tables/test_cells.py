import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from decision_node.recording import DataOptions
from decision_node.tables.cells import csv_text, from_cell, spreadsheet_text
from decision_node.tables.scores import read_score_table


@settings(max_examples=500)
@given(st.text(" \t\r\n\xa0'\"=+-@;,a", max_size=6))
def test_any_text_is_no_formula_and_survives_padding(text):
    [[cell, _]] = csv.reader(io.StringIO(csv_text([(spreadsheet_text(text), 1)]), newline=""))
    assert not cell.strip().startswith(tuple("=+-@"))
    assert from_cell(cell) == from_cell(f" {cell}\t") == text


@pytest.mark.parametrize("cell", ["'tis", "'quoted'", "'"])
def test_an_apostrophe_that_guards_nothing_is_part_of_the_text(cell):
    assert from_cell(cell) == cell


@pytest.mark.parametrize("frames", [2, 9000])
def test_a_score_table_gives_back_the_names_that_were_written(tmp_path, frames):
    names = [" =run", "-1", "run", "run "]
    rows = [(spreadsheet_text(name), time, 0.5) for name in names for time in range(frames)]
    (tmp_path / "scores.csv").write_text(csv_text([("recording", "time", "score"), *rows]))
    found = read_score_table(tmp_path / "scores.csv", DataOptions(), ["score"])
    assert [(each.name, len(each.frames["score"].score)) for each in found] == [
        (name, frames) for name in names
    ]
