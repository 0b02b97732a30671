"""How quick ``review`` feels, and that a recording's length does not matter.

Two rollouts, of a minute and of an hour, hold detections at 30 Hz, 640x480 JPEG images at 10 Hz
and a stop every 20 s. The real command serves each to Chromium. Times are medians, taken inside
the page: from a key press until the next case is drawn and until the label is on disk, and for
each request for a picture with its boxes, two at a time. Each has 500 rows in
its label file from the start.
"""

from __future__ import annotations

import io
import shutil
import statistics
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from PIL import Image
from playwright.sync_api import Page, sync_playwright

from bench.figures import Figures
from decision_node.core.units import NS_PER_S
from decision_node.recording.label_file import SUFFIX, Interval, write_intervals
from decision_node.recording.model import Label
from decision_node.verifier.images import COMPRESSED
from test.support import messages
from test.support.reviews import POLICY, review_command
from test.support.rollouts import ScriptedRollout

PRESSES = 7
ROWS = 500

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
    .filter((entry) => entry.name.endsWith("/sight")).map((entry) => entry.duration)"""


class Timings(NamedTuple):
    start_s: float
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


def measure(page: Page, rollout: Path) -> Timings:
    start = time.perf_counter()
    with review_command(rollout, "--by", "bench", "--no-cache") as url:
        page.goto(url)
        page.wait_for_selector("body[data-case]")
        start_s = time.perf_counter() - start
        presses_ms = []
        for _ in range(PRESSES):
            page.wait_for_timeout(500)  # A quick labeller's pace, with pictures still loading.
            presses_ms.append(page.evaluate(PRESS_A_KEY))
        pictures_ms = page.evaluate(PICTURE_FETCHES)
        page.goto("about:blank")
    drawn_ms, saved_ms = map(statistics.median, zip(*presses_ms, strict=True))
    return Timings(start_s, drawn_ms, saved_ms, statistics.median(pictures_ms))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        executable = shutil.which("chromium") or shutil.which("chromium-browser")
        page = driver.chromium.launch(executable_path=executable).new_page()
        minute, hour = (measure(page, write_rollout(Path(folder), s)) for s in (60, 3600))
    figures = Figures("Reviewing an hour-long recording")
    figures.note("start to first case, nothing cached", hour.start_s, "s")
    figures.note("key press to next case", hour.drawn_ms, "ms")
    figures.note("key press to label on disk", hour.saved_ms, "ms")
    figures.note("fetching a picture", hour.picture_ms, "ms")
    figures.at_most("saving, an hour against a minute", hour.saved_ms / minute.saved_ms, 2)
    figures.at_most("picture, an hour against a minute", hour.picture_ms / minute.picture_ms, 2)
    figures.finish()


if __name__ == "__main__":
    main()
