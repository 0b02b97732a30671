"""Which files a report is about, and whether the policy has seen this data before."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any

from decision_node.core.policy import Policy
from decision_node.data.bags.files import contents_of
from decision_node.documents import dump_yaml
from decision_node.files import sha256_of
from decision_node.labels.attach import label_files
from decision_node.policy_file import policy_id, to_document
from decision_node.recording import DataOptions, Dataset
from decision_node.stats.timeline import Timeline
from decision_node.tuning.requirements import REQUIREMENTS
from decision_node.tuning.tune import data_record


class TunedOn(Enum):
    NOTHING = "nothing"
    OTHER_DATA = "other data"
    THIS_DATA = "this data"
    SOME_OF_IT = "some of it"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class TunedBound:
    """The certificate that ``calibrate`` wrote into the policy."""

    recall: float
    confidence: float
    deadline_s: float
    independent: str
    events: int


@dataclass(frozen=True)
class Origin:
    tuned_on: TunedOn
    edited: bool | None
    """Since it was tuned; None for a policy that does not record what it then was."""
    relabelled: bool
    """It was tuned on exactly this data, with other labels."""
    bound: TunedBound | None
    tuned_deadline_s: float | None
    policy_sha256: str
    data_sha256: str
    labels_sha256: str
    """Of the labels as they were read, like the last. A tuned policy records the same two."""
    files: Mapping[Path, str]
    """Each as ``sha256sum`` gives it."""


def origin_of(dataset: Dataset, options: DataOptions, unseen: bool) -> Origin:
    """``unseen`` says that none of the recordings is among those that the policy lists."""
    policy, recordings = dataset.policy, dataset.recordings
    here = data_record(Timeline.of(recordings, next(iter(policy.sources))))
    then = _part(policy.provenance, "data")
    if "data" not in policy.provenance:
        tuned_on = TunedOn.NOTHING
    elif then.get("sha256") == here["sha256"]:
        tuned_on = TunedOn.THIS_DATA
    elif unseen:
        tuned_on = TunedOn.OTHER_DATA
    else:
        tuned_on = TunedOn.SOME_OF_IT if _part(then, "digests") else TunedOn.UNKNOWN
    # The labels' hash depends on the recordings' order, so it tells only when that is the same.
    same_order = list(_part(then, "digests").values()) == [each.digest for each in recordings]
    paths = [
        *(file for each in recordings for file in contents_of(each.path).files),
        *(file for each in recordings for file in label_files(each, options)),
    ]
    tuned_id = policy.provenance.get("policy_id")
    return Origin(
        tuned_on,
        edited=None if tuned_id is None else str(tuned_id) != policy_id(policy),
        relabelled=same_order and then.get("labels_sha256") != here["labels_sha256"],
        bound=_bound(_part(policy.provenance, "certificate")),
        tuned_deadline_s=_number(_part(policy.provenance, "requirements"), "deadline_s"),
        policy_sha256=sha256_of(options.policy) if options.policy else _sha256_as_saved(policy),
        data_sha256=here["sha256"],
        labels_sha256=here["labels_sha256"],
        files={path: sha256_of(path) for path in dict.fromkeys(paths) if path.is_file()},
    )


def _sha256_as_saved(policy: Policy) -> str:
    return hashlib.sha256(dump_yaml(to_document(policy)).encode()).hexdigest()


# Provenance is free-form, and people edit it, so nothing in it is taken on trust.


def _part(record: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    return found if isinstance(found := record.get(key), Mapping) else {}


def _number(record: Mapping[str, Any], key: str, most: float = 1e9) -> float | None:
    found = record.get(key)
    return found if isinstance(found, (int, float)) and 0 <= found <= most else None


def _bound(record: Mapping[str, Any]) -> TunedBound | None:
    recall, confidence = (
        _number(record, key, 1) for key in ("recall_lower_bound", "confidence_level")
    )
    deadline_s, events = _number(record, "deadline_s"), _number(record, "events")
    independent = record.get("independent")
    if not (recall and confidence and events) or deadline_s is None:
        return None
    if independent not in REQUIREMENTS["independent"].words:
        return None
    return TunedBound(recall, confidence, deadline_s, str(independent), int(events))
