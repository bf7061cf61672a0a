"""UTC times."""

from datetime import UTC, date, datetime, time, timedelta

EARLIEST = datetime.min.replace(tzinfo=UTC)
#: Before any data, with room left for arithmetic with zones.
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
#: After any data, and within the range of every database.
NEVER = datetime(9999, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


def utc_now() -> datetime:
    return datetime.now(UTC)


def as_utc(moment: datetime) -> datetime:
    """Return a plain UTC datetime, whatever the subclass or zone. A time with no zone is taken as UTC."""
    if type(moment) is datetime:
        if moment.tzinfo is UTC:
            return moment
        return moment.replace(tzinfo=UTC) if moment.utcoffset() is None else moment.astimezone(UTC)
    wall_clock = datetime(*moment.timetuple()[:6], moment.microsecond, tzinfo=UTC)
    return wall_clock - (moment.utcoffset() or timedelta())


def start_of(day: date) -> datetime:
    return datetime.combine(day, time.min, UTC)


def latest(*moments: datetime | None) -> datetime | None:
    return max(filter(None, moments), default=None)


def elapsed_ms(start: datetime | None, end: datetime | None) -> int | None:
    if start is None or end is None:
        return None
    # Two hosts' clocks can put an end before its start.
    return max(0, round((end - start) / _MILLISECOND))


def format_time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC"
