"""Stored files do not depend on the classes: the pins are run on an edited copy of the package."""

import ast
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
GROWING = {
    "core/inputs.py": ("Frame", "Tick", "Verdict", "Swap", "Fault", "Command"),
    "core/decision.py": ("Decision",),
    "core/output.py": ("Output", "OutputStage"),
    "core/machine.py": ("_Clock",),
    "core/source_state.py": ("SourceState", "Question"),
    "core/policy.py": (
        "Policy",
        "Trigger",
        "Source",
        "Reading",
        "Zone",
        "Liveness",
        "Band",
        "Model",
        "Platt",
        "Isotonic",
    ),
    "rollouts/journal.py": ("Header", "Entry"),
}
RENAMED = r'(?<!")\b(doubted_ns|has_continued|moved_steady_ns|keeps_holds|steady_ns|Tick)\b(?!")'
PINS = (
    "test_released_policies_keep_their_ids",
    "test_a_live_nodes_rollout_replays",
    "test_a_rollout_ends_in_the_snapshot",
)


def add_fields(package):
    for name, classes in GROWING.items():
        tree = ast.parse((package / name).read_text())
        found = {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}
        for each in classes:
            default = None if each == "Zone" else 7  # The reader refuses a bound it cannot apply.
            found[each].body += ast.parse(f"novel: int = {default}").body
        (package / name).write_text(ast.unparse(tree))


def run_tests(folder, edit, *names):
    ignored = shutil.ignore_patterns("__pycache__")
    for part in ("decision_node", "test"):
        shutil.copytree(ROOT / part, folder / part, ignore=ignored)
    shutil.copy(ROOT / "pyproject.toml", folder)
    edit(folder / "decision_node")
    files = ("test/test_policy_file.py", "test/rollouts/test_journal.py")
    options = ("-q", "-p", "no:launch_testing", "-p", "no:launch_ros", "-k", " or ".join(names))
    return subprocess.run(
        [sys.executable, "-m", "pytest", *files, *options],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(folder)},
        capture_output=True,
        text=True,
    )


def test_new_fields_change_no_rollout_and_no_id_but_one_that_is_not_saved_is_caught(tmp_path):
    guard = "test_every_field_of_a_policy_survives_saving"
    printed = run_tests(tmp_path, add_fields, *PINS, guard).stdout
    assert "\n1 failed, " in printed, printed
    assert f"FAILED test/test_policy_file.py::{guard}" in printed
    assert ".novel" in printed


def rename_in_code(package):
    """As an editor would: wherever it is a name in the code, and never in a string."""
    for path in package.rglob("*.py"):
        text = path.read_text()
        path.write_text(re.sub(RENAMED, r"\1_2", text))


def test_renamed_fields_and_classes_change_no_stored_key(tmp_path):
    result = run_tests(tmp_path, rename_in_code, *PINS)
    assert result.returncode == 0, result.stdout
