"""The ``decision-node`` command, and the one place where errors become exit codes."""

from __future__ import annotations

import importlib
import keyword
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from decision_node import __version__
from decision_node.errors import InputError, printable

BAD_INPUT = 2
INTERRUPTED = 130

COMMANDS = (
    *("demo", "inspect", "run", "gate", "calibrate", "replay", "review", "monitor", "evaluate"),
    *("import", "judge", "score", "export-detr", "detect", "sim"),
)


class _Commands(click.Group):
    """Finds each command in the module of its name, in the order that users meet them."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        name = cmd_name.replace("-", "_") + "_" * keyword.iskeyword(cmd_name)
        module = importlib.import_module(f"decision_node.cli.{name}")
        command: click.Command = module.command
        # Left to itself, click would cut the list's summaries off at the end of the line.
        command.short_help = (command.help or "").partition("\n")[0]
        return command


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
    epilog="Exit codes: 0 done, 2 bad input or usage, 3 nothing meets the requirements.",
)
@click.version_option(__version__, prog_name="decision-node")
def cli() -> None:
    """Stop or continue from a detector's scores, with a threshold tuned on your own data."""


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        code = cli.main(arguments or ["--help"], "decision-node", standalone_mode=False)
    except click.ClickException as error:
        _refuse(f"{error.format_message()} See --help.")
    except InputError as error:
        _refuse(str(error))
    except OSError as error:
        _refuse(f"{error}; check the path, its permissions and the free space")
    except ModuleNotFoundError as error:  # A colcon build has only what the robot needs.
        _refuse(f"{error}; pip install decision_node from its clone, in a virtual environment")
    except click.Abort:
        sys.exit(INTERRUPTED)
    sys.exit(code)


def node() -> NoReturn:
    main(["run", *sys.argv[1:]])


def gate() -> NoReturn:
    main(["gate", *sys.argv[1:]])


def calibrate() -> NoReturn:
    main(["calibrate", *sys.argv[1:]])


def _refuse(message: str) -> NoReturn:
    click.echo(f"error: {printable(message)}", err=True)
    sys.exit(BAD_INPUT)
