"""What the user must be told about labels: who disagrees, and what cannot be used."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from decision_node.core.inputs import Action
from decision_node.core.units import NS_PER_S
from decision_node.labels.judge_rows import JUDGE
from decision_node.labels.label_file import Sampling
from decision_node.labels.marks import mark_times_ns, marked_stop
from decision_node.labels.votes import SILENT, Agreement, LabelPieces, pair_agreements
from decision_node.recording import Label


class LabelQuality:
    """Adds up over any number of recordings."""

    def __init__(self, min_kappa: float | None) -> None:
        self._min_kappa = min_kappa
        self.models: dict[str, Agreement] = defaultdict(Agreement)
        self.agreements: dict[tuple[str, str], Agreement] = defaultdict(Agreement)
        self._disputed_s = self._overruled_s = self._unsure_s = 0.0
        self._picked = self._fair = False
        self._waiting = self._outvoted = 0
        self._idle_marks: list[str] = []

    def add(self, pieces: LabelPieces) -> None:
        recording, own = pieces.recording, pieces.own
        for pair, agreement in pair_agreements([pieces]).items():
            self.agreements[pair] += agreement
        for name, agreement in pieces.model_agreements.items():
            self.models[name] += agreement
        self._disputed_s += pieces.seconds(pieces.disputed)
        self._outvoted += pieces.outvoted_hazards()
        self._overruled_s += pieces.seconds((own != SILENT) & (own != pieces.reference))
        unsure = (pieces.said == Label.UNLABELLED) & ~pieces.disputed
        self._unsure_s += pieces.seconds(unsure & pieces.unbiased)
        self._picked |= any(
            not row.sampling.unbiased and row.sampling is not Sampling.CURATED
            for row in pieces.rows
        )
        self._fair |= bool(pieces.unbiased.any())
        self._waiting += sum(not pieces.unbiased[pieces.under(w)].any() for w in pieces.walk_ins)
        self._idle_marks += [
            f"{recording.name} at {time_ns / NS_PER_S:.1f} s"
            for time_ns in mark_times_ns(recording, Action.MARK_FALSE_STOP)
            if not marked_stop(recording, time_ns)
        ]

    def notes(self) -> Iterator[str]:
        yield from (self._model_note(*each) for each in self.models.items())
        for pair, agreement in self.agreements.items():
            names = " and ".join(by or "an unnamed labeller" for by in pair)
            yield f"labels by {names}: {agreement}"
        if self._disputed_s:
            yield (
                f"{self._disputed_s:,.1f} s on which labellers disagree stay unlabelled, but "
                "where one of them saw a hazard it counts as an event, from its earliest start; "
                "they or a third can settle them in: decision-node review"
            )
        if self._outvoted:
            yield (
                f"{self._outvoted:,} stretch(es) that a labeller called a hazard are clear by "
                "majority; they are no events, unless one follows within a second"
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

    def _model_note(self, name: str, agreement: Agreement) -> str:
        if self._min_kappa is None:
            outcome = "not used without --min-kappa"
        elif agreement.reaches(self._min_kappa):
            outcome = "used where nobody else labelled, but never for a certificate"
        else:
            outcome = f"not used, as --min-kappa is {self._min_kappa:g}"
        if not name.startswith(JUDGE):
            return f"model-labelled rows by {name:.18} have {agreement} with people's: {outcome}"
        return (
            f"model-labelled rows by {name:.100} have {agreement} with people's, on the random "
            f"stretches of review alone: {outcome}"
        )
