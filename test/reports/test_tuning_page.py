import csv

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

from test.support.cli import refusal, run
from test.support.layout import assert_readable, printed_pages
from test.support.scenes import write_table

HOSTILE = '</script><img src=x onerror="document.title=1">$a^$ {{ 7*7 }}'
UNCERTIFIED = ("--confidence-level", "none", "--min-recall", "0.7", "--hold-s", "0")


@pytest.fixture
def scores(tmp_path):
    """Six recordings with three events each; the first recording's second event is unseen."""
    rng, rows = np.random.default_rng(0), []
    for name in (HOSTILE, *"bcdef"):
        for frame in range(200):
            hazard = 30 <= frame % 60 < 50
            score = np.clip(rng.normal(0.6 if hazard else 0.2, 0.15), 0, 1).round(3)
            unseen = name == HOSTILE and 60 <= frame < 120
            rows.append((name, frame / 10, 0 if unseen else score, int(hazard)))
    with (tmp_path / "scores.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("recording", "time", "score", "label"), *rows])
    return np.array([row[2:] for row in rows], float)


def open_report(page, folder, *options):
    report = folder / "report.html"
    arguments = (folder / "scores.csv", "-o", folder / "p.yaml", "--report", report, "--json")
    result, requests = run("calibrate", *arguments, *options), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())
    assert requests == [report.as_uri()]
    return result


def shown_counts(page):
    return [int(page.inner_text(f"#{key}").replace(",", "")) for key in ("tn", "fp", "fn", "tp")]


def test_slider_starts_at_the_policy_and_updates_the_counts(page, tmp_path, scores):
    fit = open_report(page, tmp_path, *UNCERTIFIED).json["fit"]
    assert page.inner_text("#verdict").strip().startswith("No statistical bound")
    assert shown_counts(page) == [fit[key] for key in ("tn", "fp", "fn", "tp")]
    assert page.inner_text("#usable") == "yes"

    page.locator("#slider").fill("160")
    assert (page.inner_text("#threshold"), page.inner_text("#usable")) == ("0.800", "no")
    assert (
        shown_counts(page) == confusion_matrix(scores[:, 1], scores[:, 0] >= 0.8).ravel().tolist()
    )
    assert page.locator("#folds tr").count() == 1 + 5


def test_missed_event_is_listed_and_its_recordings_name_stays_text(page, tmp_path, scores):
    open_report(page, tmp_path, *UNCERTIFIED)
    cells = page.locator("#misses td").all_inner_texts()
    assert (cells[:2], cells[3:]) == ([HOSTILE, "9.00"], ["-", "every threshold"])
    assert page.locator("img").count() == 0
    assert page.locator(".strips path.hazard").first.get_attribute("d").count("M") == 3


def test_refusal_gets_a_report_with_the_way_forward(page, tmp_path, scores):
    result = open_report(page, tmp_path)
    assert result.code == 3
    assert "Nothing meets" in page.inner_text("#verdict")
    assert result.json["suggested_commands"][0] in page.inner_text("ul")
    assert_readable(page)


def test_every_miss_is_printed_and_marked_on_a_time_axis_of_its_own_recording(page, tmp_path):
    frame = np.arange(2000)
    hazard = frame % 40 >= 30
    score = np.where(hazard & (frame % 120 > 40), 0.8, 0.1 * (frame % 7 == 0) * ~hazard)
    for robot in ("ada", "bob"):
        (tmp_path / robot).mkdir()
        columns = {"time": frame / 10, "score": score * (1 - (robot == "bob") / 10)}
        write_table(tmp_path / robot / "scores.csv", **columns, label=hazard * 1)
    report, tables = tmp_path / "report.html", sorted(tmp_path.glob("*/scores.csv"))
    asked = (*UNCERTIFIED, "--min-recall", 0.5)
    assert (
        run("calibrate", *tables, "-o", tmp_path / "p.yaml", "--report", report, *asked).code == 0
    )
    page.goto(report.as_uri())

    assert page.locator("#misses tbody tr").count() == 34
    assert " ".join("".join(printed_pages(page)).split()).count("every threshold") == 34
    names = page.locator(".strips figcaption").all_inner_texts()
    assert names == ["scores (ada/scores.csv)", "scores (bob/scores.csv)"]
    track = page.locator(".track").first
    assert track.locator(".tick").all_inner_texts() == ["0 s", "50 s", "100 s", "150 s", "200 s"]
    assert track.locator(".miss").count() == 17
    zero, fifty, miss = (
        (box := each.bounding_box())["x"] + box["width"] / 2
        for each in (*track.locator(".tick").all()[:2], track.locator(".miss").nth(4))
    )
    assert 50 * (miss - zero) / (fifty - zero) == pytest.approx(51, abs=0.3)
    assert_readable(page)


def test_table_without_times_has_no_timeline(page, tmp_path):
    (tmp_path / "scores.csv").write_text("score,label\n" + "0.4,1\n0.1,0\n" * 100)
    assert open_report(page, tmp_path, "--independent", "rows").code == 0
    assert page.inner_text("#verdict").strip().startswith("With 95% confidence")
    assert page.locator(".strips").count() == 0


def test_report_that_cannot_be_written_changes_no_file(tmp_path, scores):
    arguments = ("-o", tmp_path / "p.yaml", "--report", tmp_path / "absent" / "r.html")
    assert "no folder" in refusal("calibrate", tmp_path / "scores.csv", *arguments, *UNCERTIFIED)
    assert not (tmp_path / "p.yaml").exists()
