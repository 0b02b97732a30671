"""The review page, in Chromium."""

import pytest

from decision_node.labels.label_file import read_intervals
from test.support.reviews import open_session, serving, write_walk

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)

COLOUR_AT_CENTRE = """() => {
    const canvas = document.getElementById("picture");
    const pixel = canvas.getContext("2d").getImageData(canvas.width / 2, canvas.height / 2, 1, 1);
    return pixel.data[1] > pixel.data[0] + 50 ? "green" : pixel.data[3] ? "grey" : "none";
}"""


@pytest.fixture
def opened(page, tmp_path):
    with serving(open_session(write_walk(tmp_path)), "A person in the lane.") as server:
        page.goto(server.url)
        at_case(page, 0)
        yield page


def at_case(page, index):
    expect(page.locator("body")).to_have_attribute("data-case", str(index))
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def rows(folder):
    intervals = (row for path in folder.glob("*.labels.csv") for row in read_intervals(path))
    return [(round(row.start_ns / 1e9, 1), row.label.name, row.by) for row in intervals]


def point(page, time_s, y):
    """On the timeline of the walk-in, which shows 25.03 s to 44.03 s."""
    box = page.locator("#timeline").bounding_box()
    return box["x"] + 34 + (box["width"] - 44) * (time_s - 25.03) / 19, box["y"] + y


def drag(page, from_s, to_s):
    page.mouse.move(*point(page, from_s, 148))
    page.mouse.down()
    page.mouse.move(*point(page, to_s, 148), steps=3)
    page.mouse.up()


def test_a_case_shows_its_trace_threshold_and_the_picture_at_the_playhead(opened):
    expect(opened.locator("#definition")).to_have_text("A person in the lane.")
    expect(opened.locator(".legend")).to_have_text("front: threshold 0.5")
    assert opened.locator(".trace").get_attribute("d").count("L") > 180
    for time_s, colour in [(34, "green"), (37, "grey")]:
        opened.mouse.click(*point(opened, time_s, 60))
        expect(opened.locator("#caption")).to_have_text(f"0:{time_s}.0 · /camera/compressed")
        assert opened.evaluate(COLOUR_AT_CENTRE) == colour


def test_one_key_labels_each_case_and_undo_takes_it_back(opened, tmp_path):
    press(opened, "c", "h", "u")
    at_case(opened, 3)
    assert [label for _, label, _ in rows(tmp_path)] == ["CLEAR", "HAZARD", "UNLABELLED"]
    press(opened, "z", "Control+z")
    at_case(opened, 1)
    assert rows(tmp_path) == [(27, "CLEAR", "first")]
    opened.reload()
    at_case(opened, 1)
    expect(opened.locator("[data-queue=all]")).to_contain_text("1 / 9")


def test_a_walk_in_needs_its_start_and_dragging_sets_it(opened, tmp_path):
    press(opened, "h")
    expect(opened.locator("#error")).to_contain_text("needs its start")
    drag(opened, 27.03, 32)
    drag(opened, 42.03, 36)
    press(opened, "h")
    expect(opened.locator("#events")).to_have_text("1 of 59 events")
    assert [row[:2] for row in rows(tmp_path)] == [(27, "CLEAR"), (32, "HAZARD"), (36, "CLEAR")]

    press(opened, "p")
    expect(opened.locator("#saved")).to_have_text("saved: hazard")
    drag(opened, 38, 40)
    expect(opened.locator("#events")).to_have_text("2 of 59 events")
    opened.mouse.dblclick(*point(opened, 34, 148))
    expect(opened.locator("#events")).to_have_text("1 of 59 events")
    assert [row[:2] for row in rows(tmp_path)] == [(27, "CLEAR"), (38, "HAZARD"), (40, "CLEAR")]


def test_keys_set_the_start_and_the_end_at_the_playhead(opened, tmp_path):
    opened.mouse.click(*point(opened, 32, 60))
    press(opened, "ArrowRight", "s", "Shift+ArrowRight", "e", "h")
    at_case(opened, 1)
    assert [start for start, _, _ in rows(tmp_path)] == [27, 32.1, 33.1]


def test_a_queue_ends_and_a_failed_save_is_shown(opened, tmp_path):
    opened.click("[data-queue=near_miss]")
    expect(opened.locator("#kind")).to_have_text("Near miss")
    press(opened, "c")
    at_case(opened, "")
    expect(opened.locator("#done")).to_be_visible()
    [path] = tmp_path.glob("*.labels.csv")
    path.write_text(path.read_text().replace("clear", "claer"))
    press(opened, "p", "h")
    expect(opened.locator("#error")).to_contain_text("row 2: label is 'claer'")
    expect(opened.locator("#kind")).to_be_visible()
    assert "claer" in path.read_text()


def test_users_text_stays_text(page, tmp_path):
    text = "<img src=x id=planted>"
    walk = write_walk(tmp_path, class_name=text).rename(tmp_path / text)
    (tmp_path / f"{text}.labels.csv").write_text(
        f"recording,start,end,label,by\n{text},1,2,hazard,{text}\n{text},1,2,clear,other\n"
    )
    with serving(open_session(walk, by=f"{text}2"), definition=text) as server:
        page.goto(server.url)
        for name in ("#place", "#question", "#definition", "#by", "#agreements"):
            expect(page.locator(name)).to_contain_text(text)
        assert not page.locator("#planted").count()
