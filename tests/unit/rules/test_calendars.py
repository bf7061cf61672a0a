from datetime import UTC, datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeledger.model.declarations import Calendar, Sla
from pipeledger.rules.slas.calendars import add_working_time
from pipeledger.rules.slas.deadlines import deadlines_before, deadlines_from

MINUTE = timedelta(minutes=1)
ZONES = ["UTC", "America/New_York", "Europe/London", "Australia/Lord_Howe", "America/Santiago", "Asia/Kathmandu"]
# Each is a few days before a clock change in one of those zones, or before a holiday.
STARTS = [
    datetime(2024, *day, tzinfo=UTC) for day in ((3, 7), (3, 28), (4, 4), (7, 1), (9, 5), (10, 3), (10, 24), (10, 31))
]


@settings(max_examples=60)
@given(
    st.sampled_from(ZONES),
    st.sets(st.integers(0, 6), min_size=2),
    st.sampled_from(STARTS),
    st.integers(0, 5_000),
    st.integers(1, 4_000),
)
def test_working_time_equals_a_count_minute_by_minute(zone, days, day, offset, minutes):
    start = moment = day + offset * MINUTE
    left, off = minutes, {"2024-03-11", "2024-07-04", "2024-09-02", "2024-10-14", "2024-11-11", "2024-11-28"}
    while True:
        local = moment.astimezone(ZoneInfo(zone))
        if local.weekday() in days and f"{local:%F}" not in off:
            if left == 0:
                break
            left -= 1
        moment += MINUTE
    calendar = Calendar("c", zone, tuple(days), ("US",), ("2024-03-11",))
    assert add_working_time(calendar, zone, start, minutes * MINUTE) == moment


@pytest.mark.parametrize(
    ("cron", "day", "expected"),
    [
        ("0 2 * * *", (3, 9), ["03-09 02:00 EST", "03-10 03:00 EDT", "03-11 02:00 EDT"]),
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
