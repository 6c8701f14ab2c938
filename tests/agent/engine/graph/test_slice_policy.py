import pytest

from logferry.engine.graph.slice_policy import MAX_PAUSE, SlicePolicy


def slices_of_calls(events, event_time, gap, speed_up=2.0, calls=1000):
    """Runs the policy on a simulated clock, with `gap` seconds between calls."""
    policy, now, slices = SlicePolicy(0.0), 0.0, []
    for _ in range(calls):
        wanted = policy.slices_for(events, now)
        slices.append(wanted if wanted > 1 and policy.may_try() else 1)
        seconds = work = events * event_time
        if slices[-1] == 1:
            policy.note_whole(events, work)
        else:
            policy.note_sliced(events, work, seconds := work / speed_up)
        now += seconds + gap
    return slices


def test_a_backlog_is_sliced_once_it_has_lasted():
    slices = slices_of_calls(6000, 700e-9, gap=0.001)
    assert set(slices[:9]) == {1} and min(slices[12:]) > 2


@pytest.mark.parametrize(
    ("events", "event_time", "gap"),
    [(6000, 700e-9, 0.25), (30_000, 85e-9, 0.001), (500, 700e-9, 0.0001), (1, 0.1, 0)],
    ids=["bursts", "a cheap step", "small batches", "one event"],
)
def test_calls_stay_whole(events, event_time, gap):
    assert set(slices_of_calls(events, event_time, gap)) == {1}


def test_slices_that_gain_nothing_are_tried_seldom():
    slices = slices_of_calls(6000, 700e-9, gap=0.001, speed_up=0.7)
    assert 1 <= sum(count > 1 for count in slices[-10 * MAX_PAUSE :]) <= 10


def test_a_backlog_ends():
    policy = SlicePolicy(0.0)
    policy.note_whole(100_000, 0.1)
    assert policy.slices_for(6000, 0.1) > 1
    assert policy.slices_for(6000, 1.0) == 1
