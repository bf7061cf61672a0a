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
