from datetime import date, timedelta

import pytest

from pipeledger.rules.anomalies.volume.months import monthly_days, places_in_month


def on(month, day):
    return date(2026, month, day)


def alike(day, high=(), low=(), since=date(2026, 1, 2)):
    earlier = [since + timedelta(days=ahead) for ahead in range((day - since).days)]
    return monthly_days(day, {one: (one in high) - (one in low) for one in earlier})


@pytest.mark.parametrize(
    ("day", "places"),
    [
        (on(7, 15), {"day 15"}),
        (on(7, 28), {"day 28"}),
        (on(7, 31), {"day 31", "0 before the end", "last working day"}),
        (on(5, 29), {"day 29", "2 before the end", "last working day"}),
        (on(5, 30), {"day 30", "1 before the end", "last working day, a day on"}),
        (on(5, 31), {"day 31", "0 before the end"}),
        (on(8, 3), {"day 3", "first working day"}),
        (on(8, 4), {"day 4", "first working day, a day on"}),
        (date(2028, 2, 28), {"day 28", "1 before the end"}),
    ],
)
def test_day_has_every_position_that_recurs_monthly(day, places):
    assert places_in_month(day) == places


def test_ordinary_history_has_no_pattern():
    assert monthly_days(on(3, 31), {}) == alike(on(3, 31)) == ([], False)


def test_day_in_mid_month_must_stand_out_twice_in_the_same_direction():
    assert alike(on(2, 15), high=[on(1, 15)]) == ([], False)
    assert alike(on(3, 15), high=[on(1, 15)], low=[on(2, 15)]) == ([], False)
    assert alike(on(3, 15), low=[on(1, 15), on(2, 15)]) == ([on(1, 15), on(2, 15)], True)


def test_one_peak_at_the_turn_of_a_month_is_a_possible_pattern():
    assert alike(on(2, 28), high=[on(1, 31)]) == ([on(1, 31)], False)
    assert alike(on(3, 1), high=[on(2, 1)]) == ([on(2, 1)], False)


def test_only_the_last_three_months_count():
    peaks = [on(1, 15), on(2, 15)]
    assert alike(on(4, 15), high=peaks) == (peaks, True)
    assert alike(on(5, 15), high=peaks) == ([], False)


def test_pattern_is_uncertain_while_the_last_day_and_the_last_working_day_coincide():
    # March and April end on weekdays, and May on a Sunday.
    peaks = [on(3, 31), on(4, 30)]
    assert alike(on(5, 29), high=peaks, since=on(3, 2)) == (peaks, False)
    assert alike(on(5, 31), high=[*peaks, on(5, 29)], since=on(3, 2)) == (peaks, False)


def test_month_end_that_stood_out_once_in_two_is_no_pattern():
    assert alike(on(3, 31), high=[on(1, 31)]) == ([], False)


def test_pattern_on_other_days_leaves_this_one_certain():
    peaks = [on(1, 15), on(2, 15)]
    assert alike(on(3, 15), high=[*peaks, on(1, 10), on(2, 10)]) == (peaks, True)
