"""A subject that keeps failing and recovering is told of once, and its recovery only when that has lasted."""

from collections.abc import Sequence
from datetime import datetime, timedelta

WINDOW = timedelta(hours=12)
LONGEST_SETTLING = timedelta(hours=6)
_SHORTEST_SETTLING = timedelta(minutes=30)


def settling_time(opened_before: Sequence[datetime], now: datetime) -> timedelta | None:
    """Take the openings of the same incident within the window. From the third on, it is flapping."""
    if len(opened_before) < 2:
        return None
    return min(max((now - max(opened_before)) * 1.5, _SHORTEST_SETTLING), LONGEST_SETTLING)
