"""Surveying a recording."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from decision_node.data.bags.bag import open_bag
from decision_node.messages.definitions import check_folders
from decision_node.survey.survey import Survey, Surveyor

_PROGRESS_EVERY = 500


def survey_recording(
    path: Path, msg_path: Sequence[Path], progress: Callable[[int, int], None]
) -> Survey:
    """Read every message. ``progress`` gets the recorded time done and the total."""
    check_folders(msg_path)
    surveyor = Surveyor()
    with open_bag(path, msg_path) as bag:
        for name, topic in bag.topics.items():
            surveyor.add_topic(name, topic.type, partial(bag.layout, name), topic.ros1)
        first_ns, last_ns = bag.span_ns
        for index, (name, log_ns, data) in enumerate(bag.messages(bag.topics)):
            surveyor.add_message(name, log_ns, data)
            if index % _PROGRESS_EVERY == 0:
                progress(log_ns - first_ns, last_ns - first_ns)
        survey = surveyor.finish()
        return replace(survey, notes=(*bag.notes, *survey.notes))
