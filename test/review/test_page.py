"""The review page, in Chromium."""

import re

import pytest

from decision_node.labels.label_file import Sampling
from decision_node.recording import Label
from decision_node.review.answers import CaseAnswer
from test.support import trips
from test.support.reviews import (
    SEEN,
    open_session,
    saved_rows,
    serving,
    write_two_cameras,
    write_walk,
)

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)

COLOURS_AT_CENTRE = """() => [...document.querySelectorAll("canvas")].map((canvas) => {
    const pixel = canvas.getContext("2d").getImageData(canvas.width / 2, canvas.height / 2, 1, 1);
    return pixel.data[1] > pixel.data[0] + 50 ? "green" : pixel.data[3] ? "grey" : "none";
})"""
WALK_IN = [(27.03, 32, "clear"), (32, 36, "hazard"), (36, 42.03, "clear")]


@pytest.fixture
def opened(page, tmp_path):
    with serving(open_session(write_walk(tmp_path)), "A person in the lane.") as server:
        page.goto(server.url)
        at_case(page, 0)
        yield page


def idle(page):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")


def at_case(page, index):
    expect(page.locator("body")).to_have_attribute("data-case", str(index))
    idle(page)
    if index != "":
        page.wait_for_selector(SEEN)


def at_time(page, time_s):
    page.wait_for_function(
        "(time) => Math.abs(document.body.dataset.time - time) < 1e-3", arg=time_s
    )
    idle(page)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def choose(page, key, question):
    expect(page.locator("dialog[open]")).to_contain_text(question)
    press(page, key)
    idle(page)


def point(page, time_s, up=0):
    """In the lane of the walk-in, which shows 25.03 s to 44.03 s, or so far above it."""
    box = page.locator(".lane").evaluate("(lane) => lane.getBoundingClientRect().toJSON()")
    return box["x"] + box["width"] * (time_s - 25.03) / 19, box["y"] + 16 - up


def drag(page, from_s, to_s):
    page.mouse.move(*point(page, from_s))
    page.mouse.down()
    page.mouse.move(*point(page, to_s), steps=3)
    page.mouse.up()
    idle(page)


def test_a_fair_case_shows_the_picture_at_the_playhead_and_no_score_until_answered(opened):
    expect(opened.locator("#definition")).to_have_text("A person in the lane.")
    for time_s, colour in [(34, "green"), (37, "grey")]:
        opened.mouse.click(*point(opened, time_s, 35))
        expect(opened.locator("#caption")).to_have_text(f"0:{time_s}.0 · /camera/compressed")
        assert opened.evaluate(COLOURS_AT_CENTRE) == [colour]
    press(opened, "b")
    expect(opened.locator(".trace")).to_be_hidden()
    press(opened, "c")
    at_case(opened, 1)
    press(opened, "p")
    at_case(opened, 0)
    expect(opened.locator(".legend")).to_have_text("front: threshold 0.5")
    expect(opened.locator(".trace")).to_be_visible()
    assert opened.locator(".trace").get_attribute("d").count("L") > 180


def test_one_press_labels_one_case_and_undo_takes_it_back(opened, tmp_path):
    opened.dblclick("#clear")
    at_case(opened, 1)
    opened.evaluate("for (const key of 'hh') dispatchEvent(new KeyboardEvent('keydown', { key }))")
    at_case(opened, 2)
    both = [(10, 12.42, "hazard"), (27.03, 42.03, "clear")]
    press(opened, " ")  # The button that was clicked has not kept the focus.
    expect(opened.locator("#play-word")).to_have_text("Play")
    assert saved_rows(tmp_path) == both
    press(opened, "z", "Control+z")
    at_case(opened, 0)
    assert saved_rows(tmp_path) == []
    opened.focus("#redo")
    press(opened, " ", "Shift+Z")
    at_case(opened, 1)
    assert saved_rows(tmp_path) == both
    opened.reload()
    at_case(opened, 2)
    expect(opened.locator("[data-queue=all]")).to_contain_text("2 / 9")


