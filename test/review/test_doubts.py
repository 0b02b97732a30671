from pathlib import Path

from decision_node.core.decision import Cause
from decision_node.core.units import NS_PER_S
from decision_node.labels.label_file import Interval
from decision_node.recording import Label, Recording, Stop
from decision_node.review.doubts import find_doubts

RECORDING = Recording("aisle", Path("aisle"), "", {}, duration_ns=60 * NS_PER_S)


def row(start_s, end_s, label, by="model:judge:small"):
    return Interval("aisle", start_s * NS_PER_S, end_s * NS_PER_S, label, by)


def doubts(rows, *stops):
    stops = [Stop(start * NS_PER_S, end * NS_PER_S, cause) for start, end, cause in stops]
    return {
        kind: list(zip(spans.start_ns / NS_PER_S, spans.end_ns / NS_PER_S, strict=True))
        for kind, spans in vars(find_doubts(RECORDING, rows, stops)).items()
    }


def test_a_person_gets_missed_hazards_doubted_stops_and_unsure_moments():
    rows = [
        *(row(0, 10, Label.CLEAR), row(10, 12, Label.HAZARD), row(12, 30, Label.CLEAR)),
        *(row(30, 33, Label.HAZARD), row(40, 41, Label.UNLABELLED)),
    ]
    stops = (11, 13, Cause.HAZARD), (20, 21, Cause.HAZARD), (29, 34, Cause.STALE)
    found = doubts(rows, *stops)
    assert found == {"missed": [(30, 33)], "false_stops": [(20, 21)], "unsure": [(40, 41)]}


def test_people_and_onnx_models_raise_no_doubt():
    rows = [row(0, 5, Label.HAZARD, "first"), row(5, 9, Label.UNLABELLED, "model:" + "ab" * 32)]
    assert not any(doubts(rows, (20, 21, Cause.HAZARD)).values())


def test_one_judge_cannot_silence_another():
    rows = [row(0, 9, Label.CLEAR), row(0, 9, Label.HAZARD, "model:judge:large")]
    assert doubts(rows, (2, 3, Cause.HAZARD))["false_stops"] == [(2, 3)]
