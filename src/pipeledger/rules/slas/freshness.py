"""When an SLA falls due, and whether it is met. Times are compared to the second."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Final, Literal

from pipeledger.model.declarations import Sla
from pipeledger.model.durations import parse_duration
from pipeledger.model.times import elapsed_ms, format_time
from pipeledger.rules.slas.calendars import add_working_time
from pipeledger.rules.slas.deadlines import deadlines_before, deadlines_from

SlaState = Literal["MET", "AT_RISK", "BREACHED", "UNKNOWN"]
MET: Final = "MET"
AT_RISK: Final = "AT_RISK"
BREACHED: Final = "BREACHED"
UNKNOWN: Final = "UNKNOWN"

_SECOND = timedelta(seconds=1)
_max_age = lru_cache(maxsize=1_024)(parse_duration)


@dataclass(frozen=True)
class Refresh:
    #: The time that the data is fresh as of.
    at: datetime
    #: Its period had already succeeded.
    is_rerun: bool = False
    #: When it happened, if that was later than `at`, as with a watermark.
    arrived_at: datetime | None = None
    #: For a probed value: the last time that a probe found nothing newer.
    newest_until: datetime | None = None


@dataclass(frozen=True)
class LastProbe:
    """The latest attempt to run a probe."""

    started_at: datetime
    #: When the probe last succeeded.
    read_at: datetime | None = None
    error: str | None = None
    #: The greatest value that it ignored for being in the future.
    future_value: str | None = None


@dataclass(frozen=True)
class Verdict:
    state: SlaState
    due_at: datetime


@dataclass(frozen=True)
class Breach:
    due_at: datetime
    #: None while it lasts.
    ended_at: datetime | None


def judge(due: datetime, now: datetime) -> Verdict:
    return Verdict(MET if to_the_second(now) <= due else BREACHED, due)


def judge_probed(due: datetime, last_probe: LastProbe | None, now: datetime) -> Verdict:
    """Judge a probed SLA. A breach needs a reading from after the due time, as the table may have changed since."""
    if last_probe is None or last_probe.error or last_probe.read_at is None:
        return Verdict(UNKNOWN, due)
    verdict = judge(due, now)
    return verdict if verdict == judge(due, min(now, last_probe.read_at)) else Verdict(UNKNOWN, due)


def state_by_clock(stored: str, due_at: datetime | None, now: datetime) -> str:
    """Return a stored verdict's state as of now: BREACHED once it is overdue."""
    is_overdue = due_at is not None and to_the_second(now) > due_at
    return BREACHED if is_overdue and stored != UNKNOWN else stored


def needs_probing(state: str, last_probe: LastProbe | None, every: timedelta, now: datetime) -> bool:
    """Tell whether to run the probe now. It is not run while the SLA is met, as no result could change that."""
    return state in (BREACHED, UNKNOWN) and (last_probe is None or abs(now - last_probe.started_at) >= every)


def due_at(sla: Sla, refreshes: Sequence[Refresh], counts_from: datetime) -> datetime:
    """Return when the SLA is next due. `refreshes` are in arrival order; with none, count from `counts_from`."""
    *_, due = due_times(sla, refreshes, counts_from)
    return due


def warn_at(sla: Sla, refreshed_at: datetime | None) -> datetime | None:
    """Return when the SLA is at risk by its own terms, whatever the forecast."""
    if not (sla.warn_after_seconds and refreshed_at):
        return None
    age = timedelta(seconds=sla.warn_after_seconds)
    return add_working_time(sla.calendar, sla.timezone, to_the_second(refreshed_at), age)


def note_on(empty_load_at: datetime | None, future_value: str | None, late_parts: str | None = None) -> str | None:
    """Say what a verdict did not count as a refresh."""
    if late_parts:
        return f"It is late for {late_parts}, although its other partitions have been written since."
    if empty_load_at:
        return f"Its loads have been empty: the last, at {format_time(empty_load_at)}, had 0 rows."
    return future_value and f"Its probe ignored values that are in the future, up to {future_value}."


def note_on_drop(dropped_at: datetime) -> str:
    return f"It was dropped at {format_time(dropped_at)}, and has not been written since."


