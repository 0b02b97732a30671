from decision_node.core.sim_time import SimTime

MS = 10**6


def ticking():
    time = SimTime()
    for ms in (5000, 5100):
        time.tick(ms * MS)
    return time


def test_a_stamp_between_two_ticks_moves_time_on_and_the_next_tick_never_moves_it_back():
    time = ticking()
    time.witness(5190 * MS)
    assert time.tick(5100 * MS) == 5190 * MS
    time.witness(5230 * MS)
    assert [time.tick(ms * MS) for ms in (5200, 5300)] == [5230 * MS, 5300 * MS]


def test_stamps_cannot_carry_time_away_from_a_paused_clock():
    time = ticking()
    for ms in range(5100, 9000, 30):
        time.witness(ms * MS)
    assert time.tick(5100 * MS) <= 5320 * MS


def test_a_jump_is_not_a_step_and_a_jump_back_is_seen():
    time = ticking()
    time.tick(60_000 * MS)
    time.witness(61_000 * MS)
    assert time.tick(60_000 * MS) == 60_000 * MS
    assert time.tick(10 * MS) == 10 * MS
