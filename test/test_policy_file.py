import dataclasses
from pathlib import Path

import pytest

from decision_node import InputError
from decision_node.core import policy_schema
from decision_node.core.policy import Isotonic, Pending, Platt, Trigger
from decision_node.documents import dump_yaml, read_yaml
from decision_node.policy_file import (
    from_document,
    load_policy,
    policy_id,
    save_policy,
    to_document,
)

SAMPLE = Path(__file__).parent / "samples" / "policy_format_1.yaml"
PINNED = read_yaml(SAMPLE.with_name("policies_by_id.yaml"), "sample")


def variant(folder, old, new):
    text = SAMPLE.read_text()
    assert old in text
    (folder / "policy.yaml").write_text(text.replace(old, new, 1))
    return folder / "policy.yaml"


def test_format_1_opens_whole():
    policy = load_policy(SAMPLE)
    front, rear = policy.sources.values()
    assert (policy.latency_budget_ms, policy.trigger, policy.hold_s) == (120, Trigger(2, 3), 0.4)
    assert (front.reading.classes, front.reading.zone.x_px) == (("person", 0), (940, None))
    assert (front.calibration, front.band.pending) == (Platt(1.2, -0.4), Pending.WAIT)
    assert front.verifier.path == str(SAMPLE.with_name("detr.onnx"))
    assert (rear.threshold, rear.calibration) == (0.3, Isotonic((0.2, 0.8), (0.1, 0.9), 0.01))
    assert rear.reading.liveness.count == "count"
    assert policy.provenance["review_by"] == "2027-06-01"


def test_saving_and_loading_changes_nothing(tmp_path):
    policy = load_policy(SAMPLE)
    save_policy(policy, tmp_path / "copy.yaml")
    assert load_policy(tmp_path / "copy.yaml") == policy


def test_released_policies_keep_their_ids_and_are_written_as_they_were():
    assert policy_id(load_policy(SAMPLE)) == "93618cd143cf"
    policies = [from_document(document, "here") for document in PINNED.values()]
    written = {policy_id(policy): to_document(policy) for policy in policies}
    assert dump_yaml(written) == dump_yaml(PINNED)


def schema_keys(schema, parent=""):
    """Each key with the name of the one that holds it, which for a source is ``sources``."""
    for part in ("then", "else", "additionalProperties"):
        if isinstance(schema.get(part), dict):
            yield from schema_keys(schema[part], parent)
    for key, inner in schema.get("properties", {}).items():
        yield parent, key
        yield from schema_keys(inner, "sources" if key == "detector" else key)


def document_keys(document, parent=""):
    for key, inner in document.items():
        yield parent, key
        if isinstance(inner, dict):
            for each in inner.values() if key == "sources" else [inner]:
                yield from document_keys(each, "sources" if key == "detector" else key)


def test_the_pinned_policies_use_every_key():
    used = {key for document in PINNED.values() for key in document_keys(document)}
    assert set(schema_keys(policy_schema.POLICY)) - used == set()


def fields_in(value):
    """Every field of every part of a policy, and whether it differs from its default."""
    if isinstance(value, dict):
        for item in value.values():
            yield from fields_in(item)
    elif dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            item = getattr(value, field.name)
            yield f"{type(value).__name__}.{field.name}", item != field.default
            yield from fields_in(item)


def test_every_field_of_a_policy_survives_saving():
    """A field that the encoding forgot would lose its protection whenever a policy is saved."""
    saved = [to_document(from_document(document, "here")) for document in PINNED.values()]
    fields = [field for each in saved for field in fields_in(from_document(each, "here"))]
    assert {name for name, _ in fields} - {name for name, is_set in fields if is_set} == set()


def test_id_follows_behaviour_and_not_spelling(tmp_path):
    def id_with(old, new):
        return policy_id(load_policy(variant(tmp_path, old, new)))

    original = policy_id(load_policy(SAMPLE))
    assert id_with("120", "120.0") == id_with("2027", "2028") == original
    assert id_with("threshold: 0.6", "threshold: 0.61") != original


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("threshold: 0.6", "treshold: 0.6", "sources.front: unknown key 'treshold'; did you mean"),
        ("min_height_px", "min_height", "sources.front.zone: unknown key 'min_height'"),
        ("hold_s: 0.4", "hold_s: 0.4\nhold_s: 0", "line 5: the key 'hold_s' appears twice"),
        ("threshold: 0.6", "threshold: 0", "threshold: found 0; use more than 0"),
        ("threshold: 0.6", "threshold: 60", "threshold: found 60; use at most 1"),
        ("threshold: 0.6", "threshold: .nan", "threshold: found nan"),
        ("threshold: 0.6", "threshold: 0,6", "it must be a number"),
        ("threshold: 0.6", "threshold: true", "it must be a number"),
        ("timeout_s: 0.25", "timeout_s:", "timeout_s: found nothing"),
        ("[person, 0]", "[]", "classes: found []; list at least 1"),
        ("[person, 0]", "person", "it must be a list"),
        ("[940, null]", "[940, 900]", "x_px: [940, 900] holds nothing"),
        ("frames: 2", "frames: 4", "frames exceeds of"),
        ("format: 1", "format: 2\nnew: 1", "this release reads only 1"),
        ("bottom: 0.2", "bottom: 0.6", "bottom is not below the threshold"),
        ("clear_below: 0.1", "clear_below: 0.8", "clear_below is above hazard_from"),
        ("[0.1, 0.9]", "[0.9, 0.1]", "must pair up and rise"),
        ("  front:", "  front camera:", "letters, digits and underscores"),
        ("/detections", "/2d detections", "use a ROS topic name"),
        ("hold_s: 0.4", "hold_s: !!python/name:os.system", "line 4"),
        ("hold_s: 0.4", "hold_s: " + "[" * 500, "nested more than"),
        ("hold_s: 0.4", "hold_s: &a [*a]", "expands past"),
        (
            "hold_s: 0.4",
            f"hold_s: [&a {'[' * 20}{']' * 20}, {'[' * 20}*a{']' * 20}]",
            "hold_s: nested more than 32 deep",
        ),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named_with_its_file(tmp_path, old, new, words):
    path = variant(tmp_path, old, new)
    with pytest.raises(InputError) as refusal:
        load_policy(path)
    assert str(path) in str(refusal.value)
    assert words in str(refusal.value)


