from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeledger.model.declarations import Calendar
from pipeledger.rules.slas.calendars import add_working_time, holidays_of, is_working_day
from tests.unit.rules.times import HOUR, MINUTE, at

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


def test_friday_load_before_a_monday_holiday_is_due_on_tuesday():
    office = Calendar("office", holidays=("US",))
    assert add_working_time(office, "UTC", at("2026-09-04 06:00"), 24 * HOUR) == at("2026-09-08 06:00")


def test_without_a_calendar_every_day_counts():
    assert is_working_day(None, date(2026, 8, 8))
    assert add_working_time(None, "UTC", at("2026-08-07 06:00"), 24 * HOUR) == at("2026-08-08 06:00")


def test_age_that_runs_out_as_friday_ends_is_due_as_monday_begins():
    assert add_working_time(Calendar("office"), "UTC", at("2026-08-07 18:00"), 6 * HOUR) == at("2026-08-10 00:00")


@pytest.mark.parametrize(
    ("code", "day", "is_holiday"),
    [
        ("DE-BY", date(2026, 1, 6), True),
        ("de_by", date(2026, 1, 6), True),
        ("DE", date(2026, 1, 6), False),
        ("NYSE", date(2026, 4, 3), True),
        ("US", date(2026, 4, 3), False),
    ],
)
def test_regions_and_markets_have_their_own_holidays(code, day, is_holiday):
    assert (day in holidays_of(code, 2026)) is is_holiday


@pytest.mark.parametrize(
    ("code", "message"), [("DE-XX", "names no region of DE. Its regions are: .*BY"), ("NYSEE", 'Did you mean "NYSE"')]
)
def test_unknown_holiday_code_is_refused_with_a_hint(code, message):
    with pytest.raises(ValueError, match=message):
        holidays_of(code, 2026)
