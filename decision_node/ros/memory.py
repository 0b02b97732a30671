"""What a node leaves for its next start, so that a respawn cannot quietly undo a swap."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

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
    format: int = 1


class Memory:
    """After a crash the node takes up the policy it was swapped to; otherwise it says it did not.

    ``path`` and ``policy`` are what to start with. ``notice`` says why, when that needs saying.
    ``check`` raises ``InputError`` for a policy that could not run now.
    """

    def __init__(self, node_name: str, launched_path: str, check: Callable[[Policy], None]) -> None:
        home = Path(os.environ.get("ROS_HOME") or Path.home() / ".ros")
        self._file = home / "decision_node" / f"{node_name.strip('/').replace('/', '.')}.json"
        self.path, self.policy = launched_path, load_policy(launched_path)
        self._launched_id = policy_id(self.policy)
        self.notice: str | None = None
        self.maybe_latched = False
        with suppress(OSError, ValueError, TypeError):
            self._recall(_LastRun(**json.loads(self._file.read_bytes())), check)

    def adopt(self, path: str, policy: Policy) -> None:
        self.path, self.policy, self.notice = path, policy, None
        self.save()

    def save(self, ended: bool = False, latched: bool = False) -> None:
        path = str(Path(self.path).expanduser().absolute())
        run = _LastRun(self._launched_id, path, policy_id(self.policy), ended, latched)
        try:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self._file, json.dumps(asdict(run)))
        except (OSError, InputError) as error:
            self.notice = f"a respawn would not know of a swapped policy: {error}"

    def _recall(self, last: _LastRun, check: Callable[[Policy], None]) -> None:
        self.maybe_latched = last.latched or not last.ended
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
