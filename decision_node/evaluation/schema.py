"""The JSON Schema of specification format 1."""

from __future__ import annotations

from typing import get_args

from decision_node.core.policy_schema import (
    FLAG,
    TEXT,
    Schema,
    between,
    listing,
    mapping,
    matching,
    positive,
)
from decision_node.evaluation.bars import BUDGET, QUALITY, RANKING, Over
from decision_node.tuning.requirements import Catch, Independent

FORMAT = 1
MAX_CANDIDATES = 100
LIMIT = r"\s*([<>])(=?)\s*(\d+\.?\d*|\.\d+)\s*"


def named(item: Schema, most: int = 1000) -> Schema:
    """A mapping whose keys the user chooses."""
    sizes = {"minProperties": 1, "maxProperties": most}
    return {"type": "object", "additionalProperties": item, **sizes}


def _if_it_is(kind: str, then: Schema, otherwise: Schema) -> Schema:
    """Unlike ``anyOf``, this leaves one branch's error to explain."""
    return {"if": {"type": kind}, "then": then, "else": otherwise}


_NUMBER: Schema = {"type": "number"}
_AMOUNT = between(0, 1e15)
_FACT: Schema = {"type": ["string", "number", "boolean"]}
_DATE = matching(r"\d{4}-\d\d-\d\d", "write a date as 2026-12-31")
# The surrogates that are left stand for the bytes of a name that is not UTF-8.
_PATH = matching(r"[^\x00\ud800-\udc7f\udd00-\udfff]+", "write a path")
_PATHS = listing(_PATH)
_LIMIT = _if_it_is("number", _AMOUNT, matching(LIMIT, 'write a limit such as ">= 0.8" or "<= 5"'))
_OVER = {"enum": [over.value for over in Over]}
_BAR = _if_it_is("object", mapping(("limit",), limit=_LIMIT, over=_OVER, weighted=FLAG), _LIMIT)

_DATA = mapping(
    ("test",),
    test=_PATHS,
    holdout=_PATHS,
    sampling=TEXT,
    labelling=TEXT,
    hardware=TEXT,
    min_kappa=between(0, 1),
    production_mix=named(named(positive(1)), 10),
    tags=named(named(listing(TEXT))),
    policy=_PATH,
    labels=_PATHS,
    holdout_labels=_PATHS,
    msg_path=_PATHS,
    label_topic=TEXT,
    label_column=TEXT,
    group_column=TEXT,
    time_column=TEXT,
)
_CANDIDATE = mapping(
    score_column=TEXT,
    source=TEXT,
    policy=_PATH,
    verifier_column=TEXT,
    max_escalation=positive(1),
    test=_PATHS,
    holdout=_PATHS,
    cost=_AMOUNT,
    facts=named(_FACT),
    model=_PATH,
    latency_column=TEXT,
    verifier_latency_column=TEXT,
    p95_latency_ms=_AMOUNT,
    rate_hz=_AMOUNT,
)
_DISQUALIFIER = mapping(
    ("fact",), fact=TEXT, one_of=listing(_FACT), none_of=listing(_FACT), because=TEXT
)
# ``Requirements`` checks the ranges.
_TUNING = mapping(
    min_recall=_NUMBER,
    min_precision=_NUMBER,
    max_clear_stopped=_NUMBER,
    max_false_stops_per_hour=_NUMBER,
    beta=_NUMBER,
    cost_miss=_NUMBER,
    cost_false_stop=_NUMBER,
    confidence_level=_if_it_is(
        "string", matching("(?i:none)", "write a number, such as 0.95, or none"), _NUMBER
    ),
    deadline_s=_NUMBER,
    independent={"enum": list(get_args(Independent))},
    catch={"enum": list(get_args(Catch))},
    search_trigger=FLAG,
    folds={"type": "integer"},
    seed={"type": "integer"},
    hold_s=between(0, 3600),
)

SPECIFICATION = mapping(
    ("format", "decision", "authored", "review_by", "data", "candidates", "bars", "rule"),
    format={"const": FORMAT},
    decision=TEXT,
    owners=listing(TEXT),
    authored=_DATE,
    review_by=_DATE,
    data=_DATA,
    strata=mapping(
        ("by", "min_events"), by=listing(TEXT, 1, 10), min_events=between(1, 1e9, "integer")
    ),
    candidates={
        **named(_CANDIDATE, MAX_CANDIDATES),
        "propertyNames": matching(".{1,60}", "name a candidate in 1 to 60 characters"),
    },
    disqualifiers=listing(_DISQUALIFIER, 0),
    tuning=_TUNING,
    bars={
        **mapping(**{m.value: _if_it_is("array", listing(_BAR, 1, 10), _BAR) for m in QUALITY}),
        "minProperties": 1,
    },
    budget=mapping(**{metric.value: _LIMIT for metric in BUDGET}),
    rule=mapping(
        ("rank_by",),
        rank_by={"enum": [metric.value for metric in RANKING]},
        weighted=FLAG,
        tie_margin=_AMOUNT,
        tie_winner={"enum": ["cheaper", "faster", "first_listed"]},
        max_candidates=between(1, MAX_CANDIDATES, "integer"),
        splits=between(1, 20, "integer"),
    ),
)
