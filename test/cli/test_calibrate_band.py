from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

from decision_node.core.policy import Reading, Source
from decision_node.core.units import NS_PER_MS
from decision_node.models.images import RAW
from decision_node.policy_file import load_policy, save_policy
from test.support.bags import START_NS, scene, write_bag
from test.support.cli import refusal, run
from test.support.messages import DETECTIONS, image
from test.support.onnx_models import painted, redness_model
from test.support.policies import make_policy
from test.support.scenes import DOUBTS, write_table, write_two_detectors

BAND = ("--verifier-column", "big", "--max-escalation", 0.2)
UNCERTIFIED = ("--confidence-level", "none")
CELLS = ("tp", "fp", "fn", "tn")


def table(folder, big_logit=3.0, rows=3000, **columns):
    random, hazard = np.random.default_rng(0), np.arange(rows) % 50 < 10
    cheap, big = (expit(random.normal(m * (2 * hazard - 1))) for m in (1.5, big_logit))
    return write_table(folder / "scores.csv", score=cheap, big=big, label=hazard * 1, **columns)


def calibrate(data, *arguments):
    output = data.parent / "tuned.yaml"
    result = run("calibrate", data, "-o", output, "--json", *arguments)
    assert result.code == 0, result
    return result.json, output


def assert_replays(result, data, *arguments):
    replayed = run("replay", data, "--json", *arguments).json
    assert [replayed["counts"][cell] for cell in CELLS] == [result["fit"][cell] for cell in CELLS]
    assert replayed["events"]["caught"] == result["events"]["caught"]


def test_a_good_verifier_gets_a_certified_band_with_fewer_false_alarms(tmp_path):
    result, output = calibrate(table(tmp_path), *BAND, "--independent", "rows")
    source = load_policy(output).sources["score"]
    assert result["certified"] and result["events"]["recall_lower_bound"] >= 0.95
    assert 0 < result["escalated_share"] <= 0.2
    assert (source.band.bottom, source.threshold) == tuple(
        result["band"]["best"][key] for key in ("bottom", "top")
    )
    rows = result["band"]["comparison"]["rows"]
    assert rows["tuned_band"]["fp"] == result["held_out"]["fp"] < rows["cheap_tuned"]["fp"]
    assert rows["tuned_band"]["gains"]["precision"]["low"] > 0
    assert {sum(row[cell] for cell in CELLS) for row in rows.values()} == {3000}


def test_the_written_band_replays_to_the_same_counts(tmp_path):
    delays_ms = np.random.default_rng(1).integers(10, 102, 3000)
    data = table(tmp_path, time=np.arange(3000) / 10, ms=delays_ms)
    timing = ("--verifier-ms", "ms")
    result, output = calibrate(data, *BAND, *UNCERTIFIED, *timing, "--hold-s", 0)
    assert result["band"]["recommended"]
    assert_replays(result, data, "--policy", output, *BAND[:2], *timing)


def test_a_useless_verifier_gets_no_band(tmp_path):
    data = table(tmp_path, big_logit=0)
    result, output = calibrate(data, *BAND, *UNCERTIFIED)
    assert load_policy(output).sources["score"].band is None
    assert (result["escalated_share"], result["band"]["recommended"]) == (0, False)
    assert result["thresholds"] == calibrate(data, *UNCERTIFIED)[0]["thresholds"]


def test_the_plain_threshold_pays_for_having_had_a_rival(tmp_path):
    asked = ("--independent", "rows", "--max-clear-stopped", 1)
    result, _ = calibrate(table(tmp_path, rows=500), *BAND, *asked)
    assert result["certificate"]["options"] == 2
    assert "needs 166 rows" in result["band"]["recommendation"]


def test_a_band_can_meet_floors_that_the_cheap_detector_cannot(tmp_path):
    data, floors = table(tmp_path), (*UNCERTIFIED, "--min-precision", 0.9)
    assert run("calibrate", data, "-o", tmp_path / "plain.yaml", *floors).code == 3
    result, _ = calibrate(data, *BAND, *floors)
    assert result["fit"]["precision"] >= 0.9 and result["refusal"] is None
    assert result["band"]["comparison"]["rows"]["cheap_tuned"] is None


def test_when_nothing_qualifies_no_policy_is_written(tmp_path):
    output, report = tmp_path / "tuned.yaml", tmp_path / "report.html"
    floors = (*UNCERTIFIED, "--min-precision", 0.99, "--min-recall", 0.999)
    arguments = (table(tmp_path, 0), "-o", output, "--report", report, "--json", *BAND, *floors)
    result = run("calibrate", *arguments)
    assert (result.code, result.json["escalated_share"], output.exists()) == (3, None, False)
    assert "No band is recommended" in report.read_text()


def test_with_nothing_to_hold_out_no_band_is_recommended(tmp_path):
    data = table(tmp_path, rows=50, time=np.arange(50) / 10)
    result = run("calibrate", data, "-o", tmp_path / "tuned.yaml", *BAND, *UNCERTIFIED)
    assert "No band is recommended" in result.out and "nan" not in result.out


