"""Why a past SLA was missed, as far as the runs of the time show."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from pipeledger.model.durations import format_duration
from pipeledger.model.formatting import minute
from pipeledger.rules.slas.compliance import Miss

ALERT, FAILED_RUN, UPSTREAM_FAILURE = "alert", "failed_run", "upstream_failure"
LATE_RUN, NO_RUN, UNKNOWN = "late_run", "no_run", "unknown"


@dataclass(frozen=True)
class PastRun:
    run_id: str
    pipeline_key: str
    pipeline_name: str
    started_at: datetime
    #: None while it runs.
    ended_at: datetime | None
    has_failed: bool
    error: str | None


@dataclass(frozen=True)
class Cause:
    kind: str
    text: str
    run: PastRun | None = None


def cause_of(miss: Miss, own: Sequence[PastRun], upstream: Sequence[PastRun], *, is_other: bool) -> Cause:
    """Explain a miss by the runs that started before it did, and that the last refresh did not follow.

    `own` are those of the pipeline that should have refreshed it. `is_other` says that this is not the subject itself.
    """
    last = max(own, key=lambda run: run.started_at, default=None)
    if last and not last.has_failed:
        whose = f"The run of {last.pipeline_name}" if is_other else "Its run"
        began = f"{whose} started at {minute(last.started_at)}"
        if last.ended_at is None:
            return Cause(LATE_RUN, f"{began}, and has not ended.", last)
        if last.ended_at > miss.began_at:
            return Cause(LATE_RUN, f"{began}, and took {format_duration(last.ended_at - last.started_at)}.", last)
        return Cause(UNKNOWN, f"Unknown. {began} and succeeded, but did not refresh it in time.", last)
    if root := _first_unmended(upstream, (last and last.ended_at) or miss.began_at):
        return Cause(UPSTREAM_FAILURE, _failure(f"Upstream, {root.pipeline_name}", root), root)
    if last:
        return Cause(FAILED_RUN, _failure(f"The run of {last.pipeline_name}" if is_other else "Its run", last), last)
    since = f"since its refresh at {minute(miss.refreshed_at)}" if miss.refreshed_at else "before it was due"
    return Cause(NO_RUN, f"No run had started {since}.")


def _first_unmended(runs: Sequence[PastRun], at: datetime) -> PastRun | None:
    """Return the earliest failure that no success of its pipeline had followed by then."""
    failed: dict[str, tuple[datetime, PastRun]] = {}
    ended = [(run.ended_at, run) for run in runs if run.ended_at and run.ended_at <= at]
    for ended_at, run in sorted(ended, key=lambda pair: (pair[0], pair[1].run_id)):
        if run.has_failed:
            failed.setdefault(run.pipeline_key, (ended_at, run))
        else:
            failed.pop(run.pipeline_key, None)
    return next(iter(failed.values()))[1] if failed else None


def _failure(who: str, run: PastRun) -> str:
    return f"{who} failed at {minute(run.ended_at)}" + (f": {run.error}" if run.error else ".")
