"""The options that say what a policy must achieve, shared by the commands that tune or judge."""

from __future__ import annotations

import dataclasses
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from decision_node.cli.data import Number, stacked

if TYPE_CHECKING:
    from decision_node.tuning.requirements import Requirements

_SHARE = Number(0, 1)
_COST = Number(0, min_open=True)


class _Level(Number):
    name = "level"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return None if str(value).lower() == "none" else super().convert(value, param, ctx)


catch_option = click.option(
    "--catch",
    type=click.Choice(["first", "held"]),
    default="first",
    help="With `held`, an event during which the robot is released is a miss.",
)

requirement_options = stacked(
    click.option(
        "--min-recall", type=_SHARE, default=0.95, help="The floor for hazard frames and events."
    ),
    click.option("--min-precision", type=_SHARE, default=0.0, help="The floor for precision."),
    click.option(
        "--max-clear-stopped",
        type=_SHARE,
        default=0.5,
        help="The largest share of clear frames at which the robot may stand.",
    ),
    click.option("--max-false-stops-per-hour", type=Number(0), help="A ceiling on false stops."),
    click.option(
        "--beta",
        type=Number(0, min_open=True),
        default=2.0,
        help="How many times more recall matters than precision.",
    ),
    click.option("--cost-miss", type=_COST, help="Choose by cost: that of a missed hazard frame."),
    click.option(
        "--cost-false-stop", type=_COST, help="Choose by cost: that of a stop at a clear frame."
    ),
    click.option(
        "--confidence-level",
        type=_Level(0.5, 1, max_open=True),
        default=0.95,
        help="Of the certificate, or `none` for an uncertified policy.",
    ),
    click.option(
        "--deadline-s",
        type=Number(0),
        default=0.5,
        help="An event is caught by a stop this soon after its start.",
    ),
    click.option(
        "--independent",
        type=click.Choice(["events", "recordings", "rows"]),
        default="events",
        help="What the certificate may treat as independent.",
    ),
    catch_option,
    click.option("--search-trigger", is_flag=True, help="Also choose the trigger's k of n."),
    click.option("--folds", type=click.IntRange(2), default=5, help="Of the cross-validation."),
    click.option("--seed", type=click.IntRange(0), default=0, help="For folds and intervals."),
)


def requirements_from(arguments: Mapping[str, Any]) -> Requirements:
    """The requirements among a command's arguments."""
    from decision_node.tuning.requirements import Requirements

    names = {field.name for field in dataclasses.fields(Requirements)}
    return Requirements(**{name: value for name, value in arguments.items() if name in names})


def command_with(ctx: click.Context, requirements: Requirements) -> str:
    """The running command with other requirements, quoted for a shell."""
    values = {**ctx.params, **dataclasses.asdict(requirements)}
    words = ["decision-node", str(ctx.info_name)]
    for param in sorted(ctx.command.params, key=lambda param: isinstance(param, click.Option)):
        name = str(param.name)
        given = ctx.get_parameter_source(name) is not ParameterSource.DEFAULT
        if name in values and (given or values[name] != ctx.params[name]):
            words += _words(param, values[name])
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
