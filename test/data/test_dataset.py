import shutil

import pytest
from numpy.testing import assert_array_equal

from decision_node.core.policy import Policy, Reading
from decision_node.data.dataset import iter_recordings, load_dataset
from decision_node.errors import InputError
from decision_node.policy_file import load_policy, save_policy
from decision_node.recording import DataOptions
from test.support.bags import START_NS, scene, write_bag
from test.support.messages import DETECTIONS, Box, detections
from test.support.policies import make_policy, make_source
from test.support.rollouts import ScriptedRollout


@pytest.fixture
def bag(tmp_path):
    frames = [[Box(0.9, "car"), 0.2]] * 3 + [[Box(0.4, "cyclist")]]
    return write_bag(tmp_path / "data" / "run", scene(frames, [0, 0, 1, 1]))


def table(tmp_path, text):
    (tmp_path / "scores.csv").write_text(text)
    return tmp_path / "scores.csv"


def classes(*names):
    return Reading("/detections", DETECTIONS, names)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"policy": None}, "no policy of its own; give --policy"),
        ({"policy": Reading("/detection", DETECTIONS)}, "did you mean '/detections'"),
        ({"policy": Reading("/hazard", DETECTIONS)}, "type std_msgs/msg/Bool, not .*/detections"),
        ({"label_topic": "/truth"}, "no topic /truth; use one of /hazard"),
        ({"label_topic": "/detections"}, "not std_msgs/msg/Bool; use /hazard"),
        (
            {"policy": classes("pedestrian")},
            "'pedestrian' .* never occurs .*: car, cyclist, person",
        ),
        ({"policy": classes("car", "persons")}, "'persons' .* never occurs"),
        ({"score_column": ("camera",)}, "--score-column is for tables"),
    ],
)
def test_bad_input_is_refused_with_cause_and_fix(bag, load, options, words):
    with pytest.raises(InputError, match=words):
        load(bag, **options)


def test_a_class_need_occur_only_once_in_one_recording(bag, load):
    write_bag(bag.parent / "other", scene([0.1]))
    assert not load(bag.parent, policy=classes("cyclist")).notes


@pytest.mark.parametrize(
    ("listed", "sent"),
    [("person", "Person"), ("PERSON", "person"), ("ärztin", "Ärztin"), ("person", "Body_7")],
)
def test_a_class_that_matches_live_is_found_offline(tmp_path, load, listed, sent):
    frames = [[Box(0.9, "car")]] * 3 + [[Box(0.9, "car"), Box(0.4, sent)]]
    bag = write_bag(tmp_path / "run", scene(frames))
    assert not load(bag, policy=classes("car", listed)).notes
    assert load(bag, policy=classes(listed)).recordings[0].frames["front"].score[-1] == 0.4


def test_a_source_that_never_scores_is_named_once_also_from_the_cache(tmp_path, load):
    for name, count in (("a", 40), ("b", 50)):
        write_bag(tmp_path / "data" / name, scene([0] * count + [[0.0]] * 3))
    for _ in range(2):
        [note] = load(tmp_path / "data").notes
        assert note.startswith("a and 1 more: /detections: its detections all score 0")


def test_a_rollout_that_is_read_by_its_own_policy_is_checked_too(tmp_path, load):
    with ScriptedRollout(tmp_path, make_policy(make_source("/boxes", DETECTIONS))) as rollout:
        for time_s in (0.1, 0.2, 0.3):
            rollout.frame(time_s, 0.0, data=detections(rollout.ns(time_s), [0.0]))
    [note] = load(rollout.folder, policy=None).notes
    assert "can never stop the robot" in note


def test_a_further_class_that_this_data_lacks_is_only_reported(bag, load):
    [note] = load(bag, policy=classes("person", "forklift")).notes
    assert "'forklift' of source front never occurs" in note


def test_a_recording_given_twice_is_refused(bag, load, tmp_path):
    with pytest.raises(InputError, match="given twice"):
        load(bag, bag.parent)
    with pytest.raises(InputError, match="is a copy of"):
        load(bag, shutil.copy(bag / "run_0.mcap", tmp_path / "again.mcap"))


def test_two_recordings_of_one_name_are_refused_only_when_labels_name_them(bag, load, tmp_path):
    other = write_bag(tmp_path / "elsewhere" / "run", scene([0.1, 0.2]))
    assert len(load(bag, other).recordings) == 2
    labels = table(tmp_path, "recording,start,end,label\nrun,0,0.1,clear\n")
    with pytest.raises(InputError, match="are called 'run'"):
        load(bag, other, labels=(labels,))


def test_labels_beside_a_recording_are_labels_and_not_data(bag, load):
    (bag.parent / "run.labels.csv").write_text("recording,start,end,label\nrun,0.1,0.3,hazard\n")
    [recording] = load(*bag.parent.iterdir()).recordings
    assert_array_equal(recording.frames["front"].label, [-1, 1, 1, -1])


def test_separate_runs_that_are_named_like_parts_are_reported(tmp_path, load):
    runs = scene([0.1]) + scene([0.2], start_ns=START_NS + 3600 * 10**9)
    [note] = load(write_bag(tmp_path / "run", runs, parts=2, metadata=False)).notes
    assert "3,600 s apart" in note


def test_tables_and_recordings_do_not_mix(bag, load, tmp_path):
    with pytest.raises(InputError, match="only tables or only recordings"):
        load(bag, table(tmp_path, "score\n0.5\n"))


