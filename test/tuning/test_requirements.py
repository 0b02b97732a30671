"""One declaration, met alike through Python, the command line and a specification."""

import math
import subprocess
import sys

import click
import pytest

from decision_node import InputError, Requirements
from decision_node.cli.calibrate import command
from decision_node.cli.requirements import requirements_from
from decision_node.evaluation.specification_file import load_specification
from decision_node.tuning.requirements import REQUIREMENTS
from test.support.specifications import write_spec

EDGES = [
    (name, edge, edge + outwards * (1 if each.is_whole else max(edge, 1e-13) / 1e3))
    for name, each in REQUIREMENTS.items()
    for edge, outwards in zip(each.bounds or (), (-1, 1), strict=False)
    if edge < math.inf
]


def from_python(name, value, _):
    return Requirements(**{name: value})


def from_options(name, value, _):
    arguments = ["data", "-o", "x", f"--{name.replace('_', '-')}", str(value)]
    return requirements_from(command.make_context("calibrate", arguments).params)


def from_specification(name, value, folder):
    return load_specification(write_spec(folder, tuning={name: value})).tuning


@pytest.mark.parametrize("read", [from_python, from_options, from_specification])
@pytest.mark.parametrize(("name", "edge", "beyond"), EDGES)
def test_a_range_ends_at_the_same_value_everywhere(tmp_path, read, name, edge, beyond):
    assert getattr(read(name, edge, tmp_path), name) == edge
    with pytest.raises(click.BadParameter if read is from_options else InputError):
        read(name, beyond, tmp_path)


def test_a_specification_may_write_a_whole_number_with_a_point(tmp_path):
    assert repr(from_specification("folds", 3.0, tmp_path).folds) == "3"


def test_the_options_load_no_numerical_library():
    code = "import sys, decision_node.cli.calibrate; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
