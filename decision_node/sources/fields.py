"""Plain values out of a serialised message: a label, a clock, odometry, an image."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from decision_node.errors import InputError
from decision_node.sources.layout import Layout
from decision_node.sources.paths import Kind, resolve
from decision_node.sources.walk import Bytes, Plan, compile_walk


def compile_fields(
    layout: Layout, paths: Sequence[str], ros1: bool = False
) -> Callable[[Bytes], tuple[Any, ...]]:
    """A function from a message to the values at ``paths``; it raises ``InvalidMessage``.

    A time comes as nanoseconds, ``uint8[]`` as a memoryview, other numbers' lists as tuples, any
    other list as the range of its indices, and an element that the message lacks as None.
    """
    plan = Plan()
    results = []
    for text in paths:
        path = resolve(layout, text, Kind.WHOLE, Kind.REAL, Kind.TEXT, Kind.TIME, Kind.LIST)
        if path.scope:
            raise InputError(f"{text!r} in {layout.name} has many values; put an index in []")
        value = plan.want(path.steps)
        plan.at_start((), f"{value} = None")
        results.append(f"text({value})" if path.kind is Kind.TEXT else value)
    plan.names["text"] = as_text
    plan.at_end((), f"return ({''.join(f'{result}, ' for result in results)})")
    return compile_walk(layout, plan, ros1)


def as_text(value: bytes | int | None) -> str | None:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return None if value is None else str(value)
