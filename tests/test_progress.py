"""The time that a comparison or a search is said to have left."""

from ical_ray.runs.progress import Pace


def test_preparing_another_arms_data_does_not_count_as_slow_trials():
    pace = Pace()
    pace.note(100, 4, paused=False)  # resumed, with four trials done
    assert pace.seconds_for(10) is None
    pace.note(106, 6, paused=False)
    assert pace.seconds_for(10) == 30
    pace.note(400, 6, paused=True)
    assert pace.seconds_for(10) == 30
    pace.note(404, 6, paused=False)  # a trial that is starting does count
    assert pace.seconds_for(10) == 50


def test_trials_too_short_to_be_seen_running_still_take_time():
    pace = Pace()
    for second in range(5):
        pace.note(second, 2 * second, paused=True)
    assert pace.seconds_for(20) == 10