FOLLOWING = """format: 1
robot:
  footprint: [[0.4, 0.3], [0.4, -0.3], [-0.4, 0]]
  braking_mps2: 1
  reaction_s: 0.4
  margin_m: 0.15
sources:
  front:
    topic: /objects
    type: vision_msgs/msg/Detection3DArray
    threshold: 0.3
    zone: stopping_path
    view_deg: 87
"""
CORNERS = "[[0.4, 0.3], [0.4, -0.3], [-0.4, 0]]"


def following(tmp_path, old="", new=""):
    assert old in FOLLOWING
    (tmp_path / "policy.yaml").write_text(FOLLOWING.replace(old, new, 1))
    return load_policy(tmp_path / "policy.yaml")


def test_nav2s_form_of_a_footprint_gives_the_same_policy(tmp_path):
    as_text = following(tmp_path, CORNERS, '" [ [.4, .3], [0.4, -.3], [-0.4, 0.0] ]"')
    assert policy_id(as_text) == policy_id(following(tmp_path))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("  braking_mps2: 1\n", "", "braking_mps2"),
        ("braking_mps2: 1", "braking_mps2:", "found nothing; measure it on the loaded robot"),
        ("braking_mps2: 1", "braking_mps2: -1", "robot.braking_mps2: found -1"),
        (f"  footprint: {CORNERS}\n", "", "one of footprint and radius_m"),
        ("  margin_m", "  radius_m: 1\n  margin_m", "one of footprint and radius_m"),
        (CORNERS, "[[0, 0], [1, 1], [2, 2]]", "on one line"),
        (CORNERS, "[[0, 0], [1, 1]]", "at least 3"),
        (CORNERS, '"[[0, 0], [1, 1"', "robot.footprint"),
        (CORNERS, '"[[0, 0], [1, 1], [1e999, 0]]"', "robot.footprint"),
        (CORNERS, '"{[]}"', "robot.footprint"),
        (CORNERS, "[[400, 300], [400, -300], [-400, 0]]", "use at"),
        ("zone: stopping_path", "zone: stoping_path", "stopping_path"),
        ("zone: stopping_path", "zone: {x_m: [0, 2]}", "view_deg does nothing without"),
        (FOLLOWING[10 : FOLLOWING.index("sources")], "", "needs a robot block"),
        ("sources:", "trigger: {frames: 2, of: 3}\nsources:", "needs a trigger of 1 of 1"),
        ("view_deg: 87", "view_deg: [45, -45]", "the right edge and then the left"),
        ("view_deg: 87", "rectified: true", "rectified has no camera_info_topic"),
        ("view_deg: 87", "tracking:", "tracking: found nothing"),
        ("view_deg: 87", "tracking: {memory: 3}", "did you mean"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_about_the_stopping_path_is_named(tmp_path, old, new, words):
    with pytest.raises(InputError) as refusal:
        following(tmp_path, old, new)
    assert words in str(refusal.value)


def test_reaction_must_cover_the_budget_a_frame_and_the_evidence(tmp_path):
    assert (
        following(tmp_path, "view_deg: 87", "tracking: {evidence_s: 0.2}").reaction_problem()
        is None
    )
    slower = following(tmp_path, "view_deg: 87", "tracking: {evidence_s: 0.25}")
    assert "may take 0.45 s" in slower.reaction_problem()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_policy_saved_on_windows_is_the_same_policy(tmp_path, encoding):
    (tmp_path / "policy.yaml").write_text(SAMPLE.read_text(), encoding, newline="\r\n")
    assert policy_id(load_policy(tmp_path / "policy.yaml")) == policy_id(load_policy(SAMPLE))


def test_a_policy_that_would_not_load_is_never_written(tmp_path):
    path = tmp_path / "policy.yaml"
    path.write_text("kept")
    with pytest.raises(InputError, match="threshold"):
        save_policy(load_policy(SAMPLE).with_source("rear", threshold=0.0), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["kept"]
