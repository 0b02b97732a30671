"""Running the command line as a user does."""

import contextlib
import io
import json
from dataclasses import dataclass

import pytest

from decision_node.cli.main import main


@dataclass(frozen=True)
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def run(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as exited,
    ):
        main([str(argument) for argument in arguments])
    return Result(exited.value.code or 0, out.getvalue(), err.getvalue())


def refusal(*arguments):
    """The one line with which a command refuses bad input."""
    result = run(*arguments)
    lines = [line for line in result.err.splitlines() if not line.startswith("note: ")]
    assert (result.code, result.out, len(lines)) == (2, "", 1), result
    return lines[0]
