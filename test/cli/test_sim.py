import sys

from test.support.cli import refusal


def test_without_gazebo_it_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "gz", None)  # Python's own way to make an import fail.
    assert "make sim" in refusal("sim")


def test_attach_takes_one_policy():
    assert "--policy" in refusal("sim", "--attach")


def test_campaign_needs_an_encounter():
    assert "--encounters" in refusal("sim", "--encounters", 0)
