import socket

import pytest

from test.support.cli import refusal, run
from test.support.reviews import SEEN, review_command, write_walk


@pytest.fixture
def rollouts(tmp_path):
    return write_walk(tmp_path).parent


def test_the_other_commands_find_what_review_saved(rollouts, page):
    (rollouts / "hazard.md").write_text("\ufeffA person in the lane.\n")
    with review_command(rollouts, "--by", "first") as url:
        page.goto(url)
        page.click("[data-queue=stop]")
        page.wait_for_selector(SEEN)
        page.keyboard.press("c")
        page.wait_for_selector("#status:has-text('Saved as clear')")
        assert page.inner_text("#definition") == "A person in the lane."
    figures = run("monitor", rollouts, "--json").json
    assert (figures["false_stops"], figures["unlabelled_stops"]) == (1, 1)
    assert run("replay", rollouts, "--json").json["counts"]["fp"] > 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--by", "model:1"], "--by"),
        (["--image-topic", "/camera/compresed"], "did you mean '/camera/compressed'"),
        (["--at", "75"], "lasts 59.9 s"),
        (["--at", "5", "--recording", "aisle"], "no recording is called 'aisle'"),
        (["--definition", "missing.md"], "missing.md"),
    ],
)
def test_bad_options_are_refused_before_serving(rollouts, options, message):
    assert message in refusal("review", rollouts, *options)


def test_a_busy_port_is_refused(rollouts):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot use port" in refusal("review", rollouts, "--port", taken.getsockname()[1])


def test_at_links_to_a_time_in_the_mode_that_saves_as_score(rollouts):
    write_walk(rollouts / "other").rename(rollouts / "bay 1&2")
    assert "--recording" in refusal("review", rollouts, "--at", "33")
    with review_command(rollouts, "--at", "33.5", "--recording", "bay 1&2") as url:
        assert url.endswith("/#recording=bay+1%262&t=33.5&mode=browse")
