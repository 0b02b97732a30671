import shutil
from dataclasses import replace

import numpy as np
import pytest

from decision_node.core.policy import Band, Model, Policy, Reading
from decision_node.core.units import NS_PER_MS
from decision_node.policy_file import load_policy, save_policy
from test.support import messages
from test.support.bags import scene, write_bag
from test.support.cli import refusal, run
from test.support.policies import make_source
from test.support.scenes import write_table
from test.support.specifications import column, drives, judge, write_spec

BAGS = {"test": ["bags"], "policy": "start.yaml", "label_topic": "/hazard", "hardware": "an Orin"}
SOURCES = {name: {"source": name, "cost": 1} for name in ("camera", "lidar")}


def rows(columns, kept):
    return {name: values[kept] for name, values in columns.items()}


def record(folder, name="bags", seed=0, alter_lidar=list):
    """Two drives, in which the camera is 20 ms late and the lidar 60 ms."""
    for drive in range(2):
        columns = rows(drives(seed, count=2), slice(320 * drive, 320 * (drive + 1)))
        lidar = [
            (topic, kind, log_ns + 40 * NS_PER_MS, data)
            for topic, kind, log_ns, data in scene(columns["lidar"], topic="/lidar")
        ]
        records = scene(columns["camera"], columns["label"], topic="/camera") + alter_lidar(lidar)
        write_bag(folder / name / f"drive_{drive}", sorted(records, key=lambda each: each[2]))
    sources = {each: make_source(f"/{each}", messages.DETECTIONS) for each in SOURCES}
    save_policy(Policy(sources), folder / "start.yaml")


def test_sources_and_a_whole_policy_compete_with_measured_speeds(tmp_path):
    record(tmp_path)
    budget = {"p95_latency_ms": "<= 50", "rate_hz": ">= 10"}
    candidates = SOURCES | {"both": {"policy": "start.yaml", "cost": 2, "p95_latency_ms": 1}}
    result = judge(tmp_path, data=BAGS, candidates=candidates, budget=budget)
    assert result["winner"] == "camera"
    assert set(result["candidates"]["both"]["thresholds"]) == {"camera", "lidar"}
    for name in ("lidar", "both"):
        assert result["candidates"][name]["failures"] == [
            "p95_latency_ms is 60 and must be <= 50: missed by 10"
        ]
    rate = {"value": pytest.approx(10), "method": "the recordings", "hardware": "an Orin"}
    assert result["candidates"]["camera"]["speed"]["rate_hz"] == rate


def test_unreadable_messages_lower_the_valid_share_and_the_sustained_rate(tmp_path):
    def cut_short(records):
        return [(*r[:3], r[3][:30]) if 20 <= n < 36 else r for n, r in enumerate(records)]

    record(tmp_path, alter_lidar=cut_short)
    sections = {"bars": {"valid_share": 0.99}, "budget": {"rate_hz": 9}}
    result = judge(tmp_path, data=BAGS, candidates=SOURCES, **sections)
    assert result["winner"] == "camera"
    values = [check["value"] for check in result["candidates"]["lidar"]["checks"]]
    assert values == pytest.approx([0.95, 8.4])


def test_a_policy_with_a_band_is_tuned_and_confirmed_as_a_cascade(tmp_path):
    record(tmp_path)
    record(tmp_path, "later", seed=1)
    camera = load_policy(tmp_path / "start.yaml").sources["camera"]
    verifier = Reading("/lidar", messages.DETECTIONS)
    banded = replace(camera, band=Band(0.2, 0.5, 0.5), verifier=verifier)
    save_policy(Policy({"camera": banded}), tmp_path / "band.yaml")
    data, cascade = BAGS | {"holdout": ["later"]}, {"policy": "band.yaml"}
    spec = write_spec(tmp_path, data=data, candidates={"cascade": cascade})
    assert "add max_escalation" in refusal("evaluate", spec)
    write_spec(tmp_path, data=data, candidates={"cascade": cascade | {"max_escalation": 0.2}})
    run("evaluate", spec, "--freeze")
    result = run("evaluate", spec, "--confirm", "--json").json
    assert result["candidates"]["cascade"]["speed"]["p95_latency_ms"]["value"] == 60
    source = load_policy(result["policy"]).sources["camera"]
    assert source.verifier == verifier
    assert source.band != banded.band


def test_a_model_is_timed_on_this_machine_and_locked(folder):
    from test.support.onnx_models import description, redness_model

    description(redness_model(folder), folder)
    candidates = {"camera": column("camera", model="model.yaml", p95_latency_ms=5000)}
    result = judge(folder, candidates=candidates, budget={"p95_latency_ms": 4000})
    latency = result["candidates"]["camera"]["speed"]["p95_latency_ms"]
    assert result["winner"] == "camera"
    assert "runs of red.onnx" in latency["method"]
    assert "CPUExecutionProvider" in latency["hardware"]
    run("evaluate", folder / "spec.yaml", "--freeze")
    with (folder / "red.onnx").open("ab") as model:
        model.write(b"\x32\x01x")  # A doc string, so that it still loads.
    assert "red.onnx changed" in refusal("evaluate", folder / "spec.yaml")


