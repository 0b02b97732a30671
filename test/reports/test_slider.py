"""The slider's counts against those of ``replay``, with the settings read off the page."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from decision_node.core.policy import Band, Pending, Policy, Trigger
from decision_node.core.units import NS_PER_MS
from decision_node.policy_file import load_policy, save_policy
from test.support.bags import START_NS, scene, write_bag
from test.support.cli import run
from test.support.layout import assert_readable
from test.support.messages import DETECTIONS
from test.support.policies import make_source
from test.support.scenes import write_table

CELLS = ("tp", "fp", "fn", "tn")
UNCERTIFIED = ("--confidence-level", "none", "--min-recall", 0.7)
TWO = ("--score-column", "camera", "--score-column", "lidar")
BAND = ("--score-column", "camera", "--verifier-column", "lidar", "--verifier-ms", "ms")
HAZARD = np.arange(1500) % 50 >= 38


def scores(seed, gap, offset=0.0, hazard=HAZARD):
    """A tenth of the frames have no detection, and some a score of exactly 1."""
    random = np.random.default_rng(seed)
    score = expit(random.normal(offset + gap * (2 * hazard - 1)))
    return np.where(random.random(len(score)) < 0.1, 0, np.where(score > 0.97, 1, score))


def table(folder, camera=None, lidar=None, ms=None):
    return write_table(
        folder / "scores.csv",
        time=np.arange(len(HAZARD)) / 10,
        camera=scores(0, 1) if camera is None else camera,
        lidar=scores(1, 2, offset=-1) if lidar is None else lidar,
        ms=np.random.default_rng(2).integers(10, 102, len(HAZARD)) if ms is None else ms,
        label=HAZARD * 1,
    )


def starting(folder, names, source=None, **values):
    sources = {name: source or make_source(f"/{name}", DETECTIONS) for name in names}
    save_policy(Policy(sources, **values), folder / "start.yaml")
    return folder / "start.yaml"


def open_report(page, data, *options):
    output, report = data.parent / "tuned.yaml", data.parent / "report.html"
    result = run("calibrate", data, "-o", output, "--report", report, "--json", *options)
    page.goto(report.as_uri())
    return result


def shown_counts(page):
    return [int(page.inner_text(f"#{key}").replace(",", "")) for key in CELLS]


def with_settings(policy, cells):
    """The policy that a user would write from the page's cells."""
    for name, text in zip(policy.sources, cells[-len(policy.sources) :], strict=True):
        band = policy.sources[name].band
        change = {"band": replace(band, bottom=float(text))} if band else {"threshold": float(text)}
        policy = policy.with_source(name, **change)
    return policy


def replayed(policy, data, *options):
    save_policy(policy, data.parent / "shown.yaml")
    result = run("replay", data, "--policy", data.parent / "shown.yaml", "--json", *options)
    assert result.code == 0, result.err
    return result.json


def assert_slider_replays(page, policy, data, *options):
    """Where it starts, at both ends and between."""
    slider, seen = page.locator("#slider"), set()
    for position in (slider.input_value(), 0, 37, 120, 180, slider.get_attribute("max")):
        slider.fill(str(position))
        cells = page.locator("#settings td").all_inner_texts()
        counts = replayed(with_settings(policy, cells), data, *options)["counts"]
        assert shown_counts(page) == [counts[key] for key in CELLS], cells
        seen.add(tuple(shown_counts(page)))
    assert len(seen) > 1


@pytest.mark.parametrize(("trigger", "hold_s"), [(Trigger(), 0), (Trigger(2, 3), 0.3)])
def test_two_sources_show_thresholds_that_replay_to_the_same_counts(
    page, tmp_path, trigger, hold_s
):
    data = table(tmp_path)
    start = starting(tmp_path, ("camera", "lidar"), trigger=trigger, hold_s=hold_s)
    result = open_report(page, data, "--policy", start, *TWO, *UNCERTIFIED).json
    titles = ["shared probability", "threshold of camera", "threshold of lidar"]
    assert page.locator("#settings th").all_inner_texts() == titles
    assert "counts frames" in page.inner_text("#moves")
    assert page.locator("svg text", has_text="shared probability").count() == 2
    assert shown_counts(page) == [result["fit"][key] for key in CELLS]
    assert_readable(page)
    assert_slider_replays(page, load_policy(start), data, *TWO)


def test_sources_at_different_rates_replay_to_the_same_counts(page, tmp_path):
    hazard = HAZARD[:600]
    rear = scores(1, 2, offset=-1, hazard=hazard[::2])
    records = scene(scores(0, 1, hazard=hazard), hazard, topic="/front")
    records += scene(rear, period_s=0.2, start_ns=START_NS + 33 * NS_PER_MS, topic="/rear")
    bag = write_bag(tmp_path / "drive", sorted(records, key=lambda record: record[2]))
    start = starting(tmp_path, ("front", "rear"), trigger=Trigger(2, 3), hold_s=0.25)
    labels = ("--label-topic", "/hazard")
    assert open_report(page, bag, "--policy", start, *labels, *UNCERTIFIED).code == 0
    assert "The zone of rear: everywhere that the detector sees." in page.inner_text("#zones")
    assert "decision-node replay" in page.inner_text("#zones code >> nth=1")
    assert_slider_replays(page, load_policy(start), bag, *labels)


