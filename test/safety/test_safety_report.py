"""``replay --report``, read as a reviewer reads it."""

import hashlib
import html
import re
import shlex
from dataclasses import replace
from datetime import date
from urllib.parse import parse_qs

import pytest
from scipy.stats import beta

from decision_node import __version__
from decision_node.core.policy import Zone
from decision_node.policy_file import load_policy, save_policy
from test.support import aisles, layout, messages, reviews, trips
from test.support.aisles import dropout, ghost, step_out, thing, walk_in
from test.support.bags import write_bag
from test.support.cli import refusal, run
from test.support.rollouts import ScriptedRollout
from test.support.trips import Lane, Visit

LABELLED = ("--label-topic", "/hazard")
NO_BOUND = "No share is promised for new events"
UNSEEN, LATE = walk_in(score=0), thing(8, 0, hazard=True) + step_out()


def report(folder, *arguments):
    """The page's text, with a bar between a table's cells."""
    result = run("replay", *arguments, "--report", folder / "safety.html")
    assert result.code == 0, result
    page = (folder / "safety.html").read_text().partition("<body>")[2].replace("</td>", " | ")
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", page)).split())


def margin_at(text, speed):
    """The stopping distance, the zone's reach, the margin and the worst case."""
    return [
        float(each)
        for each in re.search(rf" {speed} m/s((?: \| \S+){{4}})", text)[1].split("|")[1:]
    ]


def test_counts_are_replays_and_every_missed_or_released_event_is_listed(tmp_path):
    scene = walk_in() * 3 + UNSEEN + LATE + dropout(9) + ghost() * 12
    data = aisles.write(tmp_path, scene)
    text, printed = report(tmp_path, *data), run("replay", *data, "--json").json
    assert (printed["events"]["caught"], printed["false_stops"]) == (4, 12)
    assert "stops the robot within 0.5 s in 4 of 6 hazard events, and makes 12 false stops" in text
    assert f"at least {int(beta.ppf(0.05, 4, 3) * 1000) / 10}% of hazard events" in text
    assert "This is not a certified safety function" in text
    assert f"Seconds stopped for nothing: {printed['needless_s']:.1f}" in text
    for event in printed["events"]["missed"]:
        assert f"run_0, {event['start']:.1f} to {event['end']:.1f} s" in text
    assert "Never stopped. Likely cause: never detected" in text
    assert "Stopped after 0.82 s. Likely cause: too late" in text
    assert "released while the hazard lasted: 1" in text
    assert text.count("decision-node review") == 3 + 10
    assert "Events with a reaction slower than the assumed 0.5 s: 1" in text
    assert "in 3 of 6 hazard events" in report(tmp_path, *data, "--catch", "held")


def test_terminal_leads_with_the_threshold_the_misses_and_the_false_stops(tmp_path):
    result = run("replay", *aisles.write(tmp_path, walk_in() + UNSEEN + ghost()))
    first = result.out.splitlines()[0]
    assert first == "Threshold 0.5 for front. Missed events: 1 of 2. False stops: 1."


def test_a_fixed_zones_margin_shrinks_with_speed_and_with_a_late_stop(tmp_path):
    data = aisles.write(tmp_path, walk_in() + LATE)
    assert "The margin is unknown" in report(tmp_path, *data)
    text = report(tmp_path, *data, "--braking-mps2", 1, "--reaction-s", 0.5)
    # The zone ends 3 m ahead, at the centre of someone who is 0.5 m wide.
    assert margin_at(text, 1) == [1.0, 2.75, 1.75, 1.43]
    assert margin_at(text, 2) == [3.0, 2.75, -0.25, -0.89]
    assert "the robot cannot stop in time at 2 m/s or more" in text
    given = report(tmp_path, *data, "--braking-mps2", 1, "--reach-m", 1)
    assert margin_at(given, 1)[:3] == [1.0, 1.0, 0.0]


