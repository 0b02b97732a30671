"""The shipped configurations, against the code that reads them."""

import dataclasses
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import yaml

from decision_node import __version__
from decision_node.messages.reader import compile_reader
from decision_node.policy_file import load_policy
from decision_node.ros.settings import Settings
from test.support.messages import Box, detections, layout_of

ROOT = Path(__file__).parents[1]


def parameters(name):
    return yaml.safe_load((ROOT / "config" / name).read_text())["/**"]["ros__parameters"]


def test_the_example_policy_stops_for_a_near_person_ahead_only():
    source = load_policy(ROOT / "config/policy.yaml").sources["front"]
    reader = compile_reader(source.reading, layout_of(source.reading.type))
    ahead, aside = (Box(score, "person", x=x, height=200) for score, x in ((0.7, 320), (0.9, 20)))
    assert reader.read(detections(1, [ahead, aside]))[1] == 0.7


def test_the_nodes_file_holds_the_defaults():
    assert parameters("decision_node.yaml").items() <= dataclasses.asdict(Settings()).items()


def test_the_twist_mux_lock_masks_every_input_and_times_out_like_the_gate():
    mux = parameters("twist_mux.yaml")
    lock = mux["locks"]["decision_node"]
    assert all(topic["priority"] < lock["priority"] for topic in mux["topics"].values())
    gate = parameters("gate.yaml")
    assert (lock["timeout"], mux["use_stamped"]) == (gate["timeout_s"], gate["stamped"])


def test_package_xml_has_the_packages_version():
    assert ElementTree.parse(ROOT / "package.xml").findtext("version") == __version__
