from decision_node.reports.evaluation_page import Point, frontier
from test.support.cli import run
from test.support.layout import assert_readable
from test.support.specifications import column, write_drives, write_spec

HOSTILE = "<b>$x$</b>"


def test_the_frontier_keeps_what_nothing_beats_on_both_axes():
    points = [Point(1, 0.8, "a"), Point(1, 0.7, "b"), Point(3, 0.8, "c"), Point(8, 0.9, "d")]
    assert [point.name for point in frontier(points, 1)] == ["a", "d"]
    assert [point.name for point in frontier(points, -1)] == ["b"]


def test_the_page_shows_the_verdict_bars_strata_and_frontiers_with_names_as_text(tmp_path, page):
    write_drives(tmp_path / "scores.csv")
    spec = write_spec(
        tmp_path,
        candidates={HOSTILE: column("camera", p95_latency_ms=20), "lidar": column("lidar", 8)},
        strata={"by": ["site"], "min_events": 5},
        bars={"recall": {"limit": 0.8, "over": "worst"}},
    )
    run("evaluate", spec, "--report", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    assert page.inner_text(".verdict.pass").startswith("lidar wins.")
    assert "site=south" in page.inner_text("#bars td.fail")
    assert page.locator("#strata td.fail").count() == 1
    labels = page.locator("svg text").all_text_contents()
    assert {"cost", "p95 latency, ms", HOSTILE, f"{HOSTILE}*"} <= set(labels)
    assert page.locator("b").count() == 0


def test_many_bars_and_candidates_print_whole_with_the_winners_threshold(tmp_path, page):
    write_drives(tmp_path / "scores.csv")
    cameras = {f"camera_with_a_long_name_{n}": column("camera", n) for n in range(1, 7)}
    limits = {"precision": 0.7, "f_beta": 0.9, "recall": {"limit": 0.8, "over": "worst"}}
    spec = write_spec(
        tmp_path,
        candidates=cameras | {"lidar": column("lidar", 8)},
        strata={"by": ["site"], "min_events": 5},
        bars=limits | {"false_stops_per_hour": "<= 500"},
    )
    printed = run("evaluate", spec, "--report", tmp_path / "report.html").out
    page.goto((tmp_path / "report.html").as_uri())
    threshold = page.locator("#bars tr", has_text="threshold").locator("td").nth(1).inner_text()
    assert 0 < float(threshold) < 1
    assert threshold in page.inner_text(".verdict.pass") and threshold in printed
    assert page.locator("#bars td.fail").count() >= len(cameras)
    assert_readable(page)


def test_the_page_is_written_when_everyone_is_disqualified(tmp_path):
    spec = write_spec(
        tmp_path,
        candidates={"camera": column("camera", facts={"licence": "GPL"})},
        disqualifiers=[{"fact": "licence", "none_of": ["MIT"]}],
    )
    assert run("evaluate", spec, "--report", tmp_path / "report.html").code == 3
    assert "No candidate passes" in (tmp_path / "report.html").read_text()
