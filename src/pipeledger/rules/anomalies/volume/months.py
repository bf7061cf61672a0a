"""Days that are special every month, such as its last day or its last working day."""

from collections.abc import Mapping
from datetime import date, timedelta
from functools import lru_cache

_DAY = timedelta(days=1)


@lru_cache(maxsize=1024)
def places_in_month(day: date) -> frozenset[str]:
    """Return the day's positions in its month, such as "day 15" or "last working day"."""
    places = {f"day {day.day}"}
    places |= {f"{left} before the end" for left in range(3) if (day + (left + 1) * _DAY).day == 1}
    # A load often lands on the morning after the day that it covers.
    for covered, suffix in ((day, ""), (day - _DAY, ", a day on")):
        if covered.weekday() < 5:
            if _next_working_day(covered, _DAY).month != covered.month:
                places.add(f"last working day{suffix}")
            if _next_working_day(covered, -_DAY).month != covered.month:
                places.add(f"first working day{suffix}")
    return frozenset(places)


def monthly_days(day: date, past: Mapping[date, int]) -> tuple[list[date], bool]:
    """Return the earlier days in the same monthly pattern as this one, and whether the pattern is certain.

    `past` says of each day whether it was high (1), low (-1) or ordinary (0).
    """
    unusual = {earlier for earlier, direction in past.items() if direction}
    own = places_in_month(day)
    candidates = frozenset().union(*map(places_in_month, unusual))
    if not own & candidates:
        return [], False
    patterns = {}
    for place in sorted(candidates):
        seen = sorted(earlier for earlier in past if place in places_in_month(earlier))[-3:]
        direction = sum(past[earlier] for earlier in seen)
        alike = [earlier for earlier in seen if past[earlier] * direction > 0]
        is_turn_of_month = not place.startswith("day") or place == "day 1"
        if len(alike) >= 2 or (is_turn_of_month and len(seen) == len(alike) == 1):
            patterns[place] = alike
    ours = [days for place, days in patterns.items() if place in own]
    if not ours:
        return [], False
    best = max(ours, key=len)
    # The last day and the last working day may have been the same so far.
    is_ambiguous = any(
        place not in own and set(days) & set(best) and len(days) >= len(best) for place, days in patterns.items()
    )
    return best, len(best) >= 2 and not is_ambiguous


def _next_working_day(day: date, step: timedelta) -> date:
    day += step
    while day.weekday() >= 5:
        day += step
    return day
