"""What one run leaves for the next. No ROS is involved."""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest

from decision_node.policy_file import policy_id
from decision_node.ros.restart_note import RestartNote
from test.support.policies import make_policy

POLICY = make_policy(hold_s=30)
S = 10**9


def start(policy=POLICY, domain_id=0):
    """The note, and whether the node starts latched and for how long it holds."""
    note = RestartNote(domain_id, "/robot/decision_node", "policy.yaml", policy)
    note.recall(lambda _: None)
    note.start()
    return note, (note.maybe_latched, note.owed_ns)


def note_file(folder="domain_0"):
    return Path(os.environ["ROS_HOME"], "decision_node", folder, "robot.decision_node.json")


def test_a_clean_exit_leaves_what_was_running_and_a_crash_the_worst():
    note, found = start()
    assert found == (False, 0)
    note.save(7 * S, ended=True, latched=True)
    del note
    assert start()[1] == (True, 7 * S)
    assert start(replace(POLICY, hold_s=0.5))[1] == (True, 30 * S)
    start()[0].save(0, ended=True)
    assert start()[1] == (False, 0)


@pytest.mark.parametrize("content", [b"", b"\0" * 99, b"[]", b'{"ended": true}', b"[" * 10**5])
def test_a_damaged_note_counts_as_a_crash(content):
    start()[0].save(0, ended=True)
    note_file().write_bytes(content)
    note, found = start()
    assert found == (True, 30 * S)
    assert "cannot be read" in note.notice


def test_a_running_namesake_neither_trusts_the_note_nor_overwrites_it():
    first, _ = start()
    second, found = start()
    assert found == (True, 30 * S)
    assert "same name" in second.notice
    assert not second.save(0, ended=True)
    del first, second
    assert start()[1] == (True, 30 * S)


def test_a_node_takes_the_note_over_when_its_namesake_has_left():
    first, _ = start()
    second, _ = start()
    first.save(0, ended=True)
    del first
    second.keep_up(0)
    assert second.notice is None
    del second
    assert start()[1] == (True, 30 * S)


def test_a_longer_hold_is_remembered_only_until_it_has_run_out():
    short = replace(POLICY, hold_s=1)
    start()
    start(short)[0].keep_up(20 * S)
    note, found = start(short)
    assert found == (True, 30 * S)
    note.keep_up(0)
    del note
    assert start(short)[1] == (True, S)


def test_each_domain_has_its_own_note():
    start()
    note, found = start(domain_id=1)
    assert found == (False, 0)
    note.save(0, ended=True)
    assert start()[1] == (True, 30 * S)


def test_a_latch_survives_the_upgrade_from_one_note_for_every_domain():
    name = policy_id(POLICY)
    old = {"launched_id": name, "policy_path": "p", "policy_id": name, "format": 1}
    note_file(".").parent.mkdir(parents=True)
    note_file(".").write_text(json.dumps({**old, "ended": True, "latched": True}))
    assert start(domain_id=3)[1] == (True, 0)
