import math
import random

import pytest

from decision_node.core.policy import Tracking
from decision_node.scene.tracks import MAX_TRACKS, SourceClock, Track, Tracks
from test.support.closed_loop import detection


class Watch:
    """One source's tracks. Detections are given as (score, place)."""

    def __init__(self, **tracking):
        self.tracks, self.clock = Tracks(), SourceClock(Tracking(**tracking), timeout_s=0.3)
        self.time_s, self.blind = 0.0, False
        self.clock.tick(0.0)

    def show(self, frames, *detections, step_s=0.1):
        measurements = [(p, 0.7, detection(score, p.real, p.imag)) for score, p in detections]
        for _ in range(frames):
            self.time_s += step_s
            self.clock.tick(self.time_s)
            self.fits = self.tracks.update(
                "front", self.clock, self.time_s, measurements, lambda _: self.blind
            )
        return max((track.beliefs["front"].score for track in self.tracks.all), default=0.0)

    def seconds_kept(self, *detections):
        return next(frame for frame in range(900) if self.show(1, *detections) < 0.5) / 10


def speeds(rng, course, rate_hz, seconds, noise_m=0.05):
    places = [
        course(frame / rate_hz) + complex(rng.gauss(0, noise_m), rng.gauss(0, noise_m))
        for frame in range(round(seconds * rate_hz) + 1)
    ]
    track = Track(places[0], 0.0)
    for frame, place in enumerate(places[1:], 1):
        track.move(place, frame / rate_hz)
        yield track.velocity


@pytest.mark.parametrize("rate_hz", [5, 10, 30])
def test_noise_on_someone_newly_seen_standing_seldom_reads_as_a_walk(rate_hz):
    rng = random.Random(0)
    fastest = [max(map(abs, speeds(rng, lambda _: 0j, rate_hz, 2))) for _ in range(500)]
    assert sum(speed > 0.5 for speed in fastest) <= 5


@pytest.mark.parametrize("rate_hz", [5, 10, 30])
@pytest.mark.parametrize(("speed_mps", "after_s"), [(1.2, 0.5), (0.5, 1.0), (0.3, 2.0)])
def test_a_noisy_walker_is_known_to_walk_soon_and_a_slow_one_later(rate_hz, speed_mps, after_s):
    rng = random.Random(0)
    found = [[*speeds(rng, lambda s: speed_mps * s, rate_hz, after_s)][-1] for _ in range(200)]
    assert sum(abs(each - speed_mps) < speed_mps / 2 for each in found) >= 194


@pytest.mark.parametrize("rate_hz", [10, 30])
def test_someone_who_starts_to_walk_has_half_their_speed_within_seven_tenths_of_a_second(rate_hz):
    *_, velocity = speeds(random.Random(0), lambda s: 1.2 * max(s - 3, 0), rate_hz, 3.7)
    assert velocity.real > 0.6


def test_a_clock_jump_does_not_hide_a_walk():
    track = Track(0j, 0.0)
    for frame in range(6):
        track.move(0.1j * frame, 86_400 + frame / 10)
    assert track.velocity == pytest.approx(1j)


def test_frames_sent_twice_or_out_of_order_do_not_change_the_course():
    plain, pestered = Track(0j, 0.0), Track(0j, 0.0)
    for frame in range(1, 9):
        plain.move(0.1j * frame, frame / 10)
        for sent in (frame, frame, frame - 2):
            pestered.move(0.1j * sent, sent / 10)
    assert pestered.snapshot() == plain.snapshot()


@pytest.mark.parametrize(("frames", "kept_s"), [(1, 0), (11, 1), (100, 3)])
@pytest.mark.parametrize("after", [(), ((0.2, 0j),)], ids=["lost", "faded"])
def test_a_score_is_kept_as_long_as_it_was_seen_up_to_the_memory(frames, kept_s, after):
    watch = Watch()
    watch.show(frames, (0.9, 0j))
    assert watch.seconds_kept(*after) == pytest.approx(kept_s, abs=0.11)


