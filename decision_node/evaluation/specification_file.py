"""A specification from its YAML file, of format 1. Paths in it are taken from the file's folder."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from string import Template
from typing import Any

from yaml.scanner import ScannerError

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
from decision_node.documents import read_yaml, validate
from decision_node.errors import InputError, suggest
from decision_node.evaluation.specification import (
    BUDGET,
    QUALITY,
    RANKING,
    Aggregation,
    Bar,
    Candidate,
    DataSection,
    Disqualifier,
    Metric,
    Rule,
    Specification,
    TieWinner,
)
from decision_node.files import sha256_of, write_atomically
from decision_node.tuning.requirements import REQUIREMENTS, Requirement, Requirements

Document = dict[str, Any]

FORMAT = 1
MAX_CANDIDATES = 100
_WRITTEN_LIMIT = r"\s*([<>])(=?)\s*(\d+\.?\d*|\.\d+)\s*"
_PATH_KEYS = ("policy", "model", "test", "holdout", "labels", "holdout_labels", "msg_path")
_MIX_ROUNDING = 0.011
"""Three shares of 0.33 are a whole."""
_FIRST_REVIEW = timedelta(days=183)


def _named(item: Schema, most: int = 1000) -> Schema:
    """A mapping whose keys the user chooses."""
    sizes = {"minProperties": 1, "maxProperties": most}
    return {"type": "object", "additionalProperties": item, **sizes}


def _if_it_is(kind: str, then: Schema, otherwise: Schema) -> Schema:
    """Unlike ``anyOf``, this leaves one branch's error to explain."""
    return {"if": {"type": kind}, "then": then, "else": otherwise}


def _of_requirement(requirement: Requirement) -> Schema:
    """Only its kind: ``Requirements`` checks the range, in the words that Python's users get."""
    if requirement.is_flag:
        return FLAG
    if requirement.is_list:
        return {"type": ["string", "array"], "items": {"type": "string"}}
    if requirement.words:
        return {"enum": list(requirement.words)}
    number = {"type": "integer" if requirement.is_whole else "number"}
    none = matching("(?i:none)", f"write a number, such as {requirement.default}, or none")
    return _if_it_is("string", none, number) if requirement.takes_none else number


_AMOUNT = between(0, 1e15)
_FACT: Schema = {"type": ["string", "number", "boolean"]}
_DATE = matching(r"\d{4}-\d\d-\d\d", "write a date as 2026-12-31")
# The surrogates that are left stand for the bytes of a name that is not UTF-8.
_PATH = matching(r"[^\x00\ud800-\udc7f\udd00-\udfff]+", "write a path")
_PATHS = listing(_PATH)
_LIMIT = _if_it_is(
    "number", _AMOUNT, matching(_WRITTEN_LIMIT, 'write a limit such as ">= 0.8" or "<= 5"')
)
_OVER = {"enum": [over.value for over in Aggregation]}
_BAR = _if_it_is("object", mapping(("limit",), limit=_LIMIT, over=_OVER, weighted=FLAG), _LIMIT)

_DATA = mapping(
    ("test",),
    test=_PATHS,
    holdout=_PATHS,
    sampling=TEXT,
    labelling=TEXT,
    hardware=TEXT,
    min_kappa=between(0, 1),
    production_mix=_named(_named(positive(1)), 10),
    tags=_named(_named(listing(TEXT))),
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
    facts=_named(_FACT),
    model=_PATH,
    latency_column=TEXT,
    verifier_latency_column=TEXT,
    p95_latency_ms=_AMOUNT,
    rate_hz=_AMOUNT,
)
_DISQUALIFIER = mapping(
    ("fact",), fact=TEXT, one_of=listing(_FACT), none_of=listing(_FACT), because=TEXT
)
_TUNING = mapping(
    **{name: _of_requirement(each) for name, each in REQUIREMENTS.items()}, hold_s=between(0, 3600)
)

_SPECIFICATION = mapping(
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
        **_named(_CANDIDATE, MAX_CANDIDATES),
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
        tie_winner={"enum": [winner.value for winner in TieWinner]},
        max_candidates=between(1, MAX_CANDIDATES, "integer"),
        splits=between(1, 20, "integer"),
    ),
)


