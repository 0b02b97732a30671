"""The options that say what a policy must achieve, shared by the commands that tune or judge."""

from __future__ import annotations

import dataclasses
import math
import shlex
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from decision_node.cli.data import Function, Number, stacked
from decision_node.tuning.requirements import REQUIREMENTS, Requirement, Requirements


class _Level(Number):
    name = "level"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return None if str(value).lower() == "none" else super().convert(value, param, ctx)


def requirement_option(name: str, **changes: Any) -> Callable[[Function], Function]:
    requirement = REQUIREMENTS[name]
    settings = {"default": requirement.default, "help": requirement.help, **_kind(requirement)}
    return click.option(f"--{name.replace('_', '-')}", **settings | changes)


def _kind(requirement: Requirement) -> dict[str, Any]:
    if requirement.is_flag:
        return {"is_flag": True}
    if requirement.is_list:
        return {"multiple": True, "metavar": "LIST", "show_default": False}
    if not requirement.bounds:
        return {"type": click.Choice(requirement.words)}
    least, most = requirement.bounds
    number = _Level if requirement.takes_none else Number
    kind: Any = click.IntRange if requirement.is_whole else number
    return {"type": kind(least, None if most == math.inf else most)}


requirement_options = stacked(*map(requirement_option, REQUIREMENTS))


def requirements_from(arguments: Mapping[str, Any]) -> Requirements:
    """The requirements among a command's arguments."""
    return Requirements(**{name: arguments[name] for name in REQUIREMENTS})


def is_given(ctx: click.Context, name: str) -> bool:
    return ctx.get_parameter_source(name) is not ParameterSource.DEFAULT


def as_options(requirements: Requirements) -> dict[str, Any]:
    """As a command's arguments hold them."""
    search = (",".join(requirements.search),) if requirements.search else ()
    return {**dataclasses.asdict(requirements), "search": search}


def command_with(ctx: click.Context, requirements: Requirements) -> str:
    """The running command with other requirements, quoted for a shell."""
    return command_like(ctx, str(ctx.info_name), None, **as_options(requirements))


def command_like(
    ctx: click.Context, name: str, shared: Collection[str] | None, /, **changes: Any
) -> str:
    """A command with the running one's arguments, or only the ``shared`` ones, and changes."""
    root = ctx.find_root().command
    command = root.get_command(ctx, name) if isinstance(root, click.Group) else None
    own = {key: value for key, value in ctx.params.items() if shared is None or key in shared}
    values, words = {**own, **changes}, ["decision-node", name]
    for param in sorted((command or ctx.command).params, key=lambda p: isinstance(p, click.Option)):
        key = str(param.name)
        if is_given(ctx, key) if key in own and values[key] == own[key] else key in changes:
            words += _words(param, values[key])
    return shlex.join(words)


def _words(param: click.Parameter, value: Any) -> list[str]:
    if isinstance(value, tuple):
        return [word for item in value for word in _words(param, item)]
    if isinstance(value, bool):
        return (param.opts if value else param.secondary_opts)[:1]
    if value is None:
        return [param.opts[0], "none"] if isinstance(param.type, _Level) else []
    text = f"./{value}" if isinstance(value, Path) and str(value).startswith("-") else str(value)
    return [text] if isinstance(param, click.Argument) else [param.opts[0], text]
