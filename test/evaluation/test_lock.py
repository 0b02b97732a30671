import hashlib
import shutil
from pathlib import Path

import pytest

from decision_node.evaluation import outcome
from decision_node.evaluation.lock import read_lock
from decision_node.policy_file import load_policy
from decision_node.rollouts.folder import MARKS_FILE
from test.support.cli import refusal, run
from test.support.policies import make_policy
from test.support.rollouts import START_NS, ScriptedRollout
from test.support.scenes import write_table
from test.support.specifications import drives, write_drives, write_spec

HOLDOUT = {"holdout": ["holdout.csv"]}
LABELS = "recording,start,end,label\n{},0,1,clear\n"


def frozen(folder, **sections):
    spec = write_spec(folder, data=HOLDOUT, **sections)
    assert run("evaluate", spec, "--freeze").code == 0
    return spec


def append(path, text="\n"):
    with path.open("a") as file:
        file.write(text)


def test_an_unfrozen_specification_runs_is_marked_and_cannot_be_confirmed(folder):
    spec = write_spec(folder, data=HOLDOUT)
    assert "Not frozen" in run("evaluate", spec).out
    assert "is not frozen" in refusal("evaluate", spec, "--confirm")
    assert not (folder / "spec.lock").exists()


@pytest.mark.parametrize(
    "name", ["spec.yaml", "scores.csv", "holdout.csv", "drive_0_00.labels.csv"]
)
def test_a_change_after_freezing_is_refused_by_name_until_frozen_again(folder, name):
    (folder / "drive_0_00.labels.csv").write_text(LABELS.format("drive_0_00"))
    spec = frozen(folder)
    append(folder / name)
    assert f"{name} changed" in refusal("evaluate", spec)
    assert f"{name} changed" in refusal("evaluate", spec, "--confirm")
    run("evaluate", spec, "--freeze")
    assert run("evaluate", spec, "--report", folder / "report.html").code == 0
    page = (folder / "report.html").read_text()
    assert "Frozen again" in page
    assert f"{name} changed" in page


def test_a_label_file_that_appears_later_is_a_change(folder):
    spec = frozen(folder)
    (folder / "drive_1_00.labels.csv").write_text(LABELS.format("drive_1_00"))
    assert "drive_1_00.labels.csv was added" in refusal("evaluate", spec)


def test_a_rollouts_marks_are_locked_once_it_has_any(tmp_path):
    folders, rows = [], ["recording,start,end,label"]
    for index in range(2):
        start_ns = START_NS + index * 100 * 10**9
        with ScriptedRollout(tmp_path / "rollouts", make_policy(), start_ns=start_ns) as rollout:
            for step in range(80):
                rollout.frame(step / 10, 0.9 if step >= 60 else 0.1 + index / 10)
        folders.append(rollout.folder)
        rows += [f"{rollout.folder.name},0,6,clear", f"{rollout.folder.name},6,8,hazard"]
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    data = {"test": ["rollouts"], "labels": ["labels.csv"]}
    spec = write_spec(tmp_path, data=data, candidates={"camera": {"source": "front"}})
    result = run("evaluate", spec, "--freeze")
    assert result.code == 0, result
    assert MARKS_FILE not in str(read_lock(spec).hashes)  # So earlier releases' locks hold.

    append(folders[0] / MARKS_FILE)
    assert f"{MARKS_FILE} was added" in refusal("evaluate", spec)
    run("evaluate", spec, "--freeze")
    append(folders[0] / MARKS_FILE)
    assert f"{MARKS_FILE} changed" in refusal("evaluate", spec)


def test_the_test_data_and_the_holdout_may_have_their_own_label_files(folder):
    (folder / "a.csv").write_text(LABELS.format("drive_0_00"))
    (folder / "b.csv").write_text(LABELS.format("drive_1_00"))
    spec = write_spec(folder, data=HOLDOUT | {"labels": ["a.csv"], "holdout_labels": ["b.csv"]})
    run("evaluate", spec, "--freeze")
    assert {"a.csv", "b.csv"} < set(read_lock(spec).hashes)