def test_scores_that_crowd_together_get_more_digits(page, tmp_path):
    data = table(tmp_path, camera=0.6 + 1e-6 * scores(0, 2))
    open_report(page, data, *TWO[:2], *UNCERTIFIED, "--hold-s", 0)
    assert len(page.inner_text("#threshold")) > len("0.600000")
    assert_slider_replays(page, load_policy(tmp_path / "tuned.yaml"), data, *TWO[:2])


def test_a_score_whose_probability_rounds_to_one_still_counts_at_the_end(page, tmp_path):
    steep = np.where(np.arange(len(HAZARD)) % 500 == 45, 0.9, 0.6 + 0.01 * scores(0, 2))
    data = table(tmp_path, camera=steep)
    open_report(page, data, *TWO, *UNCERTIFIED, "--hold-s", 0)
    assert_slider_replays(page, load_policy(tmp_path / "tuned.yaml"), data, *TWO)
    assert page.locator("#settings td").all_inner_texts() == ["1.000", "0.900", "1.000"]


def test_after_a_refusal_the_page_names_the_trigger_that_it_counts_with(page, tmp_path):
    data, start = table(tmp_path), starting(tmp_path, ("camera", "lidar"), trigger=Trigger(9, 9))
    assert open_report(page, data, "--policy", start, *TWO, "--search-trigger").code == 3
    assert page.inner_text("#probability") == "0.500"
    assert "trigger is 1 of 1 and the hold 0.5 s" in page.inner_text("#moves")
    assert_slider_replays(page, replace(load_policy(start), trigger=Trigger()), data, *TWO)


@pytest.mark.parametrize(
    ("trigger", "hold_s", "pending"),
    [
        (Trigger(), 0, Pending.STOP),
        (Trigger(), 0.3, Pending.WAIT),
        (Trigger(2, 3), 0.2, Pending.STOP),
    ],
)
def test_a_bands_slider_moves_its_bottom_and_ends_below_its_top(
    page, tmp_path, trigger, hold_s, pending
):
    data = table(tmp_path, camera=scores(0, 0.7, offset=-1), lidar=scores(1, 3))
    source = make_source(band=Band(0.2, 0.5, 0.5, pending))
    start = starting(tmp_path, ("camera",), source, trigger=trigger, hold_s=hold_s)
    result = open_report(
        page, data, "--policy", start, *BAND, *UNCERTIFIED, "--max-escalation", 0.6
    )
    top = result.json["band"]["best"]["top"]
    assert result.json["band"]["recommended"] and top < 1
    assert "move the band's bottom" in page.inner_text("#moves")
    assert_readable(page)
    assert shown_counts(page) == [result.json["fit"][key] for key in CELLS]
    assert_slider_replays(page, load_policy(tmp_path / "tuned.yaml"), data, *BAND)
    assert 0.99 * top < float(page.inner_text("#bottom")) < top


def test_a_missed_event_is_caught_at_the_thresholds_in_its_row(page, tmp_path):
    faint = np.where(np.arange(len(HAZARD)) < 50, 0.05, 1)
    data = table(tmp_path, camera=scores(0, 2) * faint, lidar=scores(1, 2, offset=-1) * faint)
    result = open_report(page, data, *TWO, *UNCERTIFIED).json
    assert result["events"]["caught"] == 29
    cells = page.locator("#misses tr").nth(1).locator("td").all_inner_texts()
    policy, thresholds = load_policy(tmp_path / "tuned.yaml"), cells[4:6]
    assert replayed(with_settings(policy, thresholds), data, *TWO)["events"]["caught"] == 30
    higher = [float(text) * 1.001 for text in thresholds]
    assert replayed(with_settings(policy, higher), data, *TWO)["events"]["caught"] == 29


def test_an_event_whose_verdicts_come_after_the_deadline_is_caught_at_no_bottom(page, tmp_path):
    row = np.arange(len(HAZARD))
    camera = np.where(HAZARD | (row % 10 == 0), 0.5, 0)
    data = table(tmp_path, camera, HAZARD * 1, ms=np.where(row < 50, 90, 10))
    asked = (*UNCERTIFIED, "--max-escalation", 0.6, "--deadline-s", 0.05, "--hold-s", 0)
    assert open_report(page, data, *BAND, *asked).json["events"]["caught"] == 29
    assert page.locator("#misses td").all_inner_texts()[3:] == ["-", "every bottom"]


def test_the_verifiers_name_stays_text(page, tmp_path):
    name = "<img src=x>[bold]{detector}$a^$"
    rows = zip(scores(0, 0.7), scores(1, 3), HAZARD * 1, strict=True)
    with (tmp_path / "scores.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("camera", name, "label"), *rows])
    options = (*TWO[:2], "--verifier-column", name, "--max-escalation", 0.6, *UNCERTIFIED)
    assert open_report(page, tmp_path / "scores.csv", *options).code == 0
    assert name in page.inner_text("#band table >> nth=0")
    assert page.locator("img").count() == 0
    assert (
        name in run("calibrate", tmp_path / "scores.csv", "-o", tmp_path / "t.yaml", *options).out
    )
