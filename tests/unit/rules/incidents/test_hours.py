import pytest

from pipeledger.config.values import hours
from pipeledger.model.declarations import Calendar
from pipeledger.rules.incidents.hours import is_within
from pipeledger.rules.slas.wording import in_words
from tests.support.clock import at


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("9:00-17:00", "09:00-17:00"),
        ("09:00 \u2013 17:30", "09:00-17:30"),
        ("Mon-Wed, 9 AM to 12pm", "mon,tue,wed 09:00-12:00"),
        ("sat, sun", "sat,sun 00:00-24:00"),
        ("10pm-12am", "22:00-00:00"),
    ],
)
def test_hours_are_read_as_people_type_them(typed, meant):
    assert hours(typed) == meant


@pytest.mark.parametrize(
    "typed", ["9-5", "09:00", "", "25:00-26:00", "09:00-09:00", "13pm-2pm", "always", "9:60-10:00"]
)
def test_unclear_hours_are_refused(typed):
    with pytest.raises(ValueError, match=r"[Ww]rite"):
        hours(typed)


@pytest.mark.parametrize(
    ("window", "moment", "expected"),
    [
        # New York is 4 hours behind until Sunday, 1 November 2026, and then 5.
        ("09:00-17:00", "2026-10-30 13:00", True),
        ("09:00-17:00", "2026-11-02 13:59", False),
        ("09:00-17:00", "2026-11-02 21:59", True),
        ("09:00-17:00", "2026-11-02 22:00", False),
        ("09:00-17:00", "2026-11-26 15:00", False),
        ("fri 22:00-06:00", "2026-10-31 09:59", True),
        ("fri 22:00-06:00", "2026-10-30 09:59", False),
        ("22:00-00:00", "2026-10-31 03:59", True),
        ("00:00-24:00", "2026-10-31 03:59", True),
        ("00:00-24:00", "2026-10-31 04:00", False),
    ],
)
def test_hours_follow_the_wall_clock_and_the_calendar(window, moment, expected):
    assert is_within([window], Calendar("us", holidays=("US",)), "America/New_York", at(moment)) is expected


@pytest.mark.parametrize(
    ("label", "words"),
    [
        ("6h and by 30 6 * * *", "6h and by 06:30 UTC"),
        ("by 0 9 * * 1-5 Europe/Paris (office)", "weekdays by 09:00 Europe/Paris (office)"),
        ("load by 0 5 * * *, by 0 6 * * * (office)", "load by 05:00, by 06:00 UTC (office)"),
        ("by 0 6 1 * *", "day 1 of each month by 06:00 UTC"),
        ("by 0 6 L 3,9 * or the next working day", "the last day of Mar and Sep by 06:00 UTC or the next working day"),
        ("by 30 7 * * mon,3-5 Asia/Tokyo", "Mon and Wed to Fri by 07:30 Asia/Tokyo"),
        ("in the 2h before 0 6,18 * * 0", "Sun in the 2h before 06:00 and 18:00 UTC"),
        ("by 15 * * * *", "hourly by :15 UTC"),
        ("by 0 9-17 * * 1-5", "weekdays hourly by 09:00 to 17:00 UTC"),
        ("by 5 */6 * * *", "every 6 hours by 00:05 to 18:05 UTC"),
        ("working day 3 by 0 6 * * * (office)", "working day 3 by 06:00 UTC (office)"),
        ("by 0 6 1 * 1", "by 0 6 1 * 1"),
        ("by 0 6 * * */2", "by 0 6 * * */2"),
    ],
)
def test_deadlines_read_as_times(label, words):
    assert in_words(label) == words
