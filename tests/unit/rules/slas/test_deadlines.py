from datetime import UTC, datetime
from itertools import islice
from zoneinfo import ZoneInfo

import pytest

from pipeledger.model.declarations import Calendar, Sla
from pipeledger.rules.slas.deadlines import check_cron, deadlines_before, deadlines_from, usual_interval
from tests.unit.rules.times import DAY, HOUR, MINUTE, SECOND, at


@pytest.mark.parametrize(
    ("cron", "day", "expected"),
    [
        ("0 2 * * *", (3, 9), ["03-09 02:00 EST", "03-10 03:00 EDT", "03-11 02:00 EDT"]),
        ("30 2 * * *", (3, 9), ["03-09 02:30 EST", "03-10 03:00 EDT", "03-11 02:30 EDT"]),
        ("30 1 * * *", (11, 2), ["11-02 01:30 EDT", "11-03 01:30 EDT", "11-04 01:30 EST"]),
    ],
)
def test_clock_change_gives_one_deadline(cron, day, expected):
    sla = Sla(due_by=cron, timezone="America/New_York")
    ahead = list(islice(deadlines_from(sla, datetime(2024, *day, tzinfo=UTC)), 3))
    assert [f"{one.astimezone(ZoneInfo(sla.timezone)):%m-%d %H:%M %Z}" for one in ahead] == expected
    assert list(islice(deadlines_before(sla, ahead[2] + MINUTE), 3)) == ahead[::-1]


def test_deadlines_on_days_off_are_skipped():
    sla = Sla(due_by="0 9 * * *", calendar=Calendar("c", holidays=("US",)))
    assert next(deadlines_from(sla, datetime(2026, 9, 4, 10, tzinfo=UTC))) == datetime(2026, 9, 8, 9, tzinfo=UTC)


def test_deadline_at_this_very_second_is_still_ahead():
    sla, nine = Sla(due_by="0 9 * * *"), at("2026-08-03 09:00")
    assert next(deadlines_from(sla, nine)) == nine
    assert next(deadlines_before(sla, nine)) == nine - DAY
    assert next(deadlines_from(sla, nine + SECOND)) == nine + DAY


def test_earlier_deadlines_come_latest_first():
    earlier = islice(deadlines_before(Sla(due_by="0 0,9,23 * * *"), at("2026-08-03 12:00")), 4)
    assert [f"{one:%d %H}" for one in earlier] == ["03 09", "03 00", "02 23", "02 09"]


def test_days_are_those_of_the_zone():
    # In UTC it is already Saturday, but in Los Angeles it is 18:00 on Friday.
    sla = Sla(due_by="0 20 * * *", timezone="America/Los_Angeles", calendar=Calendar("office"))
    assert next(deadlines_from(sla, at("2026-08-08 01:00"))) == at("2026-08-08 03:00")


def test_leap_day_is_found_eight_years_ahead():
    ahead = deadlines_from(Sla(due_by="0 0 29 2 *"), at("2096-03-01"))
    assert list(islice(ahead, 2)) == [at("2104-02-29"), at("2108-02-29")]


@pytest.mark.parametrize(
    ("cron", "expected"),
    [("0 0,1,12 * * *", 11 * HOUR), ("0 9 * * *", DAY), ("0 9 * * 1", 7 * DAY), ("0 9 * * 6", None)],
)
def test_usual_interval_is_the_median_gap_on_working_days(cron, expected):
    assert usual_interval(Sla(due_by=cron, calendar=Calendar("office"))) == expected


def test_cron_is_checked():
    assert check_cron("0 9 * * 1-5") == "0 9 * * 1-5"
    with pytest.raises(ValueError, match=r'"0 25 \* \* \*" is not valid cron \(bad hour\)'):
        check_cron("0 25 * * *")


US = Calendar("us", holidays=("US",))
NO_AUGUST = Calendar("shut", closed=tuple(f"2026-08-{day:02}" for day in range(1, 32)))


@pytest.mark.parametrize(
    ("sla", "expected"),
    [
        (Sla(due_by="0 9 5 * *", calendar=US, on_day_off="next"), ["07-06", "08-05", "09-08", "10-05"]),
        (Sla(due_by="0 9 5 * *", calendar=US, on_day_off="previous"), ["07-02", "08-05", "09-04", "10-05"]),
        (Sla(due_by="0 9 5 * *", on_day_off="next"), ["07-06", "08-05", "09-07", "10-05"]),
        (Sla(due_by="0 9 1 * *", calendar=US, on_day_off="previous"), ["07-01", "07-31", "09-01", "10-01"]),
        (Sla(due_by="0 9 * * *", calendar=US, on_day_off="next"), ["07-01", "07-02", "07-06", "07-07"]),
        (Sla(due_by="0 9 * * *", calendar=US, working_day=3), ["07-06", "08-05", "09-03", "10-05"]),
        (Sla(due_by="0 9 * * *", calendar=US, working_day=-2), ["07-30", "08-28", "09-29", "10-29"]),
        (Sla(due_by="0 9 1 */3 *", calendar=US, working_day=2), ["07-02", "10-02", "01-05", "04-02"]),
        (Sla(due_by="0 9 * * *", calendar=US, working_day=25), ["07-31", "08-31", "09-30", "10-30"]),
        (Sla(due_by="0 9 * * *", calendar=US, working_day=-25), ["07-01", "08-03", "09-01", "10-01"]),
        (Sla(due_by="0 9 * * *", calendar=NO_AUGUST, working_day=3), ["07-03", "09-01", "09-03", "10-05"]),
        (Sla(due_by="0 9 * * *", calendar=NO_AUGUST, working_day=-2), ["07-30", "07-31", "09-29", "10-29"]),
    ],
)
def test_deadlines_fall_on_working_days_and_none_is_lost_or_doubled(sla, expected):
    ahead = list(islice(deadlines_from(sla, at("2026-07-01")), 4))
    assert [f"{one:%m-%d %H}" for one in ahead] == [f"{day} 09" for day in expected]
    assert list(islice(deadlines_before(sla, ahead[3] + MINUTE), 4)) == ahead[::-1]


def test_moved_deadline_keeps_its_time_of_day_across_a_clock_change():
    sla = Sla(due_by="30 2 8 3 *", timezone="America/New_York", on_day_off="next")
    assert next(deadlines_from(sla, at("2026-03-01"))) == at("2026-03-09 06:30")
