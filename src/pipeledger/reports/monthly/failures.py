"""The month's failures, grouped by error, and the tasks that failed only to succeed on a retry."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import func, or_, select

from pipeledger.reports.monthly.model import ErrorGroup, FlakyTask
from pipeledger.reports.monthly.scope import ReportScope, all_owners
from pipeledger.rules.monthly.errors import error_pattern
from pipeledger.store import tables
from pipeledger.store.records import read_tuples_in
from pipeledger.store.seeks import has_row, row_filter

_FAILURE, _RUN, _NODE = tables.failures.c, tables.runs.c, tables.nodes.c
_WITH_RUN = tables.failures.outerjoin(tables.runs, _RUN.run_id == _FAILURE.run_id)


class _Repeats(NamedTuple):
    last_at: datetime
    message: str
    first_at: datetime
    failures: int
    pipeline_key: str


class _FailedTry(NamedTuple):
    pipeline_key: str
    node_name: str
    run_id: str
    duration_ms: int | None
    owner: str | None


def read_errors(scope: ReportScope) -> tuple[int, list[ErrorGroup]]:
    """Return the number of failures, and their groups, largest first."""
    alike = _FAILURE.error_type, _FAILURE.error_message, _FAILURE.pipeline_key, _RUN.owner
    query = select(*alike, func.min(_FAILURE.timestamp), func.max(_FAILURE.timestamp), func.count())
    query = query.select_from(_WITH_RUN).where(*_of_the_month(scope)).group_by(*alike)
    groups, pattern_of = defaultdict(list), cache(error_pattern)
    for error_type, message, key, owner, first_at, last_at, count in scope.connection.execute(query):
        if scope.is_selected(scope.owner_of_run(key, owner)):
            groups[error_type, pattern_of(message)].append(_Repeats(last_at, message, first_at, count, key))
    sizes = {error: sum(one.failures for one in own) for error, own in groups.items()}
    shown = scope.cut("errors", sorted(groups, key=lambda error: (-sizes[error], error)))
    names = scope.names(one.pipeline_key for error in shown for one in groups[error])

    def group(error: tuple[str, str], own: Sequence[_Repeats]) -> ErrorGroup:
        counts, last = Counter[str](), max(own)
        for one in own:
            counts[one.pipeline_key] += one.failures
        pipelines = [names[key] for key in sorted(counts, key=lambda key: (-counts[key], names[key].subject, key))]
        return ErrorGroup(*error, sizes[error], min(one.first_at for one in own), last.last_at, last.message, pipelines)

    return sum(sizes.values()), [group(error, groups[error]) for error in shown]


def read_flaky_tasks(scope: ReportScope) -> list[FlakyTask]:
    """Return the tasks that a retry within the same run mended, those with the most such runs first."""
    retry = tables.nodes.alias("retry")
    mended = select(retry.c.node_id).where(
        retry.c.run_id == _NODE.run_id,
        row_filter(
            retry.c.node_key == _NODE.node_key,
            or_(retry.c.map_key == _NODE.map_key, retry.c.map_key.is_(None) & _NODE.map_key.is_(None)),
            retry.c.attempt > _NODE.attempt,
            retry.c.status == "SUCCESS",
        ),
    )
    # The hash finds a retry without reading the run, but the first release's rows have none.
    by_hash = has_row(mended.where(retry.c.instance_hash == _NODE.instance_hash), retry)
    query = (
        select(_NODE.node_key, _NODE.pipeline_key, _NODE.node_name, _NODE.run_id, _NODE.duration_ms, _RUN.owner)
        # A failed attempt's failure has its id. The failures of its checks have others.
        .select_from(_WITH_RUN.join(tables.nodes, _NODE.node_id == _FAILURE.failure_id))
        .where(*_of_the_month(scope), or_(by_hash, _NODE.instance_hash.is_(None) & has_row(mended, retry)))
    )
    tries = defaultdict(list)
    for node_key, key, name, run_id, duration_ms, recorded in scope.connection.execute(query):
        if scope.is_selected(owner := scope.owner_of_run(key, recorded)):
            tries[node_key].append(_FailedTry(key, name, run_id, duration_ms, owner))
    flaky_runs = {key: len({one.run_id for one in own}) for key, own in tries.items()}
    shown = scope.cut("flaky_tasks", sorted(tries, key=lambda key: (-flaky_runs[key], tries[key][0].node_name, key)))
    ran = select(_NODE.node_key, func.count(_NODE.run_id.distinct())).where(_NODE.attempt > 0)
    ran = ran.where(*scope.during(_NODE.run_end_at)).group_by(_NODE.node_key)
    runs = dict(read_tuples_in(scope.connection, ran, _NODE.node_key, shown))
    names = scope.names(tries[key][0].pipeline_key for key in shown)
    return [
        FlakyTask(
            **vars(names[tries[key][0].pipeline_key]),
            owner=all_owners(one.owner for one in tries[key]),
            node_name=tries[key][0].node_name,
            runs=max(runs.get(key, 0), flaky_runs[key]),
            flaky_runs=flaky_runs[key],
            failed_tries=len(tries[key]),
            lost_ms=sum(one.duration_ms or 0 for one in tries[key]),
        )
        for key in shown
    ]


def _of_the_month(scope: ReportScope) -> list[Any]:
    return [*scope.during(_FAILURE.timestamp), *scope.conditions(tables.failures)]
