"""Starting and ending a node, and reading its parameters, the same way for every node."""

from __future__ import annotations

import json
import math
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

from decision_node.errors import InputError, require, suggest

ROS_HINT = 'source your ROS 2 setup.bash, or pip install ".[ros]" in a clone of decision_node'


def require_ros(purpose: str) -> None:
    """Refuse in words where there is no ROS. Call it before importing a node's module."""
    require("rclpy", purpose, ROS_HINT)


@contextmanager
def ros_node(name: str, arguments: Sequence[str] = ()) -> Iterator[tuple[Any, threading.Event]]:
    """A node, and an event that SIGINT and SIGTERM set.

    rclpy's own handlers would close the context at once, before a last STOP could be sent.
    """
    import rclpy
    from rclpy.context import Context
    from rclpy.signals import SignalHandlerOptions

    if arguments and arguments[0] != "--ros-args":
        raise InputError(
            f"unexpected {arguments[0]!r}; set parameters as --ros-args -p NAME:=VALUE"
        )
    ending = threading.Event()
    handlers = {
        number: signal.signal(number, lambda *_: ending.set())
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    context = Context()
    try:
        try:
            rclpy.init(
                args=[name, *arguments],
                context=context,
                signal_handler_options=SignalHandlerOptions.NO,
            )
        except RuntimeError as error:
            raise InputError(f"ROS cannot start with these arguments: {error}") from error
        node = rclpy.create_node(name, context=context)
        try:
            yield node, ending
        finally:
            node.destroy_node()
    finally:
        context.try_shutdown()
        for number, handler in handlers.items():
            signal.signal(number, handler)


def node_of(endpoint: Any) -> str:
    """The full name of the node that a publisher or a subscription belongs to."""
    return f"{endpoint.node_namespace.rstrip('/')}/{endpoint.node_name}"


def ros_arguments(remappings: Sequence[str] = (), **parameters: object) -> list[str]:
    """The command-line words that give another node these remappings and parameters."""
    arguments = ["--ros-args"]
    for rule in remappings:
        arguments += ["-r", rule]
    for name, value in parameters.items():
        arguments += ["-p", f"{name}:={json.dumps(value, default=str, ensure_ascii=False)}"]
    return arguments


def declare(node: Any, name: str, default: Any, description: str, *, fixed: bool = True) -> Any:
    """Declare a parameter and return its value as the default's type; a tuple is a list of text.

    A ``fixed`` parameter is read once, so ROS refuses to change it later.
    """
    from rcl_interfaces.msg import ParameterDescriptor

    descriptor = ParameterDescriptor(description=description, dynamic_typing=True, read_only=fixed)
    initial = (list(default) or [""]) if isinstance(default, tuple) else default
    value = node.declare_parameter(name, initial, descriptor).value
    return coerce(name, value, default)


def coerce(name: str, value: Any, default: Any) -> Any:
    """Accept what people mean: 20 for 20.0, a robot called 7, and ``a,b`` for ``[a, b]``."""
    number = isinstance(value, (int, float)) and not isinstance(value, bool)
    if isinstance(default, tuple):
        items = value.split(",") if isinstance(value, str) else value or ()
        if isinstance(items, (list, tuple)) and all(isinstance(item, str) for item in items):
            return tuple(item.strip() for item in items if item.strip())
        wanted = "a list of text, such as [a, b]"
    elif isinstance(default, bool):
        if isinstance(value, bool):
            return value
        wanted = "true or false"
    elif isinstance(default, str):
        if isinstance(value, str) or number:
            return str(value)
        wanted = "text"
    else:
        if number and math.isfinite(value) and type(default)(value) == value:
            return type(default)(value)
        wanted = "a whole number" if isinstance(default, int) else "a number"
    raise InputError(f"parameter {name} is {value!r}; it must be {wanted}")


def refuse_unknown(node: Any, arguments: Sequence[str]) -> None:
    """Refuse a ``-p`` that names no declared parameter, which ROS would silently ignore."""
    for flag, setting in pairwise(arguments):
        name = setting.partition(":=")[0]
        if flag in ("-p", "--param") and ":" not in name and not node.has_parameter(name):
            known = node.get_parameters_by_prefix("")
            raise InputError(f"there is no parameter {name!r}; {suggest(name, known)}")