def test_a_stopping_path_shows_speeds_manoeuvres_and_the_directions_that_nothing_watches(tmp_path):
    visits = trips.PERSON, Visit(6, 1, 1.5, 0.1), Visit(9, 1, 1.3, 0.9)
    lane = Lane(visits, 11, lambda time_s: 1.2 if time_s < 8 else 0.8)
    (rollout,) = trips.record_trip(tmp_path, lane=lane)
    text = report(tmp_path, rollout, *LABELLED)
    assert "slows or stops the robot within 0.4 s in 2 of 3" in text
    assert "driving ahead | 2 of 3" in text
    assert "0.5 to 1 m/s | 1 of 1" in text
    assert "1 to 1.5 m/s | 1 of 2" in text
    assert re.search("Manoeuvre with no event: .*reversing", text)
    assert "Speeds above 1.2 m/s" in text
    assert "No camera watches 273 degrees behind" in text
    assert "Measured braking: 1.50 to 1.50" in text
    assert margin_at(text, 1.2) == [0.96, 1.11, 0.15, 0.15]
    assert "did not have the brakes" not in text
    assert "are for fixed zones" in refusal(
        "replay", rollout, "--report", tmp_path / "r", "--reach-m", 1
    )


def test_brakes_that_are_weaker_than_the_policy_says_use_up_the_margin(tmp_path):
    boasting = replace(trips.POLICY, robot=replace(trips.BODY, braking_mps2=4.0))
    (rollout,) = trips.record_trip(tmp_path, boasting, Lane([Visit(2, 2, 1.0, 0.8)], 5))
    text = report(tmp_path, rollout, *LABELLED)
    assert "once braked at only 1.50 m/s², and 4 m/s² is assumed" in text
    assert margin_at(text, 1.2) == [0.66, 0.81, 0.15, -0.15]
    assert "In the worst case, the robot cannot stop in time" in text


def test_a_bag_that_the_policy_never_drove_gives_speeds_and_measures_no_brakes(tmp_path):
    bag = write_bag(tmp_path / "old", trips.serialised(trips.plain_trip(Lane([trips.PERSON], 5))))
    save_policy(trips.with_zone(Zone(x_m=(0, 2)), tracking=None), tmp_path / "p.yaml")
    text = report(tmp_path, bag, "--policy", tmp_path / "p.yaml", *LABELLED)
    assert "1 to 1.5 m/s | 1 of 1" in text
    assert "was not measured" in text
    assert "did not have the brakes in 1 recording" in text


def test_only_new_data_or_an_unchanged_policys_own_test_gives_a_bound(tmp_path):
    bags, *_ = data = aisles.write(tmp_path, walk_in() * 6, walk_in() * 6)
    assert aisles.calibrate(data, "--min-recall", 0.7).code == 0
    path = tmp_path / "tuned.yaml"
    policy, tuned = load_policy(path), ("--policy", path, *LABELLED)
    text = report(tmp_path, bags, *tuned)
    assert "tuned on this very data" in text
    assert "By the test that its tuning passed, with 95% confidence, at least 7" in text
    for key in ("sha256", "labels_sha256"):
        assert policy.provenance["data"][key] in text
    assert "tuned on some of these recordings" in report(tmp_path, bags / "run_0", *tuned)

    new = write_bag(tmp_path / "new", aisles.records(walk_in() * 2, seed=5))
    text = report(tmp_path, new, *tuned)
    assert "tuned on other recordings" in text
    assert "With 95% confidence, at least 22.3%" in text
    assert NO_BOUND in report(tmp_path, bags, new, *tuned, "--hold-s", 0.1)

    save_policy(policy.with_source("front", threshold=0.05), path)
    text = report(tmp_path, bags, *tuned)
    assert NO_BOUND in text
    assert "changed since it was tuned" in text


def test_a_policy_that_was_only_fitted_to_this_data_promises_nothing(tmp_path):
    data = aisles.write(tmp_path, walk_in() * 3, walk_in() * 3)
    assert aisles.calibrate(data, *aisles.UNCERTIFIED).code == 0
    text = report(tmp_path, data[0], "--policy", tmp_path / "tuned.yaml", *LABELLED)
    assert NO_BOUND in text
    assert "% confidence" not in text


def test_without_labels_or_times_nothing_is_claimed(tmp_path):
    text = report(tmp_path, *aisles.write(tmp_path, walk_in())[:3])
    assert "Nothing is claimed about stopping for people" in text
    assert "False stops: unknown" in text
    assert "No labelled event was missed" not in text
    (tmp_path / "rows.csv").write_text("score,label\n0.9,1\n0.1,0\n")
    assert "Nothing is claimed. The table has no times" in report(tmp_path, tmp_path / "rows.csv")