def test_a_frozen_folder_can_be_moved_and_frozen_again_without_a_trace(folder, tmp_path_factory):
    frozen(folder)
    spec = shutil.copytree(folder, tmp_path_factory.mktemp("moved") / "here") / "spec.yaml"
    run("evaluate", spec, "--freeze")
    assert len(run("evaluate", spec, "--json").json["freezes"]) == 1


def test_the_confirmed_policy_names_its_specification_and_replays_as_judged(folder):
    spec = frozen(folder, tuning={"confidence_level": 0.95}, bars={"certified_event_recall": 0.8})
    result = run("evaluate", spec, "--confirm", "--json").json
    provenance = load_policy(folder / "spec.policy.yaml").provenance
    assert provenance["specification"]["sha256"] == hashlib.sha256(spec.read_bytes()).hexdigest()
    assert provenance["review_by"] == "2999-01-01"
    assert provenance["certificate"].items() >= {"confidence_level": 0.95, "options": 2}.items()
    replayed = run("replay", folder / "holdout.csv", "--policy", result["policy"], "--json").json
    assert replayed["counts"].items() <= result["confirmation"]["figures"].items()
    assert result["confirmation"]["checks"][0]["value"] == pytest.approx(0.05 ** (1 / 32))


def test_a_second_opening_is_refused_even_after_freezing_again(folder):
    spec = frozen(folder)
    assert run("evaluate", spec, "--confirm").code == 0
    assert "already opened" in refusal("evaluate", spec, "--confirm")
    write_drives(folder / "holdout.csv", seed=2)
    frozen(folder, bars={"recall": 0.1})
    assert "already opened" in refusal("evaluate", spec, "--confirm")
    assert "That was before the last freeze" in run("evaluate", spec).out


def test_a_winner_that_fails_on_the_holdout_gets_no_policy_and_no_stand_in(folder):
    columns = drives(seed=1)
    write_table(folder / "holdout.csv", **columns | {"lidar": columns["guess"]})
    spec = frozen(folder)
    result = run("evaluate", spec, "--confirm")
    assert result.code == 3
    assert "lidar wins but fails on the holdout" in result.out
    assert not (folder / "spec.policy.yaml").exists()
    assert "for lidar: recall is" in run("evaluate", spec).out


def test_an_interrupted_opening_still_counts(folder, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    spec = frozen(folder)
    monkeypatch.setattr(outcome, "predict_by_replay", interrupt)
    assert run("evaluate", spec, "--confirm").code == 130
    assert "already opened" in refusal("evaluate", spec, "--confirm")


def test_nothing_that_can_be_foreseen_wastes_the_opening(folder):
    spec = frozen(folder, bars={"recall": "> 1"})
    assert run("evaluate", spec, "--confirm").code == 3
    frozen(folder)
    assert "no folder" in refusal("evaluate", spec, "--confirm", "-o", folder / "no" / "p.yaml")
    assert "also an input" in refusal("evaluate", spec, "--confirm", "-o", folder / "scores.csv")
    assert "also an input" in refusal("evaluate", spec, "--report", folder / "spec.lock")
    assert read_lock(spec).opening is None


def test_confirming_needs_a_holdout(folder):
    spec = write_spec(folder)
    run("evaluate", spec, "--freeze")
    assert "has no holdout" in refusal("evaluate", spec, "--confirm")


def test_a_damaged_lock_is_never_replaced(folder):
    spec = frozen(folder)
    (folder / "spec.lock").write_text("")
    assert "restore the lock" in refusal("evaluate", spec, "--freeze")


def test_a_lock_of_format_1_still_opens():
    spec = Path(__file__).parents[1] / "samples/specification_format_1.yaml"
    lock = read_lock(spec)
    assert lock.hashes[spec.name] == hashlib.sha256(spec.read_bytes()).hexdigest()
    assert (len(lock.freezes), lock.opening.failures) == (2, [])