def test_a_latency_column_is_measured_and_a_plain_figure_is_marked_declared(folder):
    write_table(folder / "scores.csv", **drives(), ms=np.tile([10] * 9 + [110], 256))
    candidates = {
        "camera": column("camera", latency_column="ms"),
        "lidar": column("lidar", p95_latency_ms=60, rate_hz=10),
    }
    spec = write_spec(folder, candidates=candidates, budget={"p95_latency_ms": 100})
    assert "name their data.hardware" in refusal("evaluate", spec)
    out = run("evaluate", write_spec(folder, candidates=candidates, data={"hardware": "a Pi"})).out
    assert "110.0 ms and sustained rate 50.0 Hz, measured from ms on a Pi" in out
    assert "60.0 ms and sustained rate 10.0 Hz, declared, not measured" in out


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"bars": {"false_stops_per_hour": 5}}, "bars.false_stops_per_hour has no data"),
        ({"rule": {"rank_by": "false_stops_per_hour"}}, "rule.rank_by has no data"),
        ({"bars": {"valid_share": 0.9}}, "bars.valid_share has no data"),
        ({"budget": {"rate_hz": 10}}, "budget.rate_hz has no data"),
        ({"rule": {"tie_winner": "faster"}}, "rule.tie_winner has no data"),
        ({"data": {"min_kappa": 0.8}}, "data.min_kappa has no data"),
        (
            {"bars": {"certified_event_recall": 0.9}, "tuning": {"confidence_level": 0.9}},
            "bars.certified_event_recall has no data",
        ),
        ({"tuning": {"search_trigger": True}}, ": search_trigger needs times"),
        ({"candidates": {"camera": column("camera"), "b": column("lidr")}}, "'lidr'"),
    ],
)
def test_what_a_table_without_times_cannot_judge_is_refused(tmp_path, sections, words):
    write_table(tmp_path / "scores.csv", **{k: v for k, v in drives().items() if k != "time"})
    assert words in refusal("evaluate", write_spec(tmp_path, **sections))


def test_sources_with_different_frames_are_refused(tmp_path):
    record(tmp_path, alter_lidar=lambda records: records[:-1])
    message = refusal("evaluate", write_spec(tmp_path, data=BAGS, candidates=SOURCES))
    assert "lidar and camera were scored on different frames: in drive_0" in message


def test_a_column_with_a_gap_is_refused(tmp_path):
    columns = drives()
    write_table(tmp_path / "scores.csv", **columns | {"lidar": ["", *columns["lidar"][1:]]})
    message = refusal("evaluate", write_spec(tmp_path))
    assert "different frames" in message
    assert "lidar" in message


@pytest.mark.parametrize(("name", "words"), [("time", "is stamped"), ("label", "different labels")])
def test_a_candidates_own_table_must_match_frame_for_frame(folder, name, words):
    columns = drives()
    candidates = {"camera": column("camera"), "lidar": column("lidar", test=["own.csv"])}
    write_table(folder / "own.csv", **columns)
    assert judge(folder, candidates=candidates)["winner"] == "lidar"
    columns[name][319] = 32 if name == "time" else 0
    write_table(folder / "own.csv", **columns)
    assert words in refusal("evaluate", folder / "spec.yaml")


@pytest.mark.parametrize("leak", ["file", "copy", "name", "stretch"])
def test_a_holdout_that_overlaps_the_test_data_is_refused(folder, leak):
    test, holdout = drives(), drives(seed=1)
    if leak == "name":
        holdout["recording"][:320] = test["recording"][0]
    if leak == "stretch":
        holdout["camera"][400:440], holdout["lidar"][400:440] = (
            test["camera"][:40],
            test["lidar"][:40],
        )
    write_table(folder / "holdout.csv", **holdout)
    if leak == "copy":
        shutil.copy(folder / "scores.csv", folder / "holdout.csv")
    spec = write_spec(folder, data={"holdout": ["scores.csv" if leak == "file" else "holdout.csv"]})
    assert "the test data and the holdout overlap: drive_0_00" in refusal("evaluate", spec)


def test_coarse_scores_and_equal_file_names_are_no_overlap(tmp_path):
    (tmp_path / "later").mkdir()
    for path, frames in (("scores.csv", 400), ("later/scores.csv", 300)):
        label = np.arange(frames) % 2
        write_table(tmp_path / path, label=label, camera=0.1 + 0.8 * label, lidar=label)
    assert judge(tmp_path, data={"holdout": ["later/scores.csv"]})["winner"] == "camera"


def test_labellers_must_agree_and_a_lead_under_their_disagreement_is_named(folder):
    spans = {"first": (0, 7, 8), "second": (0, 7.5, 8)}
    lines = ["recording,start,end,label,by"]
    for by, (start, middle, end) in spans.items():
        lines += [
            f"drive_0_00,{start},{middle},clear,{by}",
            f"drive_0_00,{middle},{end},hazard,{by}",
        ]
    (folder / "drive_0_00.labels.csv").write_text("\n".join(lines))
    message = refusal("evaluate", write_spec(folder, data={"min_kappa": 0.8}))
    assert "first and second have kappa 0.64" in message
    result = judge(folder, data={"min_kappa": 0.6})
    assert result["labellers_disagreement"] == pytest.approx(1 / 3)
    assert "smaller than the labellers' own disagreement" in " ".join(result["verdict"])


def test_a_command_to_copy_keeps_its_options(tmp_path):
    record(tmp_path)
    model = Model("big.onnx", "/image", (32, 32), "classifier", 0, sha256="0" * 64)
    start = load_policy(tmp_path / "start.yaml").with_source("camera", verifier=model)
    save_policy(start, tmp_path / "start.yaml")
    candidates = {"cascade": {"source": "camera", "max_escalation": 0.2}}
    message = refusal("evaluate", write_spec(tmp_path, data=BAGS, candidates=candidates))
    assert "candidates.cascade: " in message
    assert message.endswith("--policy POLICY")