def test_a_drawing_snaps_to_frames_outlasts_a_skip_and_is_saved_only_by_an_answer(opened, tmp_path):
    press(opened, "h")
    expect(opened.locator("#error")).to_contain_text("needs its start")
    drag(opened, 27.03, 32.03)
    drag(opened, 42.03, 35.97)
    press(opened, "n")
    at_case(opened, 1)
    opened.click("#drafts")
    at_case(opened, 0)
    press(opened, "c")
    choose(opened, "Escape", "hazard from 32.00 to 36.00 s")
    assert saved_rows(tmp_path) == []
    press(opened, "h")
    expect(opened.locator("#events")).to_have_text("1 of 59 events")
    assert saved_rows(tmp_path) == WALK_IN

    press(opened, "p")
    at_case(opened, 0)
    drag(opened, 39, 39.06)
    expect(opened.locator("#saved")).to_have_text("saved: hazard")
    drag(opened, 38, 40)
    expect(opened.locator("#saved")).to_have_text("changed, not saved")
    press(opened, "Escape")
    assert saved_rows(tmp_path) == WALK_IN
    opened.mouse.dblclick(*point(opened, 34))
    choose(opened, "r", "only hazard")
    assert saved_rows(tmp_path) == [(27.03, 42.03, "clear")]


def test_a_stretch_over_a_walk_in_shows_it_and_asks_before_erasing_it(page, tmp_path):
    session = open_session(write_walk(tmp_path))
    over = next(
        index
        for index, case in enumerate(session.cases)
        if case.sampling is Sampling.RANDOM and case.start_ns < 33e9 < case.end_ns
    )
    with serving(session) as server:
        page.goto(server.url)
        at_case(page, 0)
        page.mouse.click(*point(page, 31.9, 35))
        at_time(page, 31.9)
        press(page, "ArrowRight")
        at_time(page, 32)
        press(page, "s", *["Shift+ArrowRight"] * 4)
        at_time(page, 36)
        press(page, "e", "h")
        at_case(page, 1)
        page.goto(f"{server.url}#case={over}")
        at_case(page, over)
        expect(page.locator("#hazards input").last).to_have_value("36")
        press(page, "c")
        expect(page.locator("dialog[open]")).to_contain_text("you: hazard from 32.00 to 36.00 s")
        press(page, "c", "c", "Enter")
        at_case(page, over)
        assert saved_rows(tmp_path) == WALK_IN
        press(page, "c")
        choose(page, "r", "contradicts")
        expect(page.locator("#events")).to_have_text("0 of 59 events")
        page.click("#tabs >> text=Answers")
        page.select_option("#answers-label", "hazard")
        expect(page.locator("#answers-rows tr")).to_have_text(
            re.compile("27.0342.03hazard changed")
        )
        page.locator("#answers-rows a").first.click()
        expect(page.locator("#saved")).to_have_text("saved: clear")


def test_a_queue_ends_and_a_failed_save_is_shown(opened, tmp_path):
    opened.click("[data-queue=near_miss]")
    expect(opened.locator("#kind")).to_have_text("Near miss")
    opened.wait_for_selector(SEEN)
    press(opened, "c")
    at_case(opened, "")
    expect(opened.locator("#done")).to_be_visible()
    [path] = tmp_path.glob("*.labels.csv")
    path.write_text(path.read_text().replace("clear", "claer"))
    press(opened, "p")
    opened.wait_for_selector(SEEN)
    press(opened, "h")
    expect(opened.locator("#error")).to_have_text(re.compile("Not saved.*row 2: label is 'claer'"))
    expect(opened.locator("#kind")).to_have_text("Near miss")
    assert "claer" in path.read_text()


