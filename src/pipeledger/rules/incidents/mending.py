"""What is late only because it has not been rerun since something above it failed, hung or came late."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from pipeledger.model.times import EARLIEST, format_time
from pipeledger.rules.incidents.conditions import Condition, has_hung

# An input has to miss a turn by this much, since a turn is only an estimate.
_LEAST_DELAY, _LEAST_SHARE = timedelta(minutes=5), 0.05


class Mishap(NamedTuple):
    """Trouble that a subject has had, and is over."""

    key: str
    at: datetime
    #: What it did, as in "orders failed at noon".
    words: str


def mishap_of(key: str, one: Condition) -> Mishap | None:
    """Return the failure or hang that came just before a subject's last refresh."""
    if one.failed_runs or one.refreshed_at is None:
        return None
    if (
        one.last_failed_at
        and one.last_failed_at < one.refreshed_at
        and _is_first_refresh_since(one, one.last_failed_at)
    ):
        return Mishap(key, one.last_failed_at, f"failed at {format_time(one.last_failed_at)}")
    run = one.latest
    if run and has_hung(run.ended_at - run.started_at, one.usual_duration):
        return Mishap(key, run.started_at, f"hung from {format_time(run.started_at)} to {format_time(run.ended_at)}")
    return None


def awaiting_rerun(
    mishaps: Iterable[Mishap], conditions: Mapping[str, Condition], below: Callable[[str], Iterable[str]]
) -> dict[str, tuple[Mishap, str]]:
    """Return each subject that missed its turn through a mishap, with the earliest such and the step before it."""
    found: dict[str, tuple[Mishap, str]] = {}
    for mishap in sorted(mishaps, key=lambda mishap: (mishap.at, mishap.key)):
        frontier, interval = [mishap.key], conditions[mishap.key].interval
        for above in frontier:
            for key in below(above):
                one = conditions[key]
                if key == mishap.key or key in found or not _is_first_refresh_since(one, mishap.at):
                    continue
                # An hourly job's blip is long over when a daily one is to start.
                if (
                    one.next_turn
                    and interval
                    and mishap.at + interval < one.next_turn
                    and not _has_run_since(one, mishap)
                ):
                    continue
                found[key] = mishap, above
                frontier.append(key)
    return found


def late_input(
    key: str, conditions: Mapping[str, Condition], above: Callable[[str], Iterable[str]]
) -> tuple[Mishap, list[str]] | None:
    """Return the first thing upstream that came after its reader's turn, and the path from it to this subject."""
    own = conditions[key]
    if own.refreshed_at is None or own.interval is None or own.next_turn is None:
        return None
    margin = max(_LEAST_DELAY, own.interval * _LEAST_SHARE)
    path, since, turn, came_at = [key], own.refreshed_at, own.next_turn, None
    while True:
        gaps = (
            (_long_gap_around(conditions[one].refreshes, since, margin), one)
            for one in above(path[-1])
            if one not in path
        )
        # Only an input that came in time for the last turn is one that it waits for.
        late = [(gap, one) for gap, one in gaps if gap and since - gap[0] < own.interval and gap[1] > turn + margin]
        if not late:
            break
        (since, came_at), parent = max(late, key=lambda pair: (pair[0][1], pair[1]))
        path.append(parent)
        turn = since + own.interval - (conditions[parent].usual_duration or timedelta())
    return (Mishap(path[-1], came_at, f"came late, at {format_time(came_at)}"), path[::-1]) if came_at else None


def _long_gap_around(times: Sequence[datetime], at: datetime, margin: timedelta) -> tuple[datetime, datetime] | None:
    """Return the refreshes on either side of a time, if they are further apart than any two before them."""
    index = bisect_right(times, at)
    if not 0 < index < len(times):
        return None
    *earlier, gap = (later - sooner for sooner, later in pairwise(times[: index + 1]))
    return (times[index - 1], times[index]) if all(gap > one + margin for one in earlier) else None


def _has_run_since(one: Condition, mishap: Mishap) -> bool:
    return (one.refreshed_at or EARLIEST) >= mishap.at


def _is_first_refresh_since(one: Condition, at: datetime) -> bool:
    """Tell whether a subject has refreshed at most once since then."""
    return not (one.refreshed_at and one.interval) or one.refreshed_at - one.interval < at
