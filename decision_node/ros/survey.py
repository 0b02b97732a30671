"""Surveying the live graph."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from decision_node.core.units import NS_PER_MS, NS_PER_S, to_ns
from decision_node.errors import InputError
from decision_node.messages.layout import layout_of_class
from decision_node.ros.loop import Loop, make_loop
from decision_node.ros.runtime import node_of, ros_node
from decision_node.ros.subscriptions import RawSubscription, message_class
from decision_node.survey.robot import LATCHED_TYPES, Ends
from decision_node.survey.survey import Survey, Surveyor, TopicSummary

_DISCOVER_EVERY_NS = 250 * NS_PER_MS
_WARM_UP_NS = NS_PER_S
"""Imports and DDS handshakes delay the first messages, which would pass for detector latency."""


def survey_graph(duration_s: float, progress: Callable[[int, int], None]) -> Survey:
    """Listen to every published topic for this long, or until the user interrupts."""
    name, duration_ns = f"decision_node_inspect_{os.getpid()}", to_ns(duration_s)
    with ros_node(name) as (node, ending), closing(make_loop(node)) as loop:
        graph = _GraphSurvey(node, loop)
        start_ns, discover_ns = time.monotonic_ns() + _WARM_UP_NS, -_WARM_UP_NS
        while (passed_ns := time.monotonic_ns() - start_ns) < duration_ns and not ending.is_set():
            if passed_ns >= discover_ns:
                graph.discover()
                progress(max(passed_ns, 0), duration_ns)
                discover_ns = passed_ns + _DISCOVER_EVERY_NS
            graph.is_warm = passed_ns >= 0
            loop.run_once(min(discover_ns, duration_ns) - passed_ns)
        return graph.finish()


class _GraphSurvey:
    def __init__(self, node: Any, loop: Loop) -> None:
        self.is_warm = False
        self._node, self._loop = node, loop
        self._surveyor = Surveyor()
        self._subscriptions: dict[str, RawSubscription] = {}
        self._unread: dict[str, TopicSummary] = {}
        self._notes: list[str] = []

    def discover(self) -> None:
        node = self._node
        for topic, _ in node.get_topic_names_and_types():
            if topic in self._subscriptions:
                self._subscriptions[topic].follow_publishers()
            elif topic not in self._unread and "/_" not in topic:  # ROS hides those, as actions'.
                publishers = node.get_publishers_info_by_topic(topic)
                if others := [p for p in publishers if p.node_name != node.get_name()]:
                    self._subscribe(topic, others[0].topic_type)

    def finish(self) -> Survey:
        for topic, subscription in self._subscriptions.items():
            if subscription.publisher_count > 1:
                self._surveyor.mark_shared(topic)
        survey = self._surveyor.finish()
        topics = dict(sorted({**survey.topics, **self._unread}.items()))
        robot = replace(survey.robot, graph=dict(self._ends()))
        return Survey(topics, (*self._notes, *survey.notes), robot)

    def _ends(self) -> Iterator[tuple[str, Ends]]:
        node = self._node
        for topic, _ in node.get_topic_names_and_types():
            publishers, subscribers = (
                [end for end in find(topic) if end.node_name != node.get_name()]
                for find in (
                    node.get_publishers_info_by_topic,
                    node.get_subscriptions_info_by_topic,
                )
            )
            if ends := publishers or subscribers:
                names = (frozenset(map(node_of, each)) for each in (publishers, subscribers))
                yield topic, Ends(ends[0].topic_type, *names)

    def _subscribe(self, topic: str, type_name: str) -> None:
        try:
            cls = message_class(type_name)
        except InputError as error:
            self._unread[topic] = TopicSummary(type_name, None)
            self._notes.append(f"{topic} was not read: {error}")
            return
        self._surveyor.add_topic(topic, type_name, partial(layout_of_class, cls))
        latched = type_name in LATCHED_TYPES
        hear = partial(self._hear, topic, latched)
        self._subscriptions[topic] = RawSubscription(
            self._node, self._loop, topic, type_name, hear, past_messages=latched
        )

    def _hear(self, topic: str, latched: bool, data: bytes) -> None:
        if self.is_warm:
            self._surveyor.add_message(topic, time.time_ns(), data)
        elif latched:
            self._surveyor.add_latched(topic, data)
