import pytest

from pipeledger.model.declarations import Sla
from pipeledger.rules.slas.suggestions import empty_streak, suggest
from tests.unit.rules.times import DAY, HOUR, MINUTE, at, monday


def daily(*clock_times):
    return [monday(clock_time) + day * DAY for day, clock_time in enumerate(clock_times)]


def test_seven_refreshes_are_needed():
    assert suggest([], "UTC") is None
    assert suggest(daily(*["06:00"] * 6), "UTC") is None
    assert suggest(daily(*["06:00"] * 7), "UTC") == Sla(due_by="30 6 * * *")


def test_deadline_is_half_an_hour_after_the_latest_load_rounded_up_to_a_quarter():
    assert suggest(daily("06:00", "05:40", "06:31", "06:10", "06:00", "05:55", "06:05"), "UTC").due_by == "15 7 * * *"


@pytest.mark.parametrize(("late", "expected"), [(1, "30 6 * * *"), (2, "30 9 * * *")])
def test_one_load_in_twenty_may_miss_the_deadline(late, expected):
    assert suggest(daily(*["09:00"] * late, *["06:00"] * (20 - late)), "UTC").due_by == expected


def test_weekday_load_gets_a_weekday_deadline():
    times = [one for one in daily(*["06:00"] * 14) if one.weekday() < 5]
    assert suggest(times, "UTC").due_by == "30 6 * * 1,2,3,4,5"


@pytest.mark.parametrize(
    ("loads", "days"),
    [
        ("MTWTF-S MTW", "*"),
        ("MTWTFSS MTWTF-S", "*"),
        ("MT-TFSS M", "*"),
        ("MTWTF-S MTWTFSS MTWTF-S", "*"),
        ("MTWTF-S MTWTF-S", "0,1,2,3,4,5"),
        ("MTWTF-- MT-TF-- MTWTFS- MTWTF-- M", "1,2,3,4,5"),
    ],
)
def test_one_missed_day_or_one_extra_load_does_not_change_the_days(loads, days):
    times = [monday("06:00") + day * DAY for day, mark in enumerate(loads.replace(" ", "")) if mark != "-"]
    assert suggest(times, "UTC").due_by == f"30 6 * * {days}"


def test_deadline_after_midnight_falls_on_the_next_day():
    times = [one for one in daily(*["23:50"] * 21) if one.weekday() > 0]
    assert suggest(times, "UTC").due_by == "30 0 * * 0,1,3,4,5,6"


def test_loads_on_both_sides_of_midnight_get_one_deadline():
    times = [monday() + day * DAY + (-1) ** day * 10 * MINUTE for day in range(8)]
    assert suggest(times, "UTC").due_by == "45 0 * * *"


def test_deadline_is_in_local_time_across_a_clock_change():
    # 06:00 in New York is 11:00 UTC until 8 March, and 10:00 from then on.
    times = [at(f"2026-03-{day:02} {11 if day < 8 else 10}:00") for day in range(4, 12)]
    assert suggest(times, "America/New_York") == Sla(due_by="30 6 * * *", timezone="America/New_York")


def test_daily_load_at_no_usual_time_gets_an_age():
    times = [monday() + day * 26 * HOUR for day in range(12)]
    assert suggest(times, "UTC") == Sla("29h")


@pytest.mark.parametrize(("minutes", "expected"), [(10, "15m"), (60, "1h15m"), (360, "7h"), (7 * 24 * 60, "185h")])
def test_age_is_the_gap_and_a_tenth_rounded_up(minutes, expected):
    times = [monday() + number * minutes * MINUTE for number in range(10)]
    assert suggest(times, "Asia/Tokyo") == Sla(expected, timezone="Asia/Tokyo")


@pytest.mark.parametrize(
    ("loads", "expected"),
    [("", 0), ("0000", 0), ("11100", 0), ("111000", 3), ("1000100010001000", 0), ("100010000", 4), ("100001", 0)],
)
def test_only_more_empty_loads_than_it_has_had_before_count(loads, expected):
    assert empty_streak([load == "1" for load in loads]) == expected
