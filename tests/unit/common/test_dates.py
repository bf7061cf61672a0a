from datetime import UTC, date, datetime

import pytest

from pipeledger.common.dates import AmbiguousDateError, parse_datetime
from pipeledger.sheets.dates import Dates
from pipeledger.sheets.reading import Line


@pytest.mark.parametrize(
    "text",
    [
        "2026-09-23",
        "2026/9/23",
        "20260923",
        "2026-W39-3",
        "23.09.2026",
        "9/23/2026",
        "23-SEP-2026",
        "Sept. 23rd, 2026",
        " 23  September 2026 ",
        "2026-09-23 UTC",
    ],
)
def test_date_alone_is_midnight_utc(text):
    moment = parse_datetime(text)
    assert (moment, type(moment), moment.tzinfo) == (datetime(2026, 9, 23, tzinfo=UTC), datetime, UTC)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2026-09-23 9:30", "2026-09-23T09:30:00+00:00"),
        ("20260923T093015Z", "2026-09-23T09:30:15+00:00"),
        ("2026-09-23T09:30:15.1234567Z", "2026-09-23T09:30:15.123456+00:00"),
        ("2026-09-23 23:30:15,5 -0500", "2026-09-23T23:30:15.500000-05:00"),
        ("9/23/2026, 12:05 AM", "2026-09-23T00:05:00+00:00"),
        ("9/23/2026 12:05 PM", "2026-09-23T12:05:00+00:00"),
        ("23 Sep 2026 1:05pm GMT", "2026-09-23T13:05:00+00:00"),
    ],
)
def test_time_keeps_its_offset(text, expected):
    assert parse_datetime(text).isoformat() == expected


def test_ambiguous_date_is_refused_with_both_readings():
    with pytest.raises(AmbiguousDateError, match=r'"03/04/2026" is ambiguous\. Write 2026-03-04 or 2026-04-03'):
        parse_datetime("03/04/2026")


@pytest.mark.parametrize(
    ("text", "order", "expected"),
    [
        ("03/04/2026", "dmy", date(2026, 4, 3)),
        ("03/04/2026", "mdy", date(2026, 3, 4)),
        ("04/04/2026", None, date(2026, 4, 4)),
        ("2026/03/04", "dmy", date(2026, 3, 4)),
        ("3 Apr 2026", "mdy", date(2026, 4, 3)),
    ],
)
def test_order_applies_only_to_numbers_before_the_year(text, order, expected):
    assert parse_datetime(text, order).date() == expected


def test_two_digit_year_is_read_only_when_asked_for():
    assert parse_datetime("23/09/99", short_years=True).date() == date(2099, 9, 23)
    with pytest.raises(ValueError, match="is not a date"):
        parse_datetime("23/09/99")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "now",
        "2026",
        "2026-09",
        "09:30",
        "P1D",
        "2026-09-23/2026-09-24",
        "2026-09-23/10",
        "2026-02-30",
        "2026-W00-1",
        "1 junk 2026",
        "2026-09-23 24:00",
        "2026-09-23 09:30 PST",
        "2026-09-23+02:00",
    ],
)
def test_anything_but_one_whole_date_is_refused(text):
    with pytest.raises(ValueError, match="is not a date"):
        parse_datetime(text)


@pytest.mark.parametrize(
    ("cell", "day"),
    [
        ("46288", 23),
        ("Wed, 23 Sep 26 at 10:00 PST", 23),
        ("2026年9月23日", 23),
        ("23 septembre 2026", 23),
        ("2026-09-23 23:30-05:00", 24),
        ("9/23/2026 23:30 -05:00", 23),
    ],
)
def test_sheet_also_reads_serials_and_local_formats(cell, day):
    line = Line("bill.csv:2", {"date": cell})
    assert Dates([line], "date", None).read(line) == date(2026, 9, day)
