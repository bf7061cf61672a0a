"""A subject that keeps failing and recovering alerts once, and its recovery is sent only once it has lasted."""

from collections.abc import Sequence
from datetime import datetime, timedelta

WINDOW = timedelta(hours=12)
LONGEST_SETTLING = timedelta(hours=6)
_SHORTEST_SETTLING = timedelta(minutes=30)


def settling_time(opened_before: Sequence[datetime], now: datetime) -> timedelta | None:
    """Return how long a recovery must last, or None unless the incident has opened twice before in the window."""
    if len(opened_before) < 2:
        return None
    return min(max((now - max(opened_before)) * 1.5, _SHORTEST_SETTLING), LONGEST_SETTLING)