def test_a_recording_is_watched_for_a_certificate_or_browsed_as_score(page, tmp_path):
    bag, policy = write_two_cameras(tmp_path)

    def play_until(time_s):
        press(page, " ")
        page.wait_for_function("(time) => document.body.dataset.time >= time", arg=time_s)
        press(page, " ")

    def go_to(time_s):
        page.fill("#time", f"0:{time_s}")
        press(page, "Enter")
        at_time(page, time_s)

    with serving(open_session(bag, policy=policy)) as server:
        page.goto(f"{server.url}#recording=aisle&t=5.5")
        at_time(page, 5.5)
        assert page.evaluate(COLOURS_AT_CENTRE) == ["grey", "green"]
        expect(page.locator("#certificate")).to_have_attribute("aria-pressed", "true")
        expect(page.locator("#overview image[href]").first).to_be_visible()
        go_to(4)
        press(page, "f", "f", "f")
        expect(page.locator("#speed-word")).to_have_text("1×")  # noqa: RUF001
        press(page, "f", "f")
        play_until(6.5)
        for time_s, key in [(5, "s"), (6, "e")]:
            go_to(time_s)
            press(page, key)
        press(page, "Enter")
        choose(page, "2", "Which source should see the hazard from 5.00 to 6.00 s")
        before, hazard, after = saved_rows(tmp_path, "sampling", "hazard_source")
        assert (before, hazard) == ((4, 5, "clear", "full", ""), (5, 6, "hazard", "full", "rear"))
        assert after[2:] == ("clear", "full", "") and after[1] >= 6.5
        expect(page.locator("#events")).to_have_text("1 of 59 events")

        page.click("#browse")
        expect(page.locator(".trace")).to_have_count(2)
        go_to(10)
        press(page, "f", "f")
        expect(page.locator("#speed-word")).to_contain_text("16")
        play_until(11.9)
        press(page, "Enter")
        expect(page.locator("#status")).to_contain_text("Saved 1.9 s")
        assert saved_rows(tmp_path, "sampling")[3:] == [(10, 11.91, "clear", "score")]
        page.click("#tabs >> text=Recordings")
        share = page.locator("#recordings-rows progress").evaluate("(bar) => bar.position")
        assert share == pytest.approx((after[1] - 4 + 1.91) / 11.91, abs=0.002)


def test_with_no_picture_the_view_from_above_shows_each_part_of_a_rotated_stop(page, tmp_path):
    trips.record_trip(tmp_path, lane=trips.Lane(duration_s=5), rotate_s=[3])
    with serving(open_session(tmp_path)) as server:
        page.goto(server.url)
        for _ in range(2):
            page.wait_for_selector(SEEN)
            expect(page.locator("#kind")).to_have_text("Stop, one of 2 parts")
            expect(page.locator("#caption")).to_contain_text("stopping path from above")
            press(page, "c")
            idle(page)
    assert len(list(tmp_path.glob("*.labels.csv"))) == 2


def test_anothers_answer_shows_up_as_a_dispute_and_users_text_stays_text(page, tmp_path):
    text = "<img src=x id=planted>"
    walk = write_walk(tmp_path, class_name=text).rename(tmp_path / text)
    with serving(open_session(walk, by=f"{text}2"), definition=text) as server:
        page.goto(server.url)
        at_case(page, 0)
        press(page, "c")
        at_case(page, 1)
        open_session(walk, by=text).answer(0, CaseAnswer(Label.HAZARD, ((32 * 10**9, 36 * 10**9),)))
        page.click("[data-queue=disagreement]")
        expect(page.locator("#question")).to_contain_text(f"You said clear. {text} said hazard.")
        for name in ("#place", "#definition", "#by", "#agreements"):
            expect(page.locator(name)).to_contain_text(text)
        page.wait_for_selector(SEEN)
        press(page, "h")
        expect(page.locator("#status")).to_contain_text("Saved as hazard")
        assert saved_rows(tmp_path, "sampling").count((32, 36, "hazard", "disagreement")) == 1
        for tab in ("Answers", "Recordings"):
            page.click(f"#tabs >> text={tab}")
            expect(page.locator(f"#{tab.lower()}-rows")).to_contain_text(text)
        assert not page.locator("#planted").count()
