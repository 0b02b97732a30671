import math

import pytest

from decision_node.core.decision import CONTINUE, Cause
from decision_node.core.inputs import Action, Frame
from decision_node.core.output import Output, OutputStage
from decision_node.core.policy import Band, Liveness, Model, Reading, Source
from decision_node.policy_file import save_policy
from test.support import messages
from test.support.bags import scene, write_bag
from test.support.cli import refusal, run
from test.support.policies import make_policy, make_source
from test.support.rollouts import START_NS, ScriptedRollout


def policy_file(folder, threshold, **values):
    source = make_source("/detections", messages.DETECTIONS, threshold)
    save_policy(make_policy(source, hold_s=0, **values), path := folder / f"{threshold}.yaml")
    return path


def short_rollout(parent, policy=None, **at_the_hazard):
    with ScriptedRollout(parent, policy) as rollout:
        for index in range(12):
            options = at_the_hazard if index == 3 else {}
            rollout.frame(index / 10, 0.9 if index == 3 else 0.1, **options)
    return rollout.folder


def spans(stops):
    return [(stop["reason"], stop["start"], stop["end"]) for stop in stops]


def test_a_rollout_with_every_kind_of_input_matches_its_replay(tmp_path):
    source = make_source(band=Band(0.2, 0.3, 0.7))
    stage = OutputStage(latch=True, bypass_ns=10**9)
    with ScriptedRollout(tmp_path, make_policy(source, hold_s=0), stage) as rollout:
        rollout.frame(0.0, 0.1)
        rollout.frame(0.1, 0.3)
        rollout.verdict(0.15, 0.1, 0.5)
        rollout.frame(0.2, 0.1)
        rollout.command(0.25, Action.RESET)
        rollout.command(0.26, Action.BYPASS)
        rollout.frame(0.3, math.nan)
        rollout.frame(0.4, 0.1)
        rollout.swap(0.5, make_policy(make_source("/other", threshold=0.8), hold_s=0))
        rollout.frame(0.6, 0.7)
        rollout.tick(1.0)
        rollout.fault(1.1, Cause.SHUTDOWN)
    result = run("replay", rollout.folder, "--json").json
    assert result["matches_recorded"] is True
    assert spans(result["stops"]) == [
        ("escalation", 0.1, 0.2),
        ("invalid", 0.3, 0.4),
        ("startup", 0.5, 0.6),
        ("stale", 1.0, 1.1),
    ]


def test_liveness_messages_are_checked_as_empty_scenes(tmp_path):
    alive = Liveness("/alive", "std_msgs/msg/Header", stamp="stamp")
    policy = make_policy(Source(Reading("/score", "std_msgs/msg/Float64", liveness=alive), 0.5))
    with ScriptedRollout(tmp_path, policy) as rollout:
        rollout.frame(0, 0.1)
        data = messages.serialise(alive.type, messages.header(rollout.ns(0.1)))
        rollout.message(0.1, alive.topic, alive.type, data)
        rollout.step(Frame, 0.1, "front", rollout.ns(0.1), 0.0, topic=alive.topic)
    assert run("replay", rollout.folder, "--json").json["matches_recorded"] is True


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"alter": lambda entry: entry._replace(decision=CONTINUE)}, "has stop (no cause)"),
        ({"alter": lambda entry: entry._replace(output=Output(False))}, "has continue (hazard"),
        ({"data": messages.float64(0.2)}, "/score gives the score 0.2, and the journal has 0.9"),
        ({"data": b"\0\1\0\0"}, "/score is invalid"),
    ],
)
def test_an_altered_rollout_does_not_match_and_says_where(tmp_path, change, words):
    folder = short_rollout(tmp_path, **change)
    result = run("replay", folder, "--json").json
    mismatch = result["rollouts"][0]["mismatch"]
    assert (result["matches_recorded"], mismatch["entry"], mismatch["time_s"]) == (False, 3, 0.3)
    assert words in mismatch["words"]
    assert "entry 3, at 0.300 s" in run("replay", folder).out


def test_across_a_gap_the_match_is_unknown_and_the_stops_are_the_recorded_ones(tmp_path):
    result = run("replay", short_rollout(tmp_path, lose=True), "--json").json
    assert result["matches_recorded"] is None
    assert result["rollouts"][0]["gap"]["entry"] == 4
    assert spans(result["stops"]) == [("hazard", 0.4, 0.8)]


