"""How quick ``review`` feels, and that a recording's length does not matter.

Two rollouts, of a minute and of an hour, hold detections at 30 Hz, 640x480 JPEG images at 10 Hz
and a stop every 20 s. The real command serves each to Chromium. Times are medians, taken inside
the page: from a key press until the next case is drawn and until the label is on disk, for each
request for half a second of pictures, and from typing a time that was not shown before until its
picture is drawn, with boxes and without. Each has 500 rows in its label file from the start.
"""

from __future__ import annotations

import io
import shutil
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from playwright.sync_api import Page, sync_playwright

from bench.figures import Figures
from decision_node.core.units import NS_PER_S
from decision_node.labels.label_file import SUFFIX, Interval, write_intervals
from decision_node.models.images import COMPRESSED
from decision_node.recording import Label
from test.support import messages
from test.support.reviews import POLICY, SEEN, review_command
from test.support.rollouts import ScriptedRollout

PRESSES = 7
ROWS = 500
SEEKS = 15
LENGTHS_S = 60, 3600

PRESS_A_KEY = """() => {
    const start = performance.now();
    const changed = (name) => new Promise((done) => {
        const drawn = () => requestAnimationFrame(() => done(performance.now() - start));
        new MutationObserver(drawn).observe(document.body, { attributeFilter: [name] });
    });
    dispatchEvent(new KeyboardEvent("keydown", { key: "c" }));
    return Promise.all([changed("data-case"), changed("aria-busy")]);
}"""
PICTURE_FETCHES = """() => performance.getEntriesByType("resource")
    .filter((entry) => entry.name.endsWith("/clip")).map((entry) => entry.duration)"""
GO_TO = """(time) => new Promise((done) => {
    const start = performance.now(), input = document.getElementById("time");
    const observer = new MutationObserver(() => {
        if (!(Math.abs(parseFloat(document.body.dataset.time) - time) < 0.2)) return;
        observer.disconnect();
        requestAnimationFrame(() => done(performance.now() - start));
    });
    observer.observe(document.body, { attributeFilter: ["data-time"] });
    input.value = time;
    input.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
})"""


class Timings(NamedTuple):
    drawn_ms: float
    saved_ms: float
    picture_ms: float


def write_rollout(parent: Path, seconds: int) -> Path:
    picture = io.BytesIO()
    Image.effect_noise((64, 48), 60).resize((640, 480)).convert("RGB").save(picture, "JPEG")
    with ScriptedRollout(parent, POLICY) as rollout:
        for index in range(seconds * 30):
            time_s, score = index / 30, 0.9 if 300 <= index % 600 < 360 else 0.1
            if index % 3 == 0:
                image = messages.compressed_image(rollout.ns(time_s), picture.getvalue())
                rollout.message(time_s + 0.01, "/camera/compressed", COMPRESSED, image)
            data = messages.detections(rollout.ns(time_s), [score])
            rollout.frame(time_s + 0.02, score, data=data, stamp_s=time_s)
    folder = Path(rollout.folder)
    step_ns = seconds * NS_PER_S // ROWS
    rows = [
        Interval(folder.name, i * step_ns, (i + 1) * step_ns, Label.CLEAR, "earlier")
        for i in range(ROWS)
    ]
    write_intervals(folder.with_name(folder.name + SUFFIX), rows)
    return folder


def press(page: Page, url: str) -> Timings:
    page.goto(url)
    page.wait_for_selector(SEEN)
    drawn_ms, saved_ms = page.evaluate(PRESS_A_KEY)
    return Timings(drawn_ms, saved_ms, statistics.median(page.evaluate(PICTURE_FETCHES)))


def seek_ms(pages: list[Page], links: list[str]) -> list[float]:
    """The median for each recording, over the same shares of their lengths."""
    for page, link in zip(pages, links, strict=True):
        page.goto("about:blank")
        page.goto(link)
        page.wait_for_selector(SEEN)
        page.wait_for_function("!document.querySelector('#overview image:not([href])')")
    turns = []
    for share in np.random.default_rng(0).permutation(np.linspace(0.05, 0.98, SEEKS)):
        turn = []
        for page, length_s in zip(pages, LENGTHS_S, strict=True):
            turn.append(page.evaluate(GO_TO, round(share * length_s, 1)))
            page.wait_for_timeout(200)  # It fetches the pictures that follow.
        turns.append(turn)
    return [float(each) for each in np.median(turns, axis=0)]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver, ExitStack() as stack:
        urls, links = [], []
        for rollout in [write_rollout(Path(folder), seconds) for seconds in LENGTHS_S]:
            start = time.perf_counter()
            urls.append(stack.enter_context(review_command(rollout, "--by", "me", "--no-cache")))
            start_s = time.perf_counter() - start
            links.append(f"{urls[-1]}#recording={rollout.name}")
        executable = shutil.which("chromium") or shutil.which("chromium-browser")
        browser = driver.chromium.launch(executable_path=executable)
        page = browser.new_page()
        # In turns, so that whatever else the machine does slows both alike.
        turns = [[press(page, url) for url in urls] for _ in range(PRESSES)]
        pages = [page, browser.new_page()]
        seeks_ms = {
            mode: seek_ms(pages, [f"{link}&mode={mode}" for link in links])
            for mode in ("certificate", "browse")
        }
        browser.close()
    minute, hour = (Timings(*medians) for medians in np.median(turns, axis=0))
    figures = Figures("Reviewing an hour-long recording")
    figures.note("start to serving, nothing cached", start_s, "s")
    figures.note("key press to next case", hour.drawn_ms, "ms")
    figures.note("key press to label on disk", hour.saved_ms, "ms")
    figures.note("fetching half a second of pictures", hour.picture_ms, "ms")
    figures.at_most("saving, an hour against a minute", hour.saved_ms / minute.saved_ms, 2)
    figures.at_most("pictures, an hour against a minute", hour.picture_ms / minute.picture_ms, 2)
    for mode, (minute_ms, hour_ms) in seeks_ms.items():
        figures.note(f"going to a time, {mode} mode", hour_ms, "ms")
        figures.at_most(
            f"going to a time, {mode} mode, an hour against a minute", hour_ms / minute_ms, 2
        )
    figures.finish()


if __name__ == "__main__":
    main()
