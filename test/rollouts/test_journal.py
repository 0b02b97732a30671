import json
import math
import struct
from itertools import pairwise
from pathlib import Path

import pytest

from decision_node import InputError
from decision_node.core.decision import CONTINUE, Cause
from decision_node.core.inputs import (
    Action,
    Context,
    Drive,
    Frame,
    Lens,
    Odometry,
    Recheck,
    Swap,
    Twist,
    Viewpoint,
)
from decision_node.core.machine import Machine
from decision_node.core.output import Output, OutputStage
from decision_node.data.bags.bag import open_bag
from decision_node.data.rollout import read_entries, read_header
from decision_node.rollouts import journal
from test.support.cli import run

SAMPLE = Path(__file__).parents[1] / "samples" / "rollout_format_1"
LIVE = sorted(SAMPLE.with_name("live_rollouts").iterdir())
"""From running nodes. amr_7 has two sources, verdicts, a swap, a bypass and odometry; amr_8 has sim
time, a latch, shadow mode and a shared topic; amr_9 has a model whose verdict fails."""


def stored(rollout, topic):
    with open_bag(rollout) as bag:
        return [bytes(data) for _, _, data in bag.messages([topic])]


def test_format_1_opens_whole_and_replays():
    with open_bag(SAMPLE) as bag:
        header, entries = read_header(bag), list(read_entries(bag))
    assert (header.tags, header.detector_ids) == ({"site": "north"}, {"front": "small"})
    kinds = {type(entry.input).__name__ for entry in entries}
    assert (len(entries), kinds) == (14, {"Frame", "Tick", "Verdict", "Swap", "Fault", "Command"})
    result = run("replay", SAMPLE, "--label-topic", "/hazard", "--json").json
    assert result["matches_recorded"] is True
    reasons = [stop["reason"] for stop in result["stops"]]
    assert reasons == ["startup", "escalation", "hazard", "invalid", "startup", "shutdown"]


def test_a_released_journals_swap_replays_by_the_rule_under_which_it_was_made():
    with open_bag(SAMPLE) as bag:
        (entry,) = (entry for entry in read_entries(bag) if isinstance(entry.input, Swap))
    assert entry.input.keeps_holds is False
    today = entry._replace(input=Swap(1, 2, entry.input.policy))
    assert journal.decode_entry(journal.encode_entry(today), "here").input.keeps_holds is True


def test_a_later_format_and_a_damaged_entry_are_refused_by_name():
    with open_bag(SAMPLE) as bag:
        header = journal.encode_header(read_header(bag))
    with pytest.raises(InputError, match="here is a rollout of format 2; upgrade"):
        journal.decode_header(header.replace(b'"format":1', b'"format":2', 1), "here")
    with pytest.raises(InputError, match="here: its journal is damaged"):
        journal.decode_entry(header, "here")


@pytest.mark.parametrize("rollout", LIVE, ids=lambda path: path.name)
def test_a_live_nodes_rollout_replays_and_is_written_again_byte_for_byte(rollout):
    assert run("replay", rollout, "--json").json["matches_recorded"] is True
    (header,), entries = (stored(rollout, t) for t in (journal.HEADER_TOPIC, journal.JOURNAL_TOPIC))
    assert journal.encode_header(journal.decode_header(header, "here")) == header
    assert [journal.encode_entry(journal.decode_entry(data, "here")) for data in entries] == entries


@pytest.mark.parametrize("robot", ["amr_7", "amr_8"])
def test_a_rollout_ends_in_the_snapshot_with_which_the_next_was_begun(robot):
    rollouts = []
    for folder in SAMPLE.with_name("live_rollouts").glob(f"{robot}_*"):
        with open_bag(folder) as bag:
            rollouts.append((read_header(bag), list(read_entries(bag))))
    assert len(rollouts) == 4
    rollouts.sort(key=lambda rollout: rollout[0].first_number)
    for (header, entries), (following, _) in pairwise(rollouts):
        machine = Machine(header.policy, header.machine)
        stage = OutputStage.restore(header.output_stage)
        for entry in entries:
            stage.step(entry.input, machine.step(entry.input))
        assert json.dumps(stage.snapshot()) == json.dumps(following.output_stage)
        assert json.dumps(machine.snapshot()) == json.dumps(following.machine)


