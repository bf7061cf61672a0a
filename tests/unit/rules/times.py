"""Times for the rules' tests. The clock in tests.support loads the store, which these do without."""

from datetime import UTC, datetime, timedelta

SECOND, MINUTE, HOUR, DAY = timedelta(seconds=1), timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def monday(clock_time="00:00"):
    """Return a time on Monday, 3 August 2026."""
    return at(f"2026-08-03 {clock_time}")
