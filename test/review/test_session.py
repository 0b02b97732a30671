import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from decision_node.core.decision import Cause
from decision_node.core.inputs import Action
from decision_node.core.units import to_ns
from decision_node.errors import InputError
from decision_node.labels.judge_rows import write_judge_rows
from decision_node.labels.label_file import Sampling, label_path, read_intervals
from decision_node.policy_file import save_policy
from decision_node.recording import Frames, Label, Recording, Stop
from decision_node.replay.frames import replay
from decision_node.review.answers import CaseAnswer, Contradiction, Overlap
from decision_node.review.cases import find_cases
from decision_node.review.history import history_path
from decision_node.tables.cells import spreadsheet_text
from test.support import trips
from test.support.bags import scene, write_bag
from test.support.cli import run
from test.support.policies import make_policy
from test.support.reviews import (
    POLICY,
    asking,
    open_session,
    saved_rows,
    write_two_cameras,
    write_walk,
)

CLEAR, UNSURE = CaseAnswer(Label.CLEAR), CaseAnswer(Label.UNLABELLED)


def hazard(start_s, end_s):
    return CaseAnswer(Label.HAZARD, ((to_ns(start_s), to_ns(end_s)),))


def spans_s(cases, sampling):
    chosen = (case for case in cases if case.sampling is sampling)
    return sorted((round(case.start_ns / 1e9, 1), round(case.end_ns / 1e9, 1)) for case in chosen)


def index_of(session, sampling, time_s):
    return next(
        index
        for index, case in enumerate(session.cases)
        if case.sampling is sampling and case.start_ns <= to_ns(time_s) < case.end_ns
    )


def saved(session):
    rows = read_intervals(label_path(session.recordings[0]))
    return [(round(r.start_ns / 1e9, 1), r.label.name, r.sampling.value) for r in rows]


def quiet(name, seconds):
    time_ns = np.arange(seconds) * 10**9
    frames = Frames(np.zeros(seconds), np.full(seconds, -1, np.int8), time_ns, time_ns)
    return Recording(name, None, name, {"front": frames}, duration_ns=to_ns(seconds))


@pytest.fixture
def walk(tmp_path):
    return write_walk(tmp_path)


def test_cases_are_stops_near_misses_walk_ins_and_all_recorded_time(walk):
    cases = open_session(walk).cases
    assert spans_s(cases, Sampling.STOP) == [(10, 12.4)]
    assert spans_s(cases, Sampling.NEAR_MISS) == [(49.5, 50.5)]
    assert spans_s(cases, Sampling.STAGED) == [(27, 42)]
    tiles = sorted((c.start_ns, c.end_ns) for c in cases if c.sampling is Sampling.RANDOM)
    assert len(tiles) == 6 and [start for start, _ in tiles] == [0, *(end for _, end in tiles[:-1])]


def test_marks_come_first_and_clips_give_the_random_stretches(tmp_path):
    marks = [(13, Action.MARK_FALSE_STOP), (20, Action.MARK_MISSED_STOP), (45, Action.RANDOM_CLIP)]
    cases = open_session(write_walk(tmp_path, marks=marks, clip_s=2.0)).cases
    assert cases[0].sampling is Sampling.MARK
    assert spans_s(cases, Sampling.MARK) == [(10, 12.4), (17, 20)]
    assert spans_s(cases, Sampling.STOP) == [(33, 35.4)]
    assert spans_s(cases, Sampling.RANDOM) == [(43, 47)]


def test_unsure_second_opinions_are_cases_and_faults_are_not():
    stop = Stop(to_ns(10), to_ns(80), Cause.HAZARD)
    stops = [
        Stop(0, to_ns(1), Cause.STALE),
        stop,
        replace(stop, start_ns=to_ns(90), end_ns=to_ns(91), reason=Cause.ESCALATION, unsure=True),
    ]
    cases = find_cases([quiet("a", 100)], [stops], make_policy(), 0, set())
    assert spans_s(cases, Sampling.SECOND_OPINION) == [(90, 91)]
    assert spans_s(cases, Sampling.STOP) == [(10, 33.3), (33.3, 56.7), (56.7, 80)]


def test_the_first_random_stretches_are_a_fair_sample_of_all_time():
    recordings = [quiet("short", 20), quiet("long", 180)]
    drawn = Counter(
        case
        for seed in range(600)
        for case in find_cases(recordings, [(), ()], make_policy(), seed, set())[:5]
    )
    assert len(drawn) == 20
    assert all(count / 600 == pytest.approx(0.25, abs=0.06) for count in drawn.values())


