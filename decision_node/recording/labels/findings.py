"""What users must be told about their labels, summed over any number of recordings."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from decision_node.core.inputs import Action
from decision_node.core.units import NS_PER_S
from decision_node.recording.labels.marks import mark_times_ns, marked_stop
from decision_node.recording.labels.merge import Evidence
from decision_node.recording.labels.votes import SILENT, Agreement, pair_agreements
from decision_node.recording.model import Label


class Findings:
    def __init__(self) -> None:
        self.agreements: dict[tuple[str, str], Agreement] = defaultdict(Agreement)
        self._disputed_s = self._overruled_s = self._unsure_s = 0.0
        self._picked = self._fair = False
        self._waiting = 0
        self._idle_marks: list[str] = []

    def add(self, evidence: Evidence) -> None:
        recording, line, own = evidence.recording, evidence.timeline, evidence.own
        for pair, agreement in pair_agreements([(line, evidence.people)]).items():
            self.agreements[pair] += agreement
        self._disputed_s += evidence.seconds(evidence.disputed)
        self._overruled_s += evidence.seconds((own != SILENT) & (own != evidence.reference))
        unsure = (evidence.said == Label.UNLABELLED) & ~evidence.disputed
        self._unsure_s += evidence.seconds(unsure & evidence.unbiased)
        self._picked |= any(not row.sampling.unbiased for row in evidence.rows)
        self._fair |= bool(evidence.unbiased.any())
        self._waiting += sum(not evidence.unbiased[line.pieces(w)].any() for w in evidence.walk_ins)
        self._idle_marks += [
            f"{recording.name} at {time_ns / NS_PER_S:.1f} s"
            for time_ns in mark_times_ns(recording, Action.MARK_FALSE_STOP)
            if not marked_stop(recording, time_ns)
        ]

    def notes(self) -> Iterator[str]:
        for pair, agreement in self.agreements.items():
            names = " and ".join(by or "an unnamed labeller" for by in pair)
            yield f"labels by {names}: {agreement}"
        if self._disputed_s:
            yield (
                f"{self._disputed_s:,.1f} s on which labellers disagree stay unlabelled; "
                "a third can settle them in: decision-node review"
            )
        if self._unsure_s:
            yield (
                f"{self._unsure_s:,.1f} s of the fair sample are labelled unsure and left out; "
                "if they hold the hardest hazards, recall looks better than it is"
            )
        if self._overruled_s:
            yield f"label files overrule the label topic or column for {self._overruled_s:,.1f} s"
        if self._picked and not self._fair:
            yield (
                "the reviewed stretches were all picked by score, so they cannot reveal a miss; "
                "label random stretches too"
            )
        if self._waiting:
            yield f"{self._waiting} staged walk-in(s) have no labels yet; run: decision-node review"
        if self._idle_marks:
            yield (
                f"{len(self._idle_marks)} false-stop mark(s) follow no hazard stop and label "
                f"nothing, such as in {self._idle_marks[0]}"
            )
