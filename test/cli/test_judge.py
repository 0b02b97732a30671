import threading
from dataclasses import replace

import pytest

from decision_node.core.policy import Policy, Reading, Source, Zone
from decision_node.core.units import NS_PER_S, to_ns
from decision_node.judge import chat
from decision_node.labels.label_file import Interval, Sampling, editing, label_word, read_intervals
from decision_node.policy_file import save_policy
from decision_node.recording import Label
from test.support.bags import scene, write_bag
from test.support.chat import by_colour, camera, chat_server, picture_in, prompt_in, word_for
from test.support.cli import refusal, run
from test.support.messages import DETECTIONS

FRONT = Source(Reading("/detections", DETECTIONS, ("person",)), 0.5)


def seen_at(time_s):
    """Somebody whom the detector stops for at 4 s, and somebody whom it misses at 15 s."""
    return "hazard" if 4 <= time_s < 6 or 15 <= time_s < 17 else "clear"


def write_aisle(folder, *more, sources=None, seconds=20, word_at=seen_at):
    """The stop at 10.3 s is for nothing."""
    scores = [0.8765 * (40 <= i < 60 or i == 103) for i in range(seconds * 10)]
    records = [*scene(scores), *camera(seconds, word_at), *more]
    write_bag(folder / "aisle", sorted(records, key=lambda record: record[2]))
    save_policy(Policy(sources or {"front": FRONT}), folder / "policy.yaml")
    return folder / "aisle", "--policy", folder / "policy.yaml"


def judge(server, data, *options, model="small"):
    return run("judge", *data, "--url", server.url, "--model", model, "--json", *options)


def counts(result):
    return tuple(result.json[key] for key in ("asked", "cached", "failed"))


def rows(folder):
    return [
        (row.start_ns / NS_PER_S, row.end_ns / NS_PER_S, label_word(row.label))
        for row in read_intervals(folder / "aisle.labels.csv")
        if row.by == "model:judge:small"
    ]


def label_at(folder, time_s):
    return next((word for start, end, word in rows(folder) if start <= time_s < end), None)


def answer(folder, start_s, end_s, label, sampling=Sampling.RANDOM):
    row = Interval("aisle", to_ns(start_s), to_ns(end_s), label, "first", sampling=sampling)
    with editing(folder / "aisle.labels.csv") as saved:
        saved.append(row)
    return row


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(chat, "FIRST_WAIT_S", 0.001)
    with chat_server() as running:
        yield running


def test_it_finds_a_missed_person_and_looks_at_a_brief_stop(tmp_path, server):
    result = judge(server, write_aisle(tmp_path))
    # One a second, the last, and the frame that began the brief stop.
    assert (result.code, counts(result)) == (0, (22, 0, 0)) and "leave" not in result.err
    assert rows(tmp_path) == [
        *((0, 3.1, "clear"), (3.5, 5.5, "hazard"), (6, 14.1, "clear")),
        *((14.5, 16.5, "hazard"), (17, pytest.approx(19.92), "clear")),
    ]


def test_the_model_gets_the_zone_and_the_definition_and_nothing_of_the_detector(tmp_path, server):
    zoned = replace(FRONT, reading=replace(FRONT.reading, zone=Zone(x_px=(20, 400))))
    (tmp_path / "hazard.md").write_text("\ufeffAnyone in a café's doorway.")
    judge(server, write_aisle(tmp_path, sources={"front": zoned}))
    [prompt] = set(map(prompt_in, server.requests))  # The same during stops as between them.
    assert "Anyone in a café's doorway." in prompt and "x 20 to 64" in prompt
    red, green, blue = picture_in(server.requests[0]).getpixel((20, 24))
    assert min(red, green) > 150 > blue


def test_only_what_has_no_answer_for_this_model_and_prompt_is_asked_again(tmp_path, server):
    data = write_aisle(tmp_path)
    server.reply = lambda asked: by_colour(asked) if word_for(asked) == "clear" else (200, {}, "?")
    assert counts(judge(server, data)) == (22, 0, 4) and label_at(tmp_path, 15.5) == "unsure"
    server.reply = by_colour
    assert counts(judge(server, data)) == (4, 18, 0) and label_at(tmp_path, 15.5) == "hazard"
    assert counts(judge(server, data)) == (0, 22, 0) and len(rows(tmp_path)) == 5
    assert counts(judge(server, data, model="large")) == (22, 0, 0) and len(rows(tmp_path)) == 5
    (tmp_path / "hazard.md").write_text("Cats too.")
    assert counts(judge(server, data)) == (22, 0, 0)


