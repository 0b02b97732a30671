"""Everything that the safety report shows, found in one pass over a replay."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

from decision_node.core.policy import Policy
from decision_node.data.rescoring import with_detections
from decision_node.errors import InputError
from decision_node.policy_file import policy_id
from decision_node.recording import DataOptions, Dataset, Recording
from decision_node.replay.dataset import DatasetReplay, is_unseen
from decision_node.review.camera import PictureReader
from decision_node.safety.braking import Given, Margin, Stopping, stopping_of
from decision_node.safety.conditions import Conditions, conditions_of
from decision_node.safety.incidents import Incident, incidents_of
from decision_node.safety.layout import Sensor, sensors_of
from decision_node.safety.origin import Origin, origin_of


@dataclass(frozen=True)
class Findings:
    run: DatasetReplay
    deadline_s: float
    held: bool
    origin: Origin
    conditions: Conditions
    drawn_from: Recording
    sensors: Sequence[Sensor]
    given: Given
    stopping: Stopping
    margins: Sequence[Margin]
    incidents: Sequence[Incident]

    @property
    def policy(self) -> Policy:
        return self.run.dataset.policy

    @property
    def is_timed(self) -> bool:
        return self.run.stop_figures is not None

    @property
    def events(self) -> tuple[int, int]:
        """How many were caught, of those that are a fair sample."""
        if not (self.run.figures and self.is_timed):
            return 0, 0
        summary = self.run.figures.outcomes.summary()
        return summary["caught"], summary["count"]


def _check_one_policy(dataset: Dataset, options: DataOptions, given: Given) -> None:
    """Refuse what would make the report's figures those of more than one policy."""
    if dataset.policy.follows_robot and given != Given():
        raise InputError(
            "--braking-mps2, --reaction-s and --reach-m are for fixed zones; a stopping path is "
            "made from the policy's robot section, so change that"
        )
    own = {policy_id(each.rollout.policies[0][1]) for each in dataset.recordings if each.rollout}
    if options.policy is None and len(own) > 1:
        raise InputError(
            f"these rollouts were driven under {len(own)} policies, and a report is about one; "
            "choose it with --policy"
        )


def findings_of(
    run: DatasetReplay, options: DataOptions, deadline_s: float, held: bool, given: Given
) -> Findings:
    dataset, policy = run.dataset, run.dataset.policy
    _check_one_policy(dataset, options, given)
    timed = run.stop_figures is not None
    drawn_from = max(dataset.recordings, key=_frames_with_a_score)
    reader = PictureReader(policy, None, options.msg_path)
    with closing(reader), closing(with_detections(dataset, [drawn_from])) as detailed:
        sensors = sensors_of(reader.footage(next(detailed)), policy)
        incidents = incidents_of(run, deadline_s, reader) if timed else []
    figures = run.figures if timed else None
    conditions = conditions_of(dataset.recordings, list(policy.sources), figures)
    stopping = stopping_of(run, deadline_s, given)
    reaches_m = filter(None, (each.reach_m(policy.robot) for each in sensors))
    reach_m = given.reach_m or min(reaches_m, default=None)
    return Findings(
        run,
        deadline_s,
        held,
        origin_of(dataset, options, is_unseen(dataset)),
        conditions,
        drawn_from,
        sensors,
        given,
        stopping,
        list(stopping.margins(policy, reach_m, conditions.top_speed_mps)),
        incidents,
    )


def _frames_with_a_score(recording: Recording) -> tuple[int, int]:
    """A sensor can be placed only by a message that shows something."""
    counts = [int((frames.score > 0).sum()) for frames in recording.frames.values()]
    return sum(map(bool, counts)), sum(counts)