def test_a_tables_events_open_by_their_recording(tmp_path):
    rows = (
        f"{name},{n / 10},{score * (20 <= n < 40)},{int(20 <= n < 40)}"
        for name, score in (("a", 0.9), ("b", 0.2))
        for n in range(60)
    )
    (tmp_path / "t.csv").write_text("recording,time,score,label\n" + "\n".join(rows))
    assert "--at 2.25 --recording b" in report(tmp_path, tmp_path / "t.csv")


def test_events_are_counted_by_tag_and_a_tag_with_none_is_a_gap(tmp_path):
    for light, score in (("day", 0.9), ("night", 0.2), ("dusk", None)):
        with ScriptedRollout(tmp_path / light, reviews.POLICY, tags={"light": light}) as rollout:
            for n in range(50):
                there = bool(score) and 20 <= n < 40
                rollout.label(n / 10, there)
                data = messages.detections(rollout.ns(n / 10), [score] * there)
                rollout.frame(n / 10 + 0.02, score if there else 0.0, data=data, stamp_s=n / 10)
    text = report(tmp_path, tmp_path, *LABELLED)
    assert "light=day | 1 of 1" in text
    assert "light=night | 0 of 1" in text
    assert "Tag with no event: light=dusk" in text


def test_what_would_mix_policies_or_lose_a_file_is_refused(tmp_path):
    data, page = aisles.write(tmp_path, walk_in()), ("--report", tmp_path / "r.html")
    assert "about one policy" in refusal("replay", *data, *page, "--compare", data[2])
    assert "also an input" in refusal("replay", *data, "--report", data[2])
    assert "need --report" in refusal("replay", *data, "--braking-mps2", 1)
    for threshold in (0.3, 0.4):
        policy = trips.POLICY.with_source("front", threshold=threshold)
        trips.record_trip(tmp_path / "fleet" / str(threshold), policy, Lane([], 1))
    assert "choose it with --policy" in refusal("replay", tmp_path / "fleet", *page)
    assert not page[1].exists()


@pytest.fixture
def two_cameras(tmp_path):
    """The rear detector misses a person, and the front one stops for nobody."""
    folder = tmp_path / "a <b> 'c'"
    folder.mkdir()
    bag, policy = reviews.write_two_cameras(folder, seconds=8)
    rows = "aisle,0,5,clear,", "aisle,5,6,hazard,rear", "aisle,6,8,clear,"
    labels = folder / "aisle.labels.csv"
    labels.write_text("\n".join(["recording,start,end,label,hazard_source", *rows]))
    (folder / "hazard.md").write_text("Anyone <script>alert(1)</script> in the aisle")
    return report(tmp_path, bag, "--policy", policy), (policy, labels, *bag.glob("*.mcap"))


def test_the_page_names_its_definition_files_date_and_version(two_cameras):
    text, files = two_cameras
    assert "Anyone <script>alert(1)</script> in the aisle" in text
    assert "front | 0 of 0 | - | rear | 0 of 1" in text
    assert f"{date.today()}" in text
    assert f"decision-node {__version__}" in text
    for file in files:
        assert hashlib.sha256(file.read_bytes()).hexdigest() in text


@pytest.mark.usefixtures("two_cameras")
def test_a_miss_prints_with_every_camera_and_its_command_opens_it_in_review(tmp_path, page):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto((tmp_path / "safety.html").as_uri())
    assert [url for url in asked if not url.startswith("data:")] == [page.url]
    assert page.locator("#missed image").count() == 2
    assert not page.locator("script").count()
    layout.assert_readable(page)
    _, _, *arguments = shlex.split(page.inner_text("#missed code"))
    with reviews.review_command(*arguments, "--by", "reviewer") as url:
        link = parse_qs(url.partition("#")[2])
    assert (link["recording"], link["t"]) == (["aisle"], ["5.25"])


def test_drawings_and_margins_can_be_read_on_a_phone_and_in_print(tmp_path, page):
    report(tmp_path, *aisles.write(tmp_path, walk_in() + UNSEEN * 9), "--braking-mps2", 1)
    page.goto((tmp_path / "safety.html").as_uri())
    assert page.locator("#layout svg").count() == page.locator("#reactions svg").count() == 1
    layout.assert_readable(page)
