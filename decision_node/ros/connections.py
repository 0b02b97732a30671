"""Connecting a policy: the feeds, subscriptions and publishers that it needs."""

from __future__ import annotations

import os
import time
from contextlib import ExitStack, closing
from typing import Any

from decision_node.core.policy import Policy
from decision_node.errors import InputError
from decision_node.policy_file import load_policy, policy_id
from decision_node.ros.detector_ids import DetectorIds
from decision_node.ros.feeds import Feed
from decision_node.ros.outputs import Outputs
from decision_node.ros.relay import CommandListener, Relay
from decision_node.ros.rollouts import Rollouts
from decision_node.ros.second_opinion import Answers
from decision_node.ros.subscriptions import Inbox, Listener
from decision_node.ros.surroundings import Surroundings
from decision_node.scene.policy_scene import PolicyScene

Feeds = dict[str, Feed]


class Connections:
    """A policy comes into force in two steps: ``connect`` may refuse it, and ``adopt`` does not."""

    policy: Policy
    policy_id: str
    scene: PolicyScene

    def __init__(
        self,
        node: Any,
        inbox: Inbox,
        outputs: Outputs,
        ids: DetectorIds,
        rollouts: Rollouts | None,
        answers: Answers,
        relay: Relay,
    ) -> None:
        self.inbox, self.ids, self.rollouts = inbox, ids, rollouts
        self._log, self._outputs, self._answers = node.get_logger(), outputs, answers
        self.relay, self.surroundings = relay, Surroundings()
        self.feeds: Feeds = {}

    def check(self, policy: Policy) -> None:
        """Refuse a policy whose sources could not run here, without subscribing to anything."""
        self.ids.check(policy)
        self.surroundings.check(policy)
        for name in policy.sources:
            Feed(name, policy, self._answers).close()

    def connect(self, policy: Policy) -> Feeds:
        """Subscribe to a policy's topics and create its publishers, or leave all as it was."""
        self.ids.check(policy)
        self.surroundings.check(policy)
        with ExitStack() as undo:
            feeds = {
                name: undo.enter_context(closing(Feed(name, policy, self._answers)))
                for name in policy.sources
            }
            listeners = self._listeners(policy, feeds)
            self.relay.check(policy, [e for e in listeners if not isinstance(e, CommandListener)])
            self.inbox.check(listeners, list(self._outputs.probability_topics(policy).values()))
            if self.rollouts:
                self.rollouts.check(listeners)
            if self.feeds:
                undo.callback(self._listen, self.policy, self.feeds)
            self._listen(policy, feeds)
            undo.pop_all()
        return feeds

    def connect_file(self, path: str) -> tuple[Policy, Feeds]:
        """For a swap, whose caller would get no reply after any error but an ``InputError``."""
        if not os.path.isfile(os.path.expanduser(path)):  # Reading a pipe could wait for ever.
            raise InputError(f"cannot read policy {path!r:.300}: it is not a file")
        policy = load_policy(path)
        try:
            return policy, self.connect(policy)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"ROS cannot run {path}: {' '.join(str(error).split())}") from error

    def adopt(self, policy: Policy, feeds: Feeds) -> None:
        for feed in feeds.values():
            feed.take_over(self.feeds.values(), policy)
        self.close()
        self.policy, self.policy_id, self.feeds = policy, policy_id(policy), feeds
        self.ids.adopt(policy)
        self.surroundings.adopt(policy)
        if self.relay.adopt(policy):
            self._listen(policy, feeds)
        if self.rollouts:
            self.rollouts.declare_topics(self.inbox.topics)
        self._log.info(f"policy {self.policy_id} is in force")

    def follow_publishers(self) -> None:
        for topic in self.inbox.topics.values():
            topic.subscription.follow_publishers()
        self.ids.follow_publishers(time.monotonic_ns(), self.inbox.reopen)
        if self.relay.follow_publishers() | self.surroundings.follow_needs():
            self._listen_again()
        if self.rollouts and self.rollouts.discover():
            self._listen_again()

    def close(self) -> None:
        for feed in self.feeds.values():
            feed.close()

    def _listeners(self, policy: Policy, feeds: Feeds) -> list[Listener]:
        listeners = [listener for feed in feeds.values() for listener in feed.listeners]
        extras = self.rollouts.extra_listeners if self.rollouts else []
        listeners += self.surroundings.listeners(policy) + self.relay.listeners()
        return listeners + self.ids.listeners(policy) + extras

    def _listen_again(self) -> None:
        self._listen(self.policy, self.feeds)
        if self.rollouts:
            self.rollouts.declare_topics(self.inbox.topics)

    def _listen(self, policy: Policy, feeds: Feeds) -> None:
        self.inbox.listen(self._listeners(policy, feeds))
        self._outputs.adopt(policy)