@pytest.mark.parametrize(
    "item",
    [
        Frame(1, 2, "front", 3, 0.2, full_score=0.7, remembered=0.1),
        Frame(1, 2, "front", 3, math.nan, fault=Cause.STALE),
        Drive(1, 2, Twist(1.0, 0.0, -0.5)),
        Drive(
            1, 2, Twist(), (Recheck("a", 0.1, 0.9), Recheck("b", math.nan, math.nan, Cause.STALE))
        ),
        Context(1, 2, Odometry(3, "odom", 0.1, 0.2, 0.3, Twist(0.4, 0.5, 0.6))),
        Context(1, 2, Viewpoint("front", True, (0.1, 0.2, 0.3))),
        Context(1, 2, Viewpoint("front", False, None)),
        Context(1, 2, Lens("front", (640.0, 480.0), (1.0, 2.0), (3.0, 4.0), (0.1,), True)),
    ],
)
def test_a_stopping_paths_inputs_are_read_back_as_they_were(item):
    entry = journal.Entry(7, item, CONTINUE, Output(False), passed=0.25)
    assert repr(journal.decode_entry(journal.encode_entry(entry), "here")) == repr(entry)


def test_causes_and_actions_keep_their_stored_words():
    causes = "shutdown fault clock invalid overload startup stale hazard escalation"
    actions = "reset bypass end_bypass mark_false_stop mark_missed_stop mark_staged random_clip"
    assert [Cause.from_word(word).word for word in causes.split()] == causes.split()
    assert [Action(word).value for word in actions.split()] == actions.split()


def altered(topic, old, new):
    """The first such message of the rollout that opens with a running hold, with other text."""
    data = next(data for data in stored(LIVE[2], topic) if old.encode() in data)
    text = data[8:].replace(old.encode(), new.encode(), 1)
    return data[:4] + struct.pack("<I", len(text)) + text


HEADER, ENTRY = journal.HEADER_TOPIC, journal.JOURNAL_TOPIC
DECODE = {HEADER: journal.decode_header, ENTRY: journal.decode_entry}


@pytest.mark.parametrize(
    ("topic", "old", "new"),
    [
        (HEADER, '"sim_time"', '"novel":1,"sim_time"'),
        (HEADER, '"exiting"', '"novel":1,"exiting"'),
        (HEADER, '"now_ns"', '"novel":1,"now_ns"'),
        (HEADER, '"good_ns"', '"novel":1,"good_ns"'),
        (HEADER, '"bypass_ns"', '"novel":1,"bypass_ns"'),
        (HEADER, '"holds":{"hazard"', '"holds":{"novel"'),
        (ENTRY, '"tick"', '"novel"'),
        (ENTRY, '"bypass"', '"novel"'),
        (ENTRY, '["hazard"]', '["novel"]'),
    ],
)
def test_what_only_a_later_release_writes_asks_for_an_upgrade(topic, old, new):
    with pytest.raises(InputError, match=r"here: its journal holds 'novel'.* upgrade"):
        DECODE[topic](altered(topic, old, new), "here")


@pytest.mark.parametrize(
    ("topic", "old", "new"),
    [
        (HEADER, '"robot_id"', '"robot_ix"'),
        (HEADER, '"window"', '"windox"'),
        (ENTRY, '"tick"', "7"),
        (ENTRY, '"bypass"', "7"),
        (ENTRY, '"score"', '"scorx"'),
        (ENTRY, '"ros_ns"', "\0\0"),
    ],
)
def test_what_no_release_writes_is_damage(topic, old, new):
    with pytest.raises(InputError, match="here: its journal is damaged"):
        DECODE[topic](altered(topic, old, new), "here")


def test_an_unknown_key_of_an_entry_is_passed_over():
    plain, later = (altered(ENTRY, '"score"', new) for new in ('"score"', '"novel":1,"score"'))
    assert journal.decode_entry(later, "here") == journal.decode_entry(plain, "here")
