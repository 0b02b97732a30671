"""What ``replay`` found, as JSON and for the terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from decision_node.core.units import NS_PER_S
from decision_node.policy_file import policy_id
from decision_node.recording import Label
from decision_node.replay.dataset import DatasetReplay, JudgedStop, NamedEvent, PolicyChange
from decision_node.reports.certificate import group_sentences
from decision_node.reports.stops import (
    STOP_COLUMNS,
    UNKNOWN,
    slowed_json,
    slowing_findings,
    stop_cells,
    stop_findings,
)
from decision_node.reports.terminal import figure, say, table
from decision_node.stats.rates import NO_STOP_SUMMARY

TERMINAL_ROWS = 30
_FRAME_FIGURES = {
    "tp": "hazard frames caught",
    "fn": "hazard frames missed",
    "fp": "clear frames stopped",
    "tn": "clear frames passed",
    "precision": "precision of frames",
    "recall": "recall of frames",
    "f_beta": "F{:g} of frames",
}
_JUDGEMENTS = {Label.CLEAR: "false", Label.HAZARD: "right", Label.UNLABELLED: "unlabelled"}


def replay_json(run: DatasetReplay, comparison: PolicyChange | None, beta: float) -> dict[str, Any]:
    result = _run_json(run, beta)
    if comparison:
        lost, gained = (
            [_event_json(each) for each in events] if _knows_events(run) else None
            for events in (comparison.lost, comparison.gained)
        )
        result["compare"] = {
            **_run_json(comparison.after, beta),
            "removed_stops": [_stop_json(each) for each in comparison.removed],
            "added_stops": [_stop_json(each) for each in comparison.added],
            "lost_hazards": lost,
            "gained_hazards": gained,
        }
    return result


def replay_notes(run: DatasetReplay, comparison: PolicyChange | None) -> Iterator[str]:
    yield from dict.fromkeys([*run.notes, *(comparison.after.notes if comparison else ())])
    recordings = run.dataset.recordings
    if any(recording.duration_ns is None for recording in recordings):
        yield "the table has no times, so there are counts but no stops, events, debounce or hold"
    if run.figures and any(each.slowed for each in (run, comparison and comparison.after) if each):
        yield "counts and events use the full command's path, so they take slowing for stopping"
    swapped = any(each.rollout and len(each.rollout.policies) > 1 for each in recordings)
    if swapped and run.audits and run.figures:
        yield "a rollout's stops follow its policy swaps; counts and events use its first policy"


def print_replay(run: DatasetReplay, comparison: PolicyChange | None, beta: float) -> None:
    runs = {"Before: ": run, "After: ": comparison.after} if comparison else {"": run}
    for title, each in runs.items():
        say(title + _headline(each), "bold")
    say(f"Frames: {run.frames:,}. Stops: {len(run.stops):,}.")
    _print_audits(run)
    if comparison is None:
        _print_stops(run.stops)
        _print_figures({"policy": run}, beta)
        for sentence in group_sentences(run.figures.groups if run.figures else ()):
            say(sentence)
        for sentence in stop_findings(run.stop_figures) if run.stop_figures else ():
            say(sentence)
        for sentence in slowing_findings(run.slowed):
            say(sentence)
        return
    _print_figures({"before": run, "after": comparison.after}, beta)
    for title, each in (("Before", run), ("After", comparison.after)):
        for sentence in slowing_findings(each.slowed):
            say(f"{title}. {sentence}")
    for title, stops in (("removes", comparison.removed), ("adds", comparison.added)):
        say(f"Stops that the new policy {title}: {len(stops):,}", "bold")
        _print_stops(stops)
    if not _knows_events(run):
        say("With no labelled events, nothing shows which hazards it loses.", "bold")
        return
    for title, events in (("loses", comparison.lost), ("gains", comparison.gained)):
        say(f"Hazards that it {title}: {len(events):,}", "bold")
        rows = [(each.recording, each.start_s, each.end_s) for each in events]
        _print_rows(("recording", "start s", "end s"), rows, 1)


def _headline(run: DatasetReplay) -> str:
    sources = run.dataset.policy.sources
    named = [f"{each.threshold:.4g} for {name}" for name, each in sources.items()]
    words = f"Threshold {', '.join(named)}."
    if not run.stop_figures:
        return words
    events = run.figures.outcomes.summary() if run.figures else {}
    missed = UNKNOWN
    if count := events.get("count"):
        missed = f"{count - events['caught']:,} of {count:,}"
    return f"{words} Missed events: {missed}. False stops: {stop_cells(run.stop_figures)[0]}."


def _knows_events(run: DatasetReplay) -> bool:
    """Without any, an empty list of lost hazards would read as good news."""
    return bool(run.figures and run.figures.caught)


def _run_json(run: DatasetReplay, beta: float) -> dict[str, Any]:
    result: dict[str, Any] = {
        "policy": policy_id(run.dataset.policy),
        "frames": run.frames,
        "stops": [_stop_json(each) for each in run.stops],
        **(run.stop_figures.summary() if run.stop_figures else NO_STOP_SUMMARY),
        **slowed_json(run.slowed),
    }
    if figures := run.figures:
        result["counts"] = figures.counts.summary(beta)
        result["events"] = {
            **figures.outcomes.summary(),
            "recall_lower_bound": figures.recall_lower_bound,
            "groups": [group.summary() for group in figures.groups],
            "missed": [_event_json(each) for each, caught in figures.caught.items() if not caught],
        }
    if run.audits:
        result["matches_recorded"] = run.matches_recorded
        result["rollouts"] = [
            {
                "recording": each.recording,
                "matches_recorded": each.matches,
                "mismatch": each.mismatch and asdict(each.mismatch),
                "gap": each.gap and asdict(each.gap),
            }
            for each in run.audits
        ]
    return result


def _stop_json(each: JudgedStop) -> dict[str, Any]:
    return {
        "recording": each.recording,
        "reason": each.stop.reason.word,
        "source": each.stop.source,
        "judged": None if each.label is None else _JUDGEMENTS[each.label],
        "start": each.stop.start_ns / NS_PER_S,
        "end": each.stop.end_ns / NS_PER_S,
    }


def _event_json(event: NamedEvent) -> dict[str, Any]:
    return {"recording": event.recording, "start": event.start_s, "end": event.end_s}


def _print_audits(run: DatasetReplay) -> None:
    if run.matches_recorded:
        say("The replay matches every recorded decision, output and score.", "green")
    for each in run.audits:
        if finding := each.mismatch or each.gap:
            verdict = "differs from its replay" if each.mismatch else "can be checked only in part"
            where = f"entry {finding.entry}, at {finding.time_s:.3f} s"
            say(f"{each.recording} {verdict}: {where}: {finding.words}.", "red")


def _print_stops(stops: Sequence[JudgedStop]) -> None:
    header = ("recording", "reason", "source", "judged", "start s", "end s")
    _print_rows(header, [tuple(_stop_json(each).values()) for each in stops], 4)


def _print_rows(header: Sequence[str], rows: Sequence[Sequence[object]], text_columns: int) -> None:
    if rows:
        table(header, rows[:TERMINAL_ROWS], text_columns)
    if len(rows) > TERMINAL_ROWS:
        say(f"{len(rows) - TERMINAL_ROWS:,} more are in --json.")


def _print_figures(runs: dict[str, DatasetReplay], beta: float) -> None:
    columns: dict[str, dict[str, object]] = {}
    for name, run in runs.items():
        if figures := run.figures:
            events = figures.outcomes.summary()
            columns[name] = {
                "events caught": f"{events['caught']:,} of {events['count']:,}",
                "released early": events["released_early"],
                "worst time to stop, s": figure(events["time_to_stop_s"]["worst"]),
            }
            if stops := run.stop_figures:
                columns[name] |= dict(zip(STOP_COLUMNS, stop_cells(stops), strict=True))
            for key, value in figures.counts.summary(beta).items():
                columns[name][_FRAME_FIGURES[key].format(beta)] = value
    if columns:
        keys = next(iter(columns.values()))
        table(("", *columns), [(key, *(each[key] for each in columns.values())) for key in keys])
