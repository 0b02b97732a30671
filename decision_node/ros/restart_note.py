"""What a node leaves for its next start, so that a respawn ends no latch, hold or swap."""

from __future__ import annotations

import fcntl
import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import BinaryIO

from decision_node.core.decision import Cause
from decision_node.core.inputs import Fault, Frame
from decision_node.core.policy import Policy
from decision_node.errors import InputError
from decision_node.files import write_atomically
from decision_node.policy_file import load_policy, policy_id


@dataclass(frozen=True)
class _LastRun:
    launched_id: str
    policy_path: str
    policy_id: str
    ended: bool
    latched: bool
    hold_ns: int = 0
    format: int = 1


class RestartNote:
    """After a crash the node takes up the policy it was swapped to; otherwise it says it did not.

    ``path`` and ``policy`` are what to start with. ``notice`` says why, when that needs saying.
    A last run of which nothing can be known counts as one that crashed.
    """

    def __init__(self, domain_id: int, node_name: str, path: str, launched: Policy) -> None:
        folder = Path(os.path.expanduser(os.environ.get("ROS_HOME") or "~/.ros"), "decision_node")
        name = f"{node_name.strip('/').replace('/', '.')}.json"
        self._file = folder / f"domain_{domain_id}" / name
        self._file_of_every_domain = folder / name  # Where earlier releases wrote.
        self._lock: BinaryIO | None = None
        self._has_namesake = False
        self.path, self.policy = path, launched
        self._launched_id = policy_id(self.policy)
        self.notice: str | None = None
        self.maybe_latched = False
        self.owed_ns = 0
        """The last run's hold, until ``take_hold`` has handed it to the state machine."""
        self._next_hold_ns = 0

    def recall(self, check: Callable[[Policy], None]) -> None:
        """``check`` raises ``InputError`` for a policy that could not run now."""
        file = next(filter(os.path.lexists, (self._file, self._file_of_every_domain)), None)
        try:
            if file:
                self._resume(_LastRun(**json.loads(file.read_bytes())), check)
        except (OSError, ValueError, TypeError, RecursionError) as error:
            self._assume_a_crash()
            self.notice = f"{file} cannot be read ({error}), so this start counts as a respawn"

    def start(self) -> None:
        """Note that the node runs."""
        # Where this run cannot write, the last one could not either, and the file is out of date.
        if not self.save(self.owed_ns):
            self._assume_a_crash()

    def take_hold(self, frame: Frame) -> Fault:
        """The owed hold starts with a frame: before that, sim time has yet to jump from 0."""
        hold_ns, self.owed_ns = self.owed_ns, 0
        return Fault(frame.ros_ns, frame.steady_ns, Cause.STARTUP, None, hold_ns)

    def adopt(self, path: str, policy: Policy, hold_left_ns: int) -> None:
        self.path, self.policy, self.notice = path, policy, None
        self.save(hold_left_ns)

    def keep_up(self, hold_left_ns: int) -> None:
        """Write again once a namesake has left, or an earlier policy's longer hold has run out."""
        if self._has_namesake:
            if self.save(hold_left_ns):
                self.notice = None
        elif self._next_hold_ns > self.policy.hold_ns >= hold_left_ns:
            self.save(hold_left_ns)

    def save(self, hold_left_ns: int, ended: bool = False, latched: bool = False) -> bool:
        # No decision waits for the disk, so a crash is taken to have come as a hold began.
        self._next_hold_ns = hold_left_ns if ended else max(hold_left_ns, self.policy.hold_ns)
        self._has_namesake = False
        try:
            self._claim()
            policy = os.path.abspath(os.path.expanduser(self.path)), policy_id(self.policy)
            run = _LastRun(self._launched_id, *policy, ended, latched, self._next_hold_ns)
            write_atomically(self._file, json.dumps(asdict(run)))
            return True
        except BlockingIOError:
            self._has_namesake = True
            problem = f"a node of the same name is using {self._file}; rename one"
        except (OSError, InputError) as error:
            problem = f"{error}; set ROS_HOME to a folder that can be written"
            with suppress(OSError):  # Even a full disk lets an outdated note be emptied.
                os.truncate(self._file, 0)
        self.notice = f"each start counts as a respawn, and would not know of a swap: {problem}"
        return False

    def _claim(self) -> None:
        """Keep the file from any namesake, for as long as this process lives."""
        if self._lock is None:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            self._lock = self._file.with_suffix(".lock").open("ab")
        fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _assume_a_crash(self) -> None:
        self.maybe_latched, self.owed_ns = True, max(self.owed_ns, self.policy.hold_ns)

    def _resume(self, last: _LastRun, check: Callable[[Policy], None]) -> None:
        self.maybe_latched, self.owed_ns = last.latched, int(last.hold_ns)
        if not last.ended:
            self.maybe_latched, self.owed_ns = True, self.owed_ns or self.policy.hold_ns
        if last.launched_id != self._launched_id or last.policy_id == self._launched_id:
            return
        swap = f"{last.policy_path} ({last.policy_id}), which the last run had swapped to"
        self.notice = f"back on the launch policy {self.path}, not {swap}"
        if last.ended:
            return
        try:
            swapped = load_policy(last.policy_path)
            check(swapped)
        except InputError as error:
            self.notice += f": {error}"
            return
        if policy_id(swapped) == last.policy_id:
            self.path, self.policy = last.policy_path, swapped
            self.notice = f"respawned; resumed {swap}"