def test_each_rollout_is_replayed_with_its_own_policy_unless_another_is_given(tmp_path):
    lenient = make_policy(make_source(threshold=0.95))
    short_rollout(tmp_path / "data")
    short_rollout(tmp_path / "data", lenient)
    own = run("replay", tmp_path / "data", "--json").json
    assert (own["matches_recorded"], len(own["rollouts"]), len(own["stops"])) == (True, 2, 1)

    save_policy(make_policy(make_source(threshold=0.99)), tmp_path / "new.yaml")
    other = run("replay", tmp_path / "data", "--policy", tmp_path / "new.yaml", "--json").json
    assert "matches_recorded" not in other
    assert other["stops"] == []


@pytest.fixture
def labelled_bag(tmp_path):
    """A false alarm at 1 s, a faint hazard at 3 s and a plain one at 6 s."""
    scores, labels = [0.0] * 80, [False] * 80
    scores[10] = 0.6
    scores[30:35], scores[60:65] = [0.6] * 5, [0.9] * 5
    labels[30:35] = labels[60:65] = [True] * 5
    return write_bag(tmp_path / "aisle", scene(scores, labels))


def test_compare_lists_the_stops_removed_and_the_hazards_lost(tmp_path, labelled_bag):
    old, new = policy_file(tmp_path, 0.5), policy_file(tmp_path, 0.7)
    arguments = ("replay", labelled_bag, "--label-topic", "/hazard", "--policy", old)
    change = run(*arguments, "--compare", new, "--json").json["compare"]
    removed = [(stop["judged"], stop["start"]) for stop in change["removed_stops"]]
    assert removed == [("false", 1.02), ("right", 3.02)]
    assert change["lost_hazards"] == [{"recording": "aisle", "start": 3.0, "end": 3.5}]
    assert change["added_stops"] == change["gained_hazards"] == []
    assert (change["counts"]["fp"], change["counts"]["fn"]) == (0, 5)
    assert change["events"]["recall_lower_bound"] == pytest.approx(1 - 0.95**0.5)
    assert "Hazards that it loses: 1" in run(*arguments, "--compare", new).out


def test_without_labels_a_comparison_claims_no_hazard_is_kept(tmp_path, labelled_bag):
    old, new = policy_file(tmp_path, 0.5), policy_file(tmp_path, 0.7)
    result = run("replay", labelled_bag, "--policy", old, "--compare", new, "--json").json
    assert "counts" not in result
    assert result["compare"]["lost_hazards"] is None


def test_a_missing_policy_is_refused(tmp_path, labelled_bag):
    assert "--policy" in refusal("replay", labelled_bag)
    old = policy_file(tmp_path, 0.5)
    assert "no.yaml" in refusal("replay", labelled_bag, "--policy", old, "--compare", "no.yaml")


def test_a_band_needs_second_opinions(tmp_path, labelled_bag):
    model = Model("absent.onnx", "/image", (8, 8), "classifier", 0, sha256="0" * 64)
    band = Band(0.2, 0.3, 0.7)
    source = make_source("/detections", messages.DETECTIONS, 0.8, band=band, verifier=model)
    save_policy(make_policy(source), policy := tmp_path / "band.yaml")
    for command in ("replay", "monitor"):
        assert "decision-node score" in refusal(command, labelled_bag, "--policy", policy)

    (table := tmp_path / "scores.csv").write_text("score,second,label\n0.5,0.9,1\n0.5,0.1,0\n")
    alone = run("replay", table, "--policy", policy, "--json")
    assert (alone.json["counts"]["tp"], "no second opinions" in alone.err) == (0, True)
    asked = run("replay", table, "--policy", policy, "--verifier-column", "second", "--json")
    assert (asked.json["counts"]["tp"], asked.json["counts"]["fp"]) == (1, 0)


def test_a_table_without_times_has_counts_and_no_stops(tmp_path):
    (table := tmp_path / "scores.csv").write_text("score,label\n0.9,1\n0.1,1\n0.1,0\n0.6,0\n0,0\n")
    result = run("replay", table, "--json").json
    assert [result["counts"][key] for key in ("tp", "fp", "fn", "tn")] == [1, 1, 1, 2]
    assert (result["frames"], result["stops"]) == (5, [])


@pytest.mark.parametrize(
    ("data", "column", "expected"),
    [
        ("mot17", None, [3141, 1811, 45, 28]),
        ("kitti", None, [8008, 1540, 148, 254]),
        ("kitti/scores.csv", "lidar", [8008, 1711, 431, 83]),
    ],
)
def test_real_detections_give_the_counts_of_scikit_learn(real_data, data, column, expected):
    options = ("--score-column", column, "--hold-s", 0)
    if column is None:
        options = ("--policy", real_data / data / "policy.yaml", "--label-topic", "/hazard")
    result = run("replay", real_data / data, *options, "--json").json
    assert [result["frames"], *(result["counts"][key] for key in ("tp", "fp", "fn"))] == expected