def test_one_unreadable_recording_fails_the_run_unless_it_may_be_skipped(bag, load):
    (bag.parent / "broken.mcap").write_text("not a bag")
    with pytest.raises(InputError, match=r"broken\.mcap"):
        load(bag.parent)
    dataset = load(bag.parent, skip_bad=True)
    assert [recording.name for recording in dataset.recordings] == ["run"]
    assert dataset.notes[0].startswith(f"skipped: {bag.parent / 'broken.mcap'}")
    with pytest.raises(InputError, match=r"broken\.mcap"):
        load(bag.parent / "broken.mcap", skip_bad=True)


def test_a_fleet_streams_with_each_rollouts_own_policy(tmp_path):
    policies = [make_policy(make_source(topic)) for topic in ("/a", "/b")]
    for robot_id, policy in zip("ab", policies, strict=True):
        about = {"robot_id": robot_id, "detector_ids": {"front": robot_id}}
        with ScriptedRollout(tmp_path, policy, **about) as rollout:
            rollout.frame(0.0, 0.1)
    steps = []
    fleet = iter_recordings([tmp_path], DataOptions(), lambda *step: steps.append(step))
    assert (next(fleet)[1], steps) == (policies[0], [(1, 2)])
    assert [policy for _, policy in fleet] == policies[1:]


@pytest.mark.parametrize(
    ("column", "name"), [("Camera (v2)", "Camera_v2"), ("3d", "score_3d"), ("得点", "score")]
)
def test_a_tables_default_policy_is_one_that_the_node_can_load(tmp_path, load, column, name):
    scores = table(tmp_path, f"time,{column}\n0,0.1\n1,0.2\n2.5,0.3\n3.5,0.4\n60,0.5\n")
    dataset = load(scores, policy=None, score_column=(column,), hold_s=2.0)
    save_policy(dataset.policy, tmp_path / "policy.yaml")
    policy = load_policy(tmp_path / "policy.yaml")
    assert list(dataset.recordings[0].frames) == list(policy.sources) == [name]
    assert (policy.sources[name].reading.topic, policy.hold_s) == (f"/{name}", 2.0)
    assert 1.5 < policy.sources[name].timeout_s < 10


@pytest.mark.parametrize(
    ("sources", "columns", "expected"),
    [
        (["front"], (), {"front": 0.1}),
        (["lidar"], (), {"lidar": 0.1}),
        (["front"], ("camera",), {"front": 0.2}),
        (["lidar", "camera"], (), {"lidar": 0.3, "camera": 0.2}),
        (["front", "lidar"], ("LIDAR", "camera"), {"front": 0.2, "lidar": 0.3}),
    ],
)
def test_columns_serve_a_policys_sources_by_name_then_by_order(
    tmp_path, load, sources, columns, expected
):
    policy = Policy({name: make_source(f"/{name}") for name in sources})
    scores = table(tmp_path, "score,camera,lidar\n0.1,0.2,0.3\n")
    [recording] = load(scores, policy=policy, score_column=columns).recordings
    assert {name: frames.score[0] for name, frames in recording.frames.items()} == expected


def test_without_a_score_column_a_lone_source_takes_the_one_of_its_name(tmp_path, load):
    [recording] = load(table(tmp_path, "rear,front\n0.1,0.2\n")).recordings
    assert_array_equal(recording.frames["front"].score, [0.2])


def test_columns_that_cannot_serve_the_policy_are_refused(tmp_path, load):
    with pytest.raises(InputError, match="one --score-column for each"):
        load(table(tmp_path, "a,b\n0.1,0.2\n"), score_column=("a", "b"))


@pytest.mark.parametrize(("step", "told"), [(0.01, True), (0, False)])
def test_the_same_scores_in_another_form_are_pointed_out(tmp_path, step, told):
    first = table(tmp_path, "time,score\n" + "".join(f"{i},{i * step}\n" for i in range(50)))
    (second := tmp_path / "again.tsv").write_text(first.read_text().replace(",", "\t"))
    notes = load_dataset([first, second], DataOptions()).notes
    assert any("same scores as scores" in note for note in notes) == told


def test_a_workbook_is_not_taken_for_a_damaged_bag(tmp_path):
    (book := tmp_path / "scores.xlsx").write_bytes(b"PK")
    with pytest.raises(InputError, match="CSV UTF-8"):
        load_dataset([book], DataOptions())


def test_a_misspelt_class_is_found_in_a_single_frame(tmp_path, load):
    frames = [[Box(0.9)]] * 50 + [[Box(0.9, "fork_lift")]] + [[Box(0.9)]] * 49
    with pytest.raises(InputError, match=r"'forklift' .* never occurs .*: fork_lift, person"):
        load(write_bag(tmp_path / "rare", scene(frames)), policy=classes("person", "forklift"))


@pytest.mark.parametrize("min_kappa", [None, 0.5])
def test_detections_come_with_each_recording_unless_they_are_not_wanted(tmp_path, load, min_kappa):
    bags = [write_bag(tmp_path / f"run{n}", scene([n / 10])) for n in (1, 2)]
    assert not any(each.detections for each in load(*bags, keep_detections=False).recordings)
    options = DataOptions(tmp_path / "given.yaml", min_kappa=min_kappa)
    assert [
        recording.detections_of(policy.sources["front"].reading).score.tolist()
        for recording, policy in iter_recordings(bags, options)
    ] == [[0.1], [0.2]]
