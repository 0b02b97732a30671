"""An operator's buttons."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from std_srvs.srv import SetBool, Trigger

from decision_node.core.inputs import MARKS, Action
from decision_node.core.output import Output
from decision_node.ros.rollouts import Rollouts
from decision_node.ros.settings import Settings


class Services:
    """Each call becomes a command, so it is journalled and replays."""

    def __init__(
        self,
        node: Any,
        settings: Settings,
        command: Callable[[Action], Output],
        rollouts: Rollouts | None,
    ) -> None:
        self._settings, self._command, self._rollouts = settings, command, rollouts
        node.create_service(Trigger, "~/reset", self._reset)
        node.create_service(SetBool, "~/bypass", self._bypass)
        for mark in MARKS:
            node.create_service(Trigger, f"~/{mark.value}", partial(self._mark, mark))

    def _reset(self, _: Any, response: Any) -> Any:
        response.success = not self._command(Action.RESET).stop
        response.message = "released" if response.success else "a cause is active; see ~/decision"
        return response

    def _bypass(self, request: Any, response: Any) -> Any:
        seconds = self._settings.bypass_s
        if request.data and not seconds:
            response.message = "bypassing is disabled; start the node with bypass_s above 0"
            return response
        output = self._command(Action.BYPASS if request.data else Action.END_BYPASS)
        response.success = output.bypassed == request.data
        response.message = f"bypassed for {seconds:g} s" if output.bypassed else "not bypassed"
        return response

    def _mark(self, mark: Action, _: Any, response: Any) -> Any:
        self._command(mark)
        problem = self._rollouts.health().problem if self._rollouts else "recording is off"
        response.success = not problem
        response.message = (
            f"counted, but it may not be recorded: {problem}" if problem else "marked"
        )
        return response
