"""What watched time is saved as. The server decides, whatever the page claims."""

from types import SimpleNamespace

import pytest

from decision_node.errors import InputError
from decision_node.review import api
from decision_node.review.answers import Contradiction
from test.support.reviews import asking, open_session, saved_rows, write_two_cameras, write_walk


@pytest.fixture
def ask(tmp_path, monkeypatch):
    """The rear camera is dark from 8 s to 11 s. The server's clock is ``ask.now_s``."""
    bag, policy = write_two_cameras(tmp_path, dark_s=(8, 9, 10))
    with asking(open_session(bag, policy=policy)) as any_request:

        def ask(name, **body):
            return any_request(name, recording=0, **body)

        ask.now_s = 100.0
        monkeypatch.setattr(api, "time", SimpleNamespace(monotonic=lambda: ask.now_s))
        yield ask


def watch(ask, start_s, end_s, takes_s=None, step=0, lost=0, **claims):
    """As an honest page does at four times the speed, but for the changes."""
    span = {"from": start_s, "to": end_s}
    clip = ask("clip", **span, blind=True, step=step)
    drawn = sum(start_s < each["time"] for own in clip["pictures"] for each in own) - lost
    claims = {"blind": True, "speed": 4, **claims}
    ask("played", **{**span, "to": start_s}, pictures=0, **claims)
    ask.now_s += takes_s or (end_s - start_s) / 4
    return ask("played", **span, pictures=drawn, **claims)["watched"]


def test_every_picture_without_boxes_is_full_and_skipped_time_stays_unlabelled(ask, tmp_path):
    watch(ask, 0, 1)
    watch(ask, 4, 7)
    assert ask("save", label="hazard", hazards=[[5, 6]], hazard_sources=["rear"])["events"] == 1
    assert saved_rows(tmp_path, "sampling", "hazard_source") == [
        (0, 1, "clear", "full", ""),
        (4, 5, "clear", "full", ""),
        (5, 6, "hazard", "full", "rear"),
        (6, 7, "clear", "full", ""),
    ]
    [listed] = ask("recordings")["recordings"]
    assert (listed["labelled"], listed["fair"], listed["first_unlabelled"]) == (4, 4, 1)
    with pytest.raises(InputError, match="nothing has been watched"):
        ask("save", label="clear")


def test_anything_less_is_score(ask):
    cheats = [{"takes_s": 0.1}, {"speed": 8}, {"blind": False}, {"lost": 1}]
    for start_s, changes in enumerate(cheats):
        assert watch(ask, start_s, start_s + 1, **changes) == {
            "full": [],
            "score": [(0, start_s + 1)],
        }


def test_time_whose_pictures_were_not_all_sent_is_not_full(ask):
    assert watch(ask, 0, 2, step=0.4)["full"] == []
    found = watch(ask, 7, 11.5)
    assert found == {"full": [(7, 9), (11, 11.5)], "score": [(9, 11)]}


@pytest.mark.parametrize(
    ("name", "body"),
    [("recording", {}), ("scores", {"from": 0, "to": 9}), ("clip", {"from": 0, "to": 5})],
)
def test_a_look_at_the_detector_before_saving_makes_it_score(ask, tmp_path, name, body):
    assert watch(ask, 1, 4)["full"] == [(1, 4)]
    ask(name, **body)
    assert ask("save", label="hazard", hazards=[[2, 3]])["events"] == 0
    assert {row[-1] for row in saved_rows(tmp_path, "sampling")} == {"score"}


def test_clips_that_were_kept_around_stops_are_never_full(tmp_path):
    with asking(open_session(write_walk(tmp_path, clip_s=2.0))) as ask:
        assert "around stops" in ask("recording", recording=0, blind=True)["unfair"]
        ask("clip", recording=0, blind=True, **{"from": 10, "to": 10.5})
        for to_s, pictures in [(10, 0), (10.2, 2)]:
            span = {"from": 10, "to": to_s}
            found = ask("played", recording=0, blind=True, speed=1, pictures=pictures, **span)
    assert found["watched"] == {"full": [], "score": [(10, 10.2)]}


def test_nothing_of_the_detector_is_sent_for_a_certificate(ask):
    clip = ask("clip", **{"from": 2, "to": 2.5}, blind=True)
    assert [len(own) for own in clip["pictures"]] == [6, 6]
    assert not any(each["boxes"] for own in clip["pictures"] for each in own)
    assert not ask("recording", blind=True)["stops"] and ask("recording")["stops"]


def test_watching_again_keeps_a_hazard_until_it_is_moved_or_removed(ask, tmp_path):
    ask("save", label="hazard", hazards=[[2, 3]])
    watch(ask, 1, 4)
    assert ask("save", label="clear")["events"] == 1
    with pytest.raises(Contradiction, match=r"you: clear from 1\.50 to 2\.00 s; send"):
        ask("save", label="hazard", hazards=[[1.5, 3]], removed=[[2, 3]])
    assert ask("save", label="clear", removed=[[2, 3]])["events"] == 0
    assert [each["overruled"] for each in ask("answers")["answers"]] == [True, True, False]
    assert (ask("undo")["events"], ask("redo")["events"]) == (1, 0)


def test_a_hazard_that_only_the_boxes_revealed_does_not_count_until_watched_again(ask):
    watch(ask, 1, 6)
    ask("save", label="hazard", hazards=[[5, 5.5]])
    ask("recording")
    found = ask("save", label="hazard", hazards=[[2, 3], [4.8, 5]], overlap="replace")
    assert (found["events"], found["left_out"]) == (1, 1)
    watch(ask, 1, 4)
    assert ask("save", label="clear")["events"] == 2


def test_bad_requests_are_explained_and_write_nothing(ask, tmp_path):
    for name, body in [
        ("clip", {"from": 0, "to": 11}),
        ("clip", {"from": 2, "to": 1}),
        ("clip", {"from": 0, "to": 1, "step": "all"}),
        ("thumbnails", {"time": float("nan")}),
        ("played", {"from": 0, "to": 1}),
        ("save", {"label": "hazard", "hazards": [[1, 99]]}),
        ("save", {"label": "hazard", "hazards": [[1, 2]], "hazard_sources": ["side"]}),
        ("save", {"label": "hazard", "hazards": [[1, 2]], "overlap": True}),
    ]:
        with pytest.raises(InputError):
            ask(name, **body)
    assert not saved_rows(tmp_path)