def test_a_session_resumes_where_the_last_one_ended(walk):
    first = open_session(walk)
    assert first.cases == open_session(walk).cases != open_session(walk, seed=1).cases
    first.answer(0, hazard(32, 35))
    first.answer(1, UNSURE)
    again = open_session(walk)
    assert again.answers == {0: hazard(32, 35), 1: UNSURE}
    assert again.cases[:2] == first.cases[:2] and Counter(again.cases) == Counter(first.cases)
    assert (again.undo(), again.undo(), again.undo()) == (1, 0, None)
    assert not label_path(again.recordings[0]).exists()


def test_undo_brings_back_the_answer_before(walk):
    session = open_session(walk)
    session.answer(0, hazard(32, 35))
    before = label_path(session.recordings[0]).read_text()
    session.answer(0, CLEAR)
    assert saved(session) == [(27, "CLEAR", "staged")]
    session.undo()
    assert label_path(session.recordings[0]).read_text() == before


def test_progress_counts_only_starts_in_fair_stretches(walk):
    session = open_session(walk)
    session.answer(index_of(session, Sampling.STAGED, 33), hazard(32, 35))
    session.answer(index_of(session, Sampling.STOP, 11), hazard(9.5, 12))
    assert saved(session)[3:] == [
        (9.5, "HAZARD", "context"),
        (10, "HAZARD", "stop"),
        (12, "CLEAR", "stop"),
    ]
    progress = session.progress()
    assert (progress.events, progress.staged, progress.left_out) == (1, 1, 1)
    session.answer(index_of(session, Sampling.RANDOM, 5), hazard(9.5, 11))
    assert (session.progress().events, session.progress().left_out) == (2, 0)


def test_a_second_looks_blind_and_a_third_settles(walk):
    first = open_session(walk)
    first.answer(0, hazard(32, 35))
    second = open_session(walk, "second")
    assert second.second_looks == {first.cases[0]} and not second.opinions(first.cases[0])
    second.answer(second.cases.index(first.cases[0]), hazard(33, 35))
    assert second.progress().agreements["first", "second"].kappa == pytest.approx(0.762, abs=1e-3)

    third = open_session(walk, "third")
    assert spans_s(third.cases[:1], Sampling.DISAGREEMENT) == [(32, 33)]
    said = {row.by: row.label for row in third.opinions(third.cases[0])}
    assert said == {"first": Label.HAZARD, "second": Label.CLEAR}
    third.answer(0, CaseAnswer(Label.HAZARD))
    assert not spans_s(open_session(walk, "fourth").cases, Sampling.DISAGREEMENT)


def test_two_sessions_at_once_keep_each_others_rows(walk):
    first, second = open_session(walk), open_session(walk, "second")
    first.answer(0, CLEAR)
    second.answer(0, UNSURE)
    first.undo()
    assert saved(first) == [(27, "UNLABELLED", "staged")]


def open_cases(session, queue):
    queues = enumerate(session.queues)
    return [i for i, own in queues if own == queue and i not in session.answers]


def test_two_people_see_their_dispute_and_settle_it_without_raising_kappa(walk):
    first, second = open_session(walk), open_session(walk, "second")
    first.answer(0, hazard(32, 35))
    second.answer(0, hazard(33, 35))
    first.refresh()
    [mine], [theirs] = open_cases(first, "disagreement"), open_cases(second, "disagreement")
    kappa = first.progress().agreements["first", "second"].kappa
    first.answer(mine, CaseAnswer(Label.HAZARD))
    second.refresh()
    assert open_cases(second, "disagreement") == [theirs] and not open_cases(first, "disagreement")
    second.answer(theirs, CaseAnswer(Label.HAZARD))
    assert second.answers[0] == hazard(32, 35) and not second.store.labels[0].pieces.disputed.any()
    assert second.progress().agreements["first", "second"].kappa == kappa < 0.8


def test_labellers_share_the_work_and_overlap_in_one_case_of_five(walk):
    first, second = open_session(walk), open_session(walk, "second")
    assert first.cases != second.cases and set(first.cases) == set(second.cases)
    assert first.claim(0) == [] and second.claim(1) == [0]
    assert first.claim(None) == [1] and second.claim(1) == []
    first.answer(0, hazard(32, 35))
    second.refresh()
    assert (open_cases(second, "staged"), open_cases(second, "second_look")) == ([], [0])
    assert second.progress().events == 1
    for index in open_cases(second, "random")[:4]:
        assert not second.overlap_is_due()
        second.answer(index, UNSURE)
    assert second.overlap_is_due()
    second.answer(0, hazard(32, 35), Overlap.REPLACE)
    assert not second.overlap_is_due()