def load_specification(path: Path) -> Specification:
    document = _read(path)
    validate(document, _SPECIFICATION, str(path))
    try:
        specification = _build(document, path)
        if problem := next(_contradictions(specification), None):
            raise InputError(problem)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return specification


def write_starter(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path} exists; choose another name for the new specification")
    starter, today = Path(__file__).with_name("starter.yaml").read_text(), date.today()
    dates = {"authored": today, "review_by": today + _FIRST_REVIEW}
    write_atomically(path, Template(starter).substitute(dates))


def _read(path: Path) -> Any:
    try:
        return read_yaml(path, "specification")
    except InputError as error:
        if isinstance(cause := error.__cause__, ScannerError) and _is_unquoted_limit(cause):
            raise InputError(f'{error}; put a limit in quotes, as in ">= 0.8"') from error
        raise


def _is_unquoted_limit(error: ScannerError) -> bool:
    """YAML takes a bare ``>`` for the start of a block of text, and stops at it or just after."""
    start, stop = error.context_mark or error.problem_mark, error.problem_mark
    if not (start and stop and stop.buffer):
        return False
    scanned = stop.buffer[start.pointer : stop.pointer + 1]
    return bool(re.fullmatch(r">|[>|](?![-+]?0)[-+1-9]*.", scanned))


def _build(document: Document, path: Path) -> Specification:
    data = DataSection(**_with_paths(document["data"], path.parent))
    shared = {"test": data.test, "holdout": data.holdout, "policy": data.policy}
    candidates = tuple(
        Candidate(name, **{**shared, **_with_paths(keys, path.parent)})
        for name, keys in document["candidates"].items()
    )
    tuning, strata = dict(document.get("tuning", {})), document.get("strata", {})
    hold_s = tuning.pop("hold_s", None)
    return Specification(
        path=path,
        sha256=sha256_of(path),
        decision=document["decision"],
        owners=tuple(document.get("owners", ())),
        authored=_date(document, "authored"),
        review_by=_date(document, "review_by"),
        data=data,
        strata=tuple(dict.fromkeys(strata.get("by", ()))),
        min_events=strata.get("min_events", 0),
        candidates=candidates,
        disqualifiers=tuple(Disqualifier(**keys) for keys in document.get("disqualifiers", ())),
        tuning=_requirements(tuning),
        hold_s=hold_s,
        bars=_bars(document["bars"]),
        budget=_bars(document.get("budget", {})),
        rule=_rule(document["rule"], len(candidates)),
        deadline_given="deadline_s" in tuning,
    )


def _with_paths(keys: Document, folder: Path) -> Document:
    def locate(value: str | list[str]) -> Path | tuple[Any, ...]:
        if isinstance(value, list):
            return tuple(map(locate, value))
        return folder / (Path(value).expanduser() if value.startswith("~/") else value)

    return {key: locate(value) if key in _PATH_KEYS else value for key, value in keys.items()}


def _date(document: Document, key: str) -> date:
    try:
        return date.fromisoformat(document[key])
    except ValueError as error:
        raise InputError(f"{key}: {document[key]} is no date; write year-month-day") from error


def _requirements(keys: Document) -> Requirements:
    for name, value in keys.items():
        if REQUIREMENTS[name].takes_none and isinstance(value, str):
            keys[name] = None
    try:
        return Requirements(**keys | _whole(keys, *(n for n in keys if REQUIREMENTS[n].is_whole)))
    except InputError as error:
        raise InputError(f"tuning.{error}") from error


def _rule(keys: Document, candidates: int) -> Rule:
    keys = {"max_candidates": candidates, **keys, **_whole(keys, "max_candidates", "splits")}
    keys["rank_by"] = Metric(keys["rank_by"])
    keys["tie_winner"] = TieWinner(keys.get("tie_winner", Rule.tie_winner))
    return Rule(**keys)


def _whole(keys: Document, *names: str) -> Document:
    """A schema's integer may be written 5.0."""
    return {name: int(keys[name]) for name in names if name in keys}


def _bars(section: Document) -> tuple[Bar, ...]:
    return tuple(
        _bar(Metric(name), each if isinstance(each, dict) else {"limit": each})
        for name, value in section.items()
        for each in (value if isinstance(value, list) else [value])
    )