def test_a_detector_that_was_away_forgets_nobody():
    watch = Watch()
    watch.show(40, (0.9, 0j))
    assert watch.show(1, step_s=600) == 0.9


@pytest.mark.parametrize("after", [(), ((0.2, 0j),)], ids=["lost", "faded"])
def test_where_no_camera_watches_the_blind_memory_holds(after):
    watch = Watch(blind_memory_s=10, memory_s=1)
    watch.show(20, (0.9, 0j))
    watch.blind = True
    assert 9.9 <= watch.seconds_kept(*after) <= 11.1


def test_a_place_that_is_watched_again_gets_the_plain_memory_for_the_detector_to_find_them():
    watch = Watch()
    watch.show(40, (0.9, 0j))
    watch.blind = True
    watch.show(100)
    watch.blind = False
    assert watch.seconds_kept() == pytest.approx(3, abs=0.11)


def test_one_frame_earns_no_blind_memory():
    watch = Watch()
    watch.blind = True
    watch.show(1, (0.9, 0j))
    assert watch.show(1) == 0


def test_evidence_holds_back_a_brief_ghost_however_often_its_frame_is_sent():
    watch = Watch(evidence_s=0.3)
    watch.show(1, (0.9, 0j))
    assert watch.show(20, (0.9, 0j), step_s=0) < 0.5


@pytest.mark.parametrize("rate_hz", [10, 30])
def test_evidence_admits_a_confident_detection_within_its_time(rate_hz):
    assert Watch(evidence_s=0.3).show(round(0.3 * rate_hz), (0.8, 0j), step_s=1 / rate_hz) >= 0.5


def test_evidence_adds_up_through_a_flicker():
    watch = Watch(evidence_s=0.3)
    scores = [watch.show(1, *[(0.9, 0j)][: frame % 2]) for frame in range(10)]
    assert scores[1] < 0.5 < scores[-1]


@pytest.mark.parametrize(("unseen", "score"), [(0, 0.2), (3, 0.2), (3, 0.9)])
def test_a_ghost_or_a_newcomer_does_not_carry_off_someone_remembered(unseen, score):
    watch = Watch()
    watch.show(30, (0.9, 0j))
    watch.show(unseen)
    watch.show(5, (score, 0.5j))
    found = {track.place: track.beliefs["front"].score for track in watch.tracks.all}
    assert found == {0j: 0.9, 0.5j: score}


def test_a_neighbour_does_not_take_over_the_track_of_someone_lost():
    watch = Watch()
    watch.show(30, (0.9, 0j), (0.8, 0.4j))
    watch.show(10, (0.8, 0.4j))
    assert [track.place for track in watch.tracks.all] == [0j, 0.4j]


@pytest.mark.parametrize("found_at", [2.0, 3.0], ids=["stood", "went on"])
def test_a_walker_who_was_lost_for_a_second_is_the_same_track(found_at):
    watch = Watch()
    for frame in range(21):
        watch.show(1, (0.9, frame / 10 + 0j))
    watch.show(9)
    watch.show(1, (0.9, found_at + 0j))
    assert len(watch.tracks.all) == 1


def test_past_the_bound_a_frame_does_not_fit_and_that_ends_by_itself():
    watch, crowd = Watch(), [(0.9, complex(2 * i)) for i in range(MAX_TRACKS)]
    watch.show(5, *crowd)
    assert watch.fits
    watch.show(1, (0.9, 5j))
    assert not watch.fits
    assert len(watch.tracks.all) == MAX_TRACKS
    watch.show(8, (0.9, 5j))
    assert watch.fits
    assert [track.place for track in watch.tracks.all] == [5j]


@pytest.mark.parametrize("step_s", [0.0, 0.1])
def test_a_score_that_falls_for_ever_takes_bounded_memory(step_s):
    watch = Watch()
    for frame in range(2000):
        watch.show(1, (math.exp(-frame / 1000), 0j), step_s=step_s)
    assert len(watch.tracks.all[0].beliefs["front"].peaks) <= 32
