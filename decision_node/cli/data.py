"""DATA and the options for reading it, shared by the offline commands."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from decision_node.cli.results import print_notes

if TYPE_CHECKING:
    from decision_node.recording import DataOptions, Dataset

Function = TypeVar("Function", bound=Callable[..., Any])
PATH = click.Path(path_type=Path)


class Number(click.FloatRange):
    """A range that also refuses NaN, which compares as inside every range, and infinity."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


def stacked(*decorators: Callable[[Any], Any]) -> Callable[[Function], Function]:
    """Several click options as one decorator, shown in the order given."""

    def apply(function: Function) -> Function:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


msg_path_option = click.option(
    "--msg-path",
    type=PATH,
    multiple=True,
    help="A folder of .msg or .idl files, for types that a recording does not define. Repeatable.",
)

recording_options = stacked(
    click.argument("data", nargs=-1, required=True, type=PATH),
    click.option("--policy", type=PATH, help="The policy to read DATA by. A rollout has its own."),
    click.option("--label-topic", metavar="TOPIC", help="A std_msgs/Bool topic; true is hazard."),
    click.option(
        "--labels",
        type=PATH,
        multiple=True,
        help="A table of intervals: recording,start,end,label. Repeatable.",
    ),
    click.option(
        "--min-kappa",
        type=Number(0, 1),
        help="Use a model's labels when they agree with people's at least this well.",
    ),
    msg_path_option,
    click.option("--skip-bad", is_flag=True, help="Name unreadable recordings and go on."),
    click.option("--jobs", type=click.IntRange(1), help="Reading processes.  [default: all cores]"),
    click.option("--scheduler", metavar="ADDRESS", help="Read recordings on this Dask cluster."),
    click.option("--cache/--no-cache", default=True, help="Keep extracted scores for next time."),
)

table_options = stacked(
    click.option(
        "--score-column",
        metavar="NAME",
        multiple=True,
        help="A table's scores; it names the source. Repeatable.  [default: score]",
    ),
    click.option("--label-column", metavar="NAME", help="A table's labels.  [default: label]"),
    click.option(
        "--group-column",
        metavar="NAME",
        help="A table's recording names.  [default: recording, if present]",
    ),
    click.option(
        "--time-column",
        metavar="NAME",
        help="A table's times: seconds, dates, or ms, us or ns since 1970.  "
        "[default: time, %time or __time, if present]",
    ),
    click.option("--verifier-column", metavar="NAME", help="A table's second-opinion scores."),
    click.option(
        "--score-ms", metavar="NAME|MS", help="The detector's latency: a column, or one number."
    ),
    click.option(
        "--verifier-ms", metavar="NAME|MS", help="The verifier's latency: a column, or one number."
    ),
    click.option("--hold-s", type=Number(0, 3600), help="The hold, in place of the policy's."),
)

mix_option = click.option(
    "--mix-detectors", is_flag=True, help="Accept recordings of different detectors together."
)


def data_options(arguments: dict[str, Any]) -> DataOptions:
    """The reading options among a command's arguments."""
    from decision_node.recording import DataOptions

    names = {field.name for field in dataclasses.fields(DataOptions)}
    return DataOptions(**{name: value for name, value in arguments.items() if name in names})


def load(data: Sequence[Path], options: DataOptions) -> Dataset:
    """Read DATA behind a progress bar, and tell the user whatever was lost or left out."""
    from decision_node.data.dataset import load_dataset
    from decision_node.reports.terminal import progress

    with progress("Reading") as advance:
        dataset = load_dataset(data, options, advance)
    print_notes(dataset.notes)
    return dataset