def test_a_run_that_ends_early_keeps_its_answers_and_writes_no_label(tmp_path, server):
    data = write_aisle(tmp_path)
    server.reply = lambda asked: by_colour(asked) if len(server.requests) <= 9 else (401, {}, "")
    assert judge(server, data, "--parallel", 1).code == 2
    assert not (tmp_path / "aisle.labels.csv").exists()
    server.reply = by_colour
    assert counts(judge(server, data)) == (13, 9, 0)


def test_requests_run_side_by_side(tmp_path, server):
    together = threading.Barrier(2, timeout=20)
    server.reply = lambda asked: (together.wait(), by_colour(asked))[1]
    assert counts(judge(server, write_aisle(tmp_path), "--parallel", 2)) == (22, 0, 0)


def test_a_failing_server_is_given_up_and_replaces_no_earlier_row(tmp_path, server):
    data = write_aisle(tmp_path)
    server.reply = lambda _: (500, {}, '{"error": {"message": "image input is not supported"}}')
    result = judge(server, data, "--parallel", 1, "--retries", 0)
    assert (result.code, counts(result)) == (2, (8, 0, 22)) and "image input" in result.err
    assert [word for *_, word in rows(tmp_path)] == ["unsure"]
    server.reply, failing = by_colour, server.reply
    judge(server, data)
    server.reply, before = failing, rows(tmp_path)
    assert judge(server, data, "--no-cache", "--retries", 0).code == 2 and rows(tmp_path) == before


def test_an_answer_that_a_person_saves_meanwhile_is_kept(tmp_path, server):
    saved = [answer(tmp_path, 0, 8, Label.HAZARD)]

    def reply(request):
        if len(server.requests) == 5:
            saved.append(answer(tmp_path, 14, 18, Label.CLEAR))
        return by_colour(request)

    server.reply = reply
    judge(server, write_aisle(tmp_path), "--parallel", 1)
    people = [row for row in read_intervals(tmp_path / "aisle.labels.csv") if not row.by_model]
    assert people == saved and len(saved) == 2 and rows(tmp_path)


def test_every_camera_counts_but_not_a_detectors_drawing(tmp_path, server):
    rear = camera(12, lambda s: "hazard" if 8 <= s < 9 else "clear", "/rear/image/compressed")
    drawn = camera(20, lambda _: "hazard", "/detections/debug_image/compressed")
    judge(server, write_aisle(tmp_path, *rear, *drawn))
    found = [label_at(tmp_path, time_s) for time_s in (1, 8, 10, 15, 18)]
    assert found == ["clear", "hazard", "clear", "hazard", None]


def test_nothing_is_clear_while_a_sources_camera_seems_to_be_missing(tmp_path, server):
    rear = replace(FRONT, reading=replace(FRONT.reading, topic="/rear/detections"))
    sources = {"front": FRONT, "rear": rear}
    data = write_aisle(tmp_path, *scene([0.1] * 200, topic="/rear/detections"), sources=sources)
    assert "--image-topic" in judge(server, data).err and label_at(tmp_path, 1) is None
    judge(server, data, "--image-topic", "/camera/compressed")
    assert label_at(tmp_path, 1) == "clear"


def test_it_says_so_before_pictures_leave_and_takes_no_for_an_answer(tmp_path, server, monkeypatch):
    data = write_aisle(tmp_path)
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("click.termui.visible_prompt_func", lambda _: "n")
    result = judge(server, data, model="large:cloud")
    assert "will leave this machine" in result.err and result.code and not server.requests
    assert judge(server, data, "--yes", model="large:cloud").code == 0


def test_it_refuses_what_it_cannot_judge(tmp_path, server):
    data = write_aisle(tmp_path, word_at=lambda _: None)
    assert "--url" in refusal("judge", *data, "--model", "small")
    assert "no camera pictures" in refusal("judge", *data, "--url", server.url, "--model", "small")


def test_monitor_corrects_the_judge_by_the_random_sample_alone(tmp_path, server):
    # This judge takes the ghost at 10.3 s for a person.
    data = write_aisle(tmp_path, word_at=lambda s: "hazard" if 10 <= s < 11 else seen_at(s))
    judge(server, data)
    answer(tmp_path, 4, 7, Label.HAZARD, Sampling.SCORE)
    alone = run("monitor", *data, "--json").json["judges"]["small"]
    assert (alone["false_stops"], alone["right_stops"], alone["kappa"]) == (0, 2, None)
    assert alone["false_stops_per_hour"]["rate"] is None

    answer(tmp_path, 8, 13, Label.CLEAR)
    for options in ((), ("--min-kappa", 0.5)):
        result = run("monitor", *data, "--json", *options).json
        corrected = result["judges"]["small"]
        assert (corrected["sampled_stops"], corrected["kappa"]) == pytest.approx((1, 0))
        assert corrected["false_stops_per_hour"]["rate"] == pytest.approx(1 / result["hours"])
    assert "Corrected by people's labels, with 1 stop(s)" in run("monitor", *data).out