def test_latency_and_cost_are_unknown_unless_given(tmp_path):
    data = table(tmp_path)
    row = calibrate(data, *BAND, *UNCERTIFIED)[0]["band"]["comparison"]["rows"]["tuned_band"]
    assert (row["p50_ms"], row["p95_ms"], row["cost"]) == (None, None, None)

    result, _ = calibrate(data, *BAND, *UNCERTIFIED, "--score-ms", 10, "--verifier-ms", 80)
    rows = result["band"]["comparison"]["rows"]
    prices = {name: (row["p50_ms"], row["p95_ms"], row["cost"]) for name, row in rows.items()}
    assert (prices["cheap_tuned"], prices["big_alone"]) == ((10, 10, 0.125), (80, 80, 1))
    cost = 0.125 + rows["tuned_band"]["escalated_share"]
    assert prices["tuned_band"] == pytest.approx((10, 90, cost))


def test_verdicts_that_would_be_late_earn_no_band(tmp_path):
    timings = ("--score-ms", 30, "--verifier-ms", 80)
    result, _ = calibrate(table(tmp_path), *BAND, *UNCERTIFIED, *timings)
    assert not result["band"]["recommended"]
    assert "3,000 of 3,000 verdicts would miss the latency budget" in result["notes"][0]


def test_a_copy_of_the_detector_errs_exactly_when_it_does(tmp_path):
    arguments = ("--verifier-column", "score", *BAND[2:], *UNCERTIFIED)
    errors = calibrate(table(tmp_path), *arguments)[0]["band"]["comparison"]["errors"]
    for kind in (errors["misses"], errors["false_alarms"]):
        assert kind["cheap"] == kind["big"] == kind["both"] > kind["both_by_chance"]


def test_the_terminal_and_the_report_show_all_five_contenders(tmp_path):
    report = tmp_path / "report.html"
    arguments = ("-o", tmp_path / "tuned.yaml", "--report", report, *BAND, *UNCERTIFIED)
    result = run("calibrate", table(tmp_path), *arguments)
    for text in (result.out, report.read_text()):
        for words in ("score at 0.5", "score tuned", "big alone", "score + big, tuned band"):
            assert words in text
        assert "score + big, band 0.3 to 0.7" in text
        assert not any(words in text for words in ("cheap", "stood", "of hazard frames)"))
        assert "The band is recommended" in text and "names no verifier" in text


def test_a_second_detectors_topic_serves_as_the_verifier(tmp_path):
    bag, policy = write_two_detectors(tmp_path)
    labels = ("--label-topic", "/hazard")
    result, output = calibrate(bag, "--policy", policy, *labels, *BAND[2:], *UNCERTIFIED)
    assert (result["fit"]["fp"], result["fit"]["fn"]) == (0, 0)
    assert load_policy(output).sources["front"].verifier.topic == "lidar"
    assert (result["band"]["detector"], result["band"]["verifier"]) == ("front", "lidar")
    row = result["band"]["comparison"]["rows"]["tuned_band"]
    assert (row["p50_ms"], row["p95_ms"], row["cost"]) == (20, 50, None)
    assert_replays(result, bag, "--policy", output, *labels)


def test_a_models_saved_scores_serve_as_the_verifier(tmp_path):
    scores, labels = DOUBTS
    records = scene(scores, labels)
    for index, label in enumerate(labels):
        stamp_ns = START_NS + index * 100 * NS_PER_MS
        records.append(("/image", RAW, stamp_ns, image(stamp_ns, painted(label))))
    bag = write_bag(tmp_path / "drive", sorted(records, key=lambda record: record[2]))
    source = Source(Reading("/detections", DETECTIONS), 0.5, verifier=redness_model(tmp_path))
    policy = tmp_path / "start.yaml"
    save_policy(make_policy(source, hold_s=0, latency_budget_ms=5000), policy)
    arguments = ("--policy", policy, "--label-topic", "/hazard", *BAND[2:], *UNCERTIFIED)

    assert "decision-node score" in refusal("calibrate", bag, "-o", tmp_path / "t.yaml", *arguments)
    assert run("score", bag, "--policy", policy).code == 0
    result, output = calibrate(bag, *arguments)
    assert result["band"]["recommended"]
    assert result["band"]["comparison"]["rows"]["tuned_band"]["cost"] > 0
    assert result["band"]["verifier"] == Path(source.verifier.path).name
    assert_replays(result, bag, "--policy", output, "--label-topic", "/hazard")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (BAND[2:], "needs second opinions"),
        ((*BAND, "--score-column", "score", "--score-column", "big"), "for one source"),
        ((*BAND, "--search-trigger"), "drop --search-trigger"),
        ((*BAND, "--verifier-ms", "-3"), "--verifier-ms is -3"),
        ((*BAND, "--score-ms", "ms"), "no column 'ms'"),
        ((*BAND, "--score-ms", "gaps"), "write milliseconds"),
    ],
)
def test_what_cannot_be_tuned_is_refused_in_one_line(tmp_path, arguments, words):
    data = table(tmp_path, rows=50, gaps=["", *[5] * 49])
    assert words in refusal("calibrate", data, "-o", tmp_path / "tuned.yaml", *arguments)


def test_on_kitti_the_lidar_helps_the_camera_and_the_policy_replays(real_data, tmp_path):
    data, output = real_data / "kitti" / "scores.csv", tmp_path / "tuned.yaml"
    columns = ("--score-column", "camera", "--verifier-column", "lidar")
    asked = (*BAND[2:], *UNCERTIFIED, "--min-recall", 0.8)
    result = run("calibrate", data, "-o", output, "--json", *columns, *asked).json
    assert result["band"]["recommended"] and result["escalated_share"] <= 0.2
    assert_replays(result, data, "--policy", output, *columns)
