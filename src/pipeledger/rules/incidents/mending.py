"""What is late only because it has not been rerun since something above it failed or hung, and was mended."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from pipeledger.model.times import EARLIEST, format_time
from pipeledger.rules.incidents.conditions import Condition, has_hung

_NO_TIME = timedelta()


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
                if one.refreshed_at and one.interval and interval and one.refreshed_at < mishap.at:
                    turn = one.refreshed_at + one.interval - (one.usual_duration or _NO_TIME)
                    if mishap.at + interval < turn:
                        continue
                found[key] = mishap, above
                frontier.append(key)
    return found


def _is_first_refresh_since(one: Condition, at: datetime) -> bool:
    """Tell whether a subject has refreshed at most once since then."""
    return not (one.refreshed_at and one.interval) or (one.refreshed_at or EARLIEST) - one.interval < at