@pytest.mark.parametrize("hold_s", [0, 0.5])
def test_counts_and_events_equal_the_fit_of_calibrate(real_data, tmp_path, hold_s):
    data, tuned = (real_data / "kitti", "--label-topic", "/hazard"), tmp_path / "tuned.yaml"
    start = ("--policy", real_data / "kitti/policy.yaml", "--hold-s", hold_s)
    floors = ("--min-recall", 0.8, "--confidence-level", "none")
    fitted = run("calibrate", *data, *start, *floors, "-o", tuned, "--json").json
    replayed = run("replay", *data, "--policy", tuned, "--json").json
    assert replayed["counts"].items() <= fitted["fit"].items()
    for key in ("count", "caught", "released_early"):
        assert replayed["events"][key] == fitted["events"][key]
    assert replayed["events"]["recall_lower_bound"] is None


def test_a_lost_hazard_is_not_hidden_by_a_recording_of_the_same_name(tmp_path):
    labels = [20 <= index < 25 for index in range(40)]
    bags = []
    for robot, score in (("faint", 0.6), ("plain", 0.9)):
        (tmp_path / robot).mkdir()
        bags.append(write_bag(tmp_path / robot / "run", scene([score * x for x in labels], labels)))
    policies = ("--policy", policy_file(tmp_path, 0.5), "--compare", policy_file(tmp_path, 0.7))
    change = run("replay", *bags, *policies, "--label-topic", "/hazard", "--json").json["compare"]
    for key in ("lost_hazards", "removed_stops"):
        assert [each["recording"] for each in change[key]] == [f"run ({bags[0]})"]


def test_no_policy_is_credited_with_removing_a_shutdown(tmp_path):
    with ScriptedRollout(tmp_path, make_policy(make_source(), hold_s=0)) as rollout:
        for index in range(5):
            rollout.frame(index / 10, 0.1)
        rollout.fault(0.5, Cause.SHUTDOWN)
    save_policy(make_policy(make_source(threshold=0.7), hold_s=0), new := tmp_path / "new.yaml")
    result = run("replay", rollout.folder, "--compare", new, "--json").json
    assert result["stops"][-1]["reason"] == "shutdown"
    assert result["compare"]["removed_stops"] == result["compare"]["added_stops"] == []


@pytest.mark.parametrize(("catch", "caught"), [("first", 1), ("held", 0)])
def test_a_release_is_a_miss_when_the_stop_must_be_held(tmp_path, catch, caught):
    (table := tmp_path / "dip.csv").write_text("time,score,label\n0,0,0\n0.1,0.9,1\n0.2,0,1\n")
    result = run("replay", table, "--hold-s", "0", "--catch", catch, "--json").json
    assert result["events"]["caught"] == caught


def test_the_tuning_data_gives_no_bound_after_it_is_saved_again(tmp_path):
    rows = "".join(f"{i / 10},{0.9 * (i % 30 > 20)},{i % 30 > 20}\n" for i in range(150))
    (table := tmp_path / "scores.csv").write_text(f"time,score,label\n{rows}")
    run("calibrate", table, "--confidence-level", "none", "-o", policy := tmp_path / "tuned.yaml")
    table.write_text(table.read_text().replace(",", ";"))
    events = run("replay", table, "--policy", policy, "--json").json["events"]
    assert (events["caught"], events["recall_lower_bound"]) == (5, None)


@pytest.mark.parametrize(("resumes", "count"), [(0, 1), (5, 1), (12, 2)])
def test_an_event_cut_by_a_rotation_counts_once(tmp_path, resumes, count):
    start_ns = START_NS
    for number, hazard in ((0, range(20, 30)), (30, range(resumes, resumes + 5))):
        with ScriptedRollout(tmp_path, start_ns=start_ns, first_number=number) as rollout:
            for index in range(30):
                rollout.label(index / 10, index in hazard)
                rollout.frame(index / 10, 0.9 if index in hazard else 0.1)
        start_ns = rollout.ns(3)
    for _ in ("read", "cached"):
        events = run("replay", tmp_path, "--label-topic", "/hazard", "--json").json["events"]
        assert (events["count"], events["caught"]) == (count, count)