def test_an_answer_against_an_earlier_one_waits_for_a_choice(walk):
    session = open_session(walk)
    session.answer(0, hazard(32, 35))
    before, over = saved(session), index_of(session, Sampling.RANDOM, 33)
    assert session.drawn(over) == hazard(32, 35)
    for answer in (CLEAR, UNSURE, CaseAnswer(Label.HAZARD), hazard(33, 35)):
        with pytest.raises(Contradiction, match="contradicts you: "):
            session.answer(over, answer)
    assert saved(session) == before
    session.answer(over, CLEAR, Overlap.KEEP)
    assert session.answers[over] == session.answers[0] == hazard(32, 35)
    session.undo()
    session.answer(over, CLEAR, Overlap.REPLACE)
    assert (session.answers[0], session.progress().events) == (CLEAR, 0)


def test_a_label_topic_is_not_overruled_unasked(tmp_path):
    truth = [30 <= index < 50 for index in range(100)]
    bag = write_bag(tmp_path / "bag", scene([0.9 * each for each in truth], truth))
    save_policy(POLICY, tmp_path / "policy.yaml")
    session = open_session(bag, policy=tmp_path / "policy.yaml", label_topic="/hazard")
    with pytest.raises(Contradiction, match=r"ground truth: hazard from 3\.00 to 5\.00 s"):
        session.answer(index_of(session, Sampling.STOP, 4), CLEAR)
    assert not saved_rows(tmp_path)


def test_undo_and_redo_outlast_a_restart(walk):
    session, texts = open_session(walk), []
    path = label_path(session.recordings[0])
    for answer in (hazard(26, 35), hazard(33, 35), CLEAR):
        session.answer(0, answer)
        texts.append(path.read_text())
    again = open_session(walk)
    assert (again.undo(), path.read_text(), again.answers[0]) == (0, texts[1], hazard(33, 35))
    assert (again.undo(), path.read_text()) == (0, texts[0])
    assert (again.undo(), path.exists()) == (0, False)
    last = open_session(walk)
    assert [(last.redo(), path.read_text()) for _ in texts[:2]] == [(0, t) for t in texts[:2]]
    last.answer(1, CLEAR)
    assert last.redo() is None


def test_the_released_history_still_brings_an_answer_back(tmp_path):
    for name in ("aisle.labels.csv", ".aisle.labels.history.jsonl"):
        shutil.copy(Path(__file__).parents[1] / "samples" / name, tmp_path)
    bag, policy = write_two_cameras(tmp_path, seconds=52)
    session = open_session(bag, policy=policy)
    session.undo()
    assert saved_rows(tmp_path, "hazard_source")[-1] == (50, 51, "hazard", "rear")
    history_path(tmp_path / "aisle.labels.csv").write_text('{"format": 2}')
    with pytest.raises(InputError, match="from a later release"):
        session.undo()
    assert len(saved_rows(tmp_path)) == 4


def test_a_save_that_fails_has_written_nothing(walk):
    session = open_session(walk)
    path, name = label_path(session.recordings[0]), session.recordings[0].name
    for rows in (f"{name},1,2,hazard,x\n{name},1,2,clear,x", "another,1,2,clear,x"):
        path.write_text(typed := f"recording,start,end,label,by\n{rows}\n")
        with pytest.raises(InputError, match=r"row \d"):
            session.answer(0, CLEAR)
        assert (path.read_text(), session.answers) == (typed, {})


@pytest.mark.parametrize("threshold", [None, 0.5])
def test_answering_the_stops_labels_each_across_a_rotation_and_for_either_policy(
    tmp_path, threshold
):
    """The rotation falls in a hold, and the other policy lacks the rollouts' second stop."""
    folder, policy = tmp_path / "rollouts", threshold and tmp_path / "policy.yaml"
    trips.record_trip(folder, lane=trips.Lane(duration_s=10), rotate_s=[4.4])
    if policy:
        save_policy(trips.POLICY.with_source("front", threshold=threshold), policy)
    session = open_session(folder, policy=policy)
    stops = open_cases(session, "stop")
    assert sorted(len(session.other_parts(index)) for index in stops) == [0, 1, 1]
    for index in stops:
        session.answer(index, CLEAR)
    for command in ("monitor", "replay"):
        figures = run(command, folder, "--json", *(["--policy", policy] if policy else [])).json
        assert figures["false_stops"] and not figures["unlabelled_stops"]


