"""How quick ``review`` feels, and that a recording's length does not matter.

Two rollouts, of a minute and of an hour, hold detections at 30 Hz, 640x480 JPEG images at 10 Hz
and a stop every 20 s. The real command serves each to Chromium. Times are medians, taken inside
the page: from a key press until the label is on disk and the next case is drawn, and for each
request for a picture with its boxes, two at a time. Each has 500 rows in
its label file from the start.
"""

from __future__ import annotations

import io
import shutil
import statistics
import tempfile
import time
from pathlib import Path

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

KEY_TO_NEXT_CASE = """() => new Promise((done) => {
    const start = performance.now();
    const drawn = () => requestAnimationFrame(() => done(performance.now() - start));
    new MutationObserver(drawn).observe(document.body, { attributeFilter: ["data-case"] });
    dispatchEvent(new KeyboardEvent("keydown", { key: "c" }));
})"""
PICTURE_FETCHES = """() => performance.getEntriesByType("resource")
    .filter((entry) => entry.name.endsWith("/sight")).map((entry) => entry.duration)"""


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


def measure(page: Page, rollout: Path) -> tuple[float, float, float]:
    """Seconds to the first case, and milliseconds for a key press and for a picture."""
    start = time.perf_counter()
    with review_command(rollout, "--by", "bench", "--no-cache") as url:
        page.goto(url)
        page.wait_for_selector("body[data-case]")
        start_s = time.perf_counter() - start
        presses_ms = []
        for _ in range(PRESSES):
            page.wait_for_timeout(500)  # A quick labeller's pace, with pictures still loading.
            presses_ms.append(page.evaluate(KEY_TO_NEXT_CASE))
        pictures_ms = page.evaluate(PICTURE_FETCHES)
        page.goto("about:blank")
    return start_s, statistics.median(presses_ms), statistics.median(pictures_ms)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        executable = shutil.which("chromium") or shutil.which("chromium-browser")
        page = driver.chromium.launch(executable_path=executable).new_page()
        minute, hour = (measure(page, write_rollout(Path(folder), s)) for s in (60, 3600))
    figures = Figures("Reviewing an hour-long recording")
    figures.note("start to first case, nothing cached", hour[0], "s")
    figures.note("key press to next case, saved", hour[1], "ms")
    figures.note("fetching a picture", hour[2], "ms")
    figures.at_most("key press, an hour against a minute", hour[1] / minute[1], 2)
    figures.at_most("picture, an hour against a minute", hour[2] / minute[2], 2)
    figures.finish()


if __name__ == "__main__":
    main()
