"""What an operator can ask of the node: its buttons, and a swap of policy."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from rcl_interfaces.msg import SetParametersResult
from rclpy.parameter import Parameter
from std_srvs.srv import SetBool, Trigger

from decision_node.core.inputs import MARKS, Action
from decision_node.core.output import Output
from decision_node.errors import InputError
from decision_node.ros.rollouts import Rollouts
from decision_node.ros.settings import Settings


class Services:
    """Each call becomes an input, so it is journalled and replays."""

    def __init__(
        self,
        node: Any,
        settings: Settings,
        policy_path: str,
        command: Callable[[Action], Output],
        swap: Callable[[str], None],
        rollouts: Rollouts | None,
    ) -> None:
        self._node, self._settings, self._rollouts = node, settings, rollouts
        self._command, self._swap = command, swap
        self._sim_time = node.get_parameter("use_sim_time").value
        node.create_service(Trigger, "~/reset", self._reset)
        node.create_service(SetBool, "~/bypass", self._bypass)
        for mark in MARKS:
            node.create_service(Trigger, f"~/{mark.value}", partial(self._mark, mark))
        node.set_parameters([Parameter("policy", value=policy_path)])
        node.add_on_set_parameters_callback(self._set_parameters)

    def _set_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        values = {parameter.name: parameter.value for parameter in parameters}
        try:
            if values.get("use_sim_time", self._sim_time) != self._sim_time:
                raise InputError("use_sim_time cannot change while the node runs; restart it")
            if "policy" in values:
                self._swap(str(values["policy"]))
        except InputError as error:
            self._node.get_logger().error(f"refused, and nothing has changed: {error}")
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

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