def find_breaches(sla: Sla, refreshes: Sequence[Refresh], counts_from: datetime, now: datetime) -> list[Breach]:
    found: list[Breach] = []
    ends = [*map(arrival, refreshes), None]
    for before, due, ended_at in zip([None, *refreshes], due_times(sla, refreshes, counts_from), ends, strict=True):
        # Between two readings of a probe, the table may have been written any number of times.
        is_confirmed = before is None or before.newest_until is None or to_the_second(before.newest_until) > due
        if is_confirmed and (ended_at or to_the_second(now)) > due:
            continues = bool(found) and due < (found[-1].ended_at or due)
            found.append(Breach(found.pop().due_at if continues else due, ended_at))
    return found


def merge_breaches(breaches: Iterable[Breach]) -> list[Breach]:
    """Join the breaches of several deadlines that overlap, as the SLA is breached while any of them is."""
    merged: list[Breach] = []
    for breach in sorted(breaches, key=lambda breach: breach.due_at):
        if not merged or ((ended_at := merged[-1].ended_at) and ended_at <= breach.due_at):
            merged.append(breach)
        else:
            merged[-1] = Breach(merged[-1].due_at, ended_at and breach.ended_at and max(ended_at, breach.ended_at))
    return merged


def backfill_lag(run_type: str | None, period_end: datetime | None, ended_at: datetime) -> int:
    """Return how many seconds after its period a backfill ended. More than one SLA, and it refreshes nothing."""
    return (elapsed_ms(period_end, ended_at) or 0) // 1_000 if run_type == "backfill" else 0


def horizon_of(now: datetime) -> datetime:
    """Return the time after which a fact lies in the future. Clocks that agree to five seconds are taken as one."""
    return now + timedelta(seconds=5)


def to_the_second(moment: datetime) -> datetime:
    return moment.replace(microsecond=0)


def due_times(sla: Sla, refreshes: Sequence[Refresh], counts_from: datetime) -> Iterator[datetime]:
    """Yield the due time before any refresh, and after each."""
    counts_from = to_the_second(counts_from)
    by_deadline = _due_by_window if sla.due_window_seconds else _due_by_deadline
    rules = [rule for rule, term in ((_due_by_age, sla.freshness_sla), (by_deadline, sla.due_by)) if term]
    return map(min, zip(*(rule(sla, refreshes, counts_from) for rule in rules), strict=True))


def _due_by_age(sla: Sla, refreshes: Sequence[Refresh], counts_from: datetime) -> Iterator[datetime]:
    for fresh_at in (counts_from, *(to_the_second(refresh.at) for refresh in refreshes)):
        yield add_working_time(sla.calendar, sla.timezone, fresh_at, _max_age(sla.freshness_sla))


def _due_by_deadline(sla: Sla, refreshes: Sequence[Refresh], counts_from: datetime) -> Iterator[datetime]:
    due, missed = next(deadlines_from(sla, min([counts_from, *map(arrival, refreshes[:1])]))), None
    yield due
    for refresh in refreshes:
        at = arrival(refresh)
        if at > due:
            missed, due = next(deadlines_before(sla, at)), next(deadlines_from(sla, at))
        previous = next(deadlines_before(sla, due))
        is_late_for_previous = previous == missed and at - previous <= (due - previous) / 2
        if to_the_second(refresh.at) > previous and not (refresh.is_rerun or is_late_for_previous):
            due = next(deadlines_from(sla, due + _SECOND))
        yield due


def _due_by_window(sla: Sla, refreshes: Sequence[Refresh], counts_from: datetime) -> Iterator[datetime]:
    """Judge as Dagster's cron policy does: due at the first deadline whose window opens after the refresh."""
    yield next(deadlines_from(sla, counts_from))
    window = timedelta(seconds=sla.due_window_seconds or 0)
    for refresh in refreshes:
        yield next(deadlines_from(sla, to_the_second(refresh.at) + window + _SECOND))


def arrival(refresh: Refresh) -> datetime:
    return to_the_second(refresh.arrived_at or refresh.at)