def _bar(metric: Metric, keys: Document) -> Bar:
    written = re.fullmatch(_WRITTEN_LIMIT, str(keys["limit"]))
    limit, strict = (written[3], not written[2]) if written else (keys["limit"], False)
    over = Aggregation(keys.get("over", Bar.over))
    bar = Bar(metric, float(limit), strict, over, keys.get("weighted", False))
    if written and written[1] != bar.condition[0]:
        raise InputError(f'{bar.key}: "{written[0]}" points the wrong way; write "{bar.condition}"')
    if metric.is_share and bar.limit > 1:
        raise InputError(f"{bar.key}: found {bar.limit:g}; it is a share, so use at most 1")
    return bar


def _contradictions(spec: Specification) -> Iterator[str]:
    """What no schema can see, and no data could put right."""
    if spec.review_by < spec.authored:
        yield f"review_by {spec.review_by} is before authored {spec.authored}; move it later"
    if (listed := len(spec.candidates)) > spec.rule.max_candidates:
        yield f"rule.max_candidates is under the {listed} candidates listed; raise it"
    for tag, shares in spec.data.production_mix.items():
        if abs((total := sum(shares.values())) - 1) > _MIX_ROUNDING:
            yield f"data.production_mix.{tag}: the shares add up to {total:g}; make that 1"
    if spec.rule.weighted and not spec.data.production_mix:
        yield "rule.weighted has no mix to weight by; add data.production_mix"
    for index, each in enumerate(spec.disqualifiers):
        if bool(each.one_of) == bool(each.none_of):
            yield f"disqualifiers.{index}: give either one_of or none_of"
    for bar in spec.bars:
        yield from (f"{bar.key} {problem}" for problem in _bar_problems(spec, bar))
    for candidate in spec.candidates:
        yield from (f"candidates.{candidate.name}: {p}" for p in _entry_problems(spec, candidate))


def _bar_problems(spec: Specification, bar: Bar) -> Iterator[str]:
    if bar.over is not Aggregation.OVERALL and not spec.strata:
        yield f"is over: {bar.over.value}, but there are no strata; add strata, or drop over"
    if bar.metric is Metric.CERTIFIED_EVENT_RECALL:
        if spec.tuning.confidence_level is None:
            yield "has no bound to judge; give tuning.confidence_level a number"
        if bar.weighted:
            yield "counts events, which cannot be weighted; use over: worst to cover every mix"
    if bar.weighted and not spec.data.production_mix:
        yield "has no mix to weight by; add data.production_mix"


def _entry_problems(spec: Specification, candidate: Candidate) -> Iterator[str]:
    if not (candidate.score_column or candidate.source or candidate.policy):
        yield "nothing says what it is; give it a score_column, a source or a policy"
    if candidate.score_column and candidate.source:
        yield "score_column and source both say what it is; keep one"
    if candidate.verifier_column and not candidate.max_escalation:
        yield "a cascade needs max_escalation, the largest share of frames for its verifier; add it"
    timed_verifier = bool(candidate.latency_column and candidate.verifier_column)
    if timed_verifier != bool(candidate.verifier_latency_column):
        yield "a table's cascade is timed by latency_column and verifier_latency_column; give both"
    if candidate.model and candidate.latency_column:
        yield "model and latency_column both give its latency; keep one"
    if candidate.test != spec.data.test and candidate.holdout == spec.data.holdout != ():
        yield "it has its own test data, so it needs its own holdout; add it"
    for fact in (each.fact for each in spec.disqualifiers):
        if fact not in candidate.facts:
            near = f" ({suggest(fact, candidate.facts)})" if candidate.facts else ""
            yield f"a disqualifier asks for its fact {fact!r}{near}; declare that under facts"
    if candidate.cost is None and not spec.objections(candidate):
        if any(bar.metric is Metric.COST for bar in spec.budget):
            yield "budget.cost has no figure to judge; add its cost"
        if spec.rule.tie_winner is TieWinner.CHEAPER and len(spec.candidates) > 1:
            yield "the cheaper wins a tie; add its cost, or choose another rule.tie_winner"