def test_a_judges_doubts_come_first_and_hide_its_answer(walk):
    session = open_session(walk)
    said = [(9, 13, Label.CLEAR), (20, 22, Label.HAZARD), (33, 35, Label.HAZARD), (45, 46, -1)]
    stretches = [(to_ns(start), to_ns(end), Label(label)) for start, end, label in said]
    write_judge_rows(session.recordings[0], "eye", stretches)
    fresh = open_session(walk)
    assert spans_s(fresh.cases[:3], Sampling.SCORE) == [(10, 12.4), (20, 22), (45, 46)]
    assert len(spans_s(fresh.cases, Sampling.RANDOM)) == 6
    session.refresh()
    with asking(session) as ask:

        def speakers(sampling, time_s):
            shown = ask("case", case=index_of(session, sampling, time_s))
            return shown["blind"], [lane["speaker"] for lane in shown["lanes"]]

        assert speakers(Sampling.SCORE, 21) == speakers(Sampling.RANDOM, 34) == (True, [])
        assert speakers(Sampling.STOP, 11) == (False, [])
        session.answer(index_of(session, Sampling.SCORE, 11), CLEAR)
        assert speakers(Sampling.SCORE, 11) == (False, ["me", "model"])
    assert saved(session)[-1] == (10, "CLEAR", "score")
    assert (len(open_cases(session, "score")), open_cases(session, "stop")) == (2, [])


def test_a_table_with_no_times_cannot_be_reviewed(tmp_path):
    (tmp_path / "scores.csv").write_text("score\n0.5\n")
    with pytest.raises(InputError, match="no times"):
        open_session(tmp_path / "scores.csv")


def test_an_answer_against_ones_own_undated_row_is_refused_unwritten(walk):
    first = open_session(walk)
    path, name = label_path(first.recordings[0]), first.recordings[0].name
    path.write_text(typed := f"recording,start,end,label,by\n{name},11,12,hazard,{first.by}\n")
    session = open_session(walk)
    with pytest.raises(InputError, match="row 2 overlaps this answer"):
        session.answer(index_of(session, Sampling.RANDOM, 11), CLEAR)
    assert path.read_text() == typed


@pytest.mark.parametrize("name", ["walk ", " =walk"])
def test_a_name_with_blanks_keeps_its_answers_for_every_command(walk, name):
    walk = walk.rename(walk.with_name(name))
    first = open_session(walk, by=" @ann")
    first.answer(index_of(first, Sampling.STOP, 11), hazard(10, 12))
    file = label_path(first.recordings[0])
    # As the first release wrote it.
    file.write_text(file.read_text().replace(spreadsheet_text(name), name))
    second = open_session(walk, by=" @ann")
    second.answer(0, CLEAR)
    second.answer(index_of(second, Sampling.STAGED, 34), hazard(33, 35))
    assert [answer.label for answer in open_session(walk, by=" @ann").answers.values()] == [0, 1]
    monitored = run("monitor", walk.parent, "--json").json
    assert (monitored["false_stops"], monitored["unlabelled_stops"]) == (1, 0)
    assert run("replay", walk, "--labels", file, "--json").json["counts"]["tp"] == 20


def test_a_clock_step_from_1970_gives_cases_only_where_there_are_frames(tmp_path, load):
    records = [*scene([0] * 199 + [0.9], start_ns=10**9), *scene([0.9] + [0] * 299)]
    dataset = load(write_bag(tmp_path / "boot", records))
    (recording,) = dataset.recordings
    stops = replay(recording, dataset.policy).stops
    cases = find_cases([recording], [stops], dataset.policy, 0, set())
    assert Counter(case.sampling for case in cases) == {Sampling.RANDOM: 5, Sampling.STOP: 2}
    assert max(case.end_ns - case.start_ns for case in cases) < 11 * 10**9


def test_answers_after_a_clock_step_are_found_again(tmp_path):
    bag = write_bag(
        tmp_path / "boot", [*scene([0] * 5, start_ns=10**9), *scene([0.9, *[0] * 30] * 5)]
    )
    save_policy(POLICY, policy := tmp_path / "policy.yaml")
    session = open_session(bag, policy=policy)
    for index in open_cases(session, "stop"):
        session.answer(index, CLEAR)
    # Five stops, of which the first has a part on either side of the step.
    assert len(session.answers) == len(open_session(bag, policy=policy).answers) == 6
