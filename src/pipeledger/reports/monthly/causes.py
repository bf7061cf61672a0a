"""The cause of each miss: its alert's, or else what the runs of the time show."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta

from sqlalchemy import and_, func, or_, select

from pipeledger.common.batching import chunks
from pipeledger.model.formatting import as_sentence
from pipeledger.monitoring.causes.dependencies import load_graph_above
from pipeledger.reports.monthly.miss_alerts import told_of
from pipeledger.reports.monthly.model import Named
from pipeledger.reports.monthly.scope import ReportScope
from pipeledger.rules.incidents.model import PIPELINE
from pipeledger.rules.monthly.causes import ALERT, UNKNOWN, Cause, PastRun, cause_of
from pipeledger.rules.slas.compliance import Miss, Span
from pipeledger.store import tables
from pipeledger.store.projects import load_projects
from pipeledger.store.records import read_tuples_in

_RUN, _ACTIVE = tables.runs.c, tables.active_runs.c
_STARTED_AT = func.coalesce(_RUN.run_start_at, _RUN.run_end_at)
#: How far back a miss with no earlier refresh is looked into, and how long a run may take and still be its cause.
_REACH = timedelta(days=7)
_RANGES_AT_ONCE = 100
_HIDDEN = Cause(UNKNOWN, "It waited for something that you may not see.")


def explain_misses(scope: ReportScope, misses: Sequence[tuple[Named, Miss]]) -> list[tuple[Cause, int | None]]:
    """Return each miss's cause, and the number of its incident."""
    told, causes = told_of(scope, misses), {}
    for place, (_, last_cause, fault) in told.items():
        if text := fault if misses[place][1].ended_at else last_cause:
            causes[place] = Cause(ALERT, text)
    rest = {place: pair for place, pair in enumerate(misses) if place not in causes}
    for place, cause in zip(rest, _from_facts(scope, list(rest.values())), strict=True):
        said = told[place].last_cause if place in told else None
        causes[place] = Cause(ALERT, f"{as_sentence(cause.text)} Its alert last said: {said}") if said else cause
    return [(causes[place], told[place].incident if place in told else None) for place in range(len(misses))]


def _from_facts(scope: ReportScope, misses: Sequence[tuple[Named, Miss]]) -> Iterator[Cause]:
    if not misses:
        return
    subjects = {one.subject_key: one for one, _ in misses}
    graph = load_graph_above(scope.connection, *subjects)
    projects = load_projects(scope.connection, {(one.project, one.environment) for one, _ in misses})
    writers = {
        key: {key} if one.subject_type == PIPELINE else graph.upstream.get(key, set()) & graph.pipelines
        for key, one in subjects.items()
    }
    spans = [(miss.refreshed_at or miss.began_at - _REACH, miss.began_at) for _, miss in misses]
    failures = _failure_times(scope, min(start for start, _ in spans), graph.pipelines & {*graph.downstream})
    below = {key: graph.descendants([key]) for key in failures}
    suspects = [
        {key for key, times in failures.items() if one.subject_key in below[key] and _has_any(times, span)}
        - writers[one.subject_key]
        for (one, _), span in zip(misses, spans, strict=True)
    ]
    wanted = zip(misses, spans, suspects, strict=True)
    runs = _runs(scope, ((key, span) for (one, _), span, more in wanted for key in writers[one.subject_key] | more))
    for (one, miss), span, upstream in zip(misses, spans, suspects, strict=True):
        is_other, own = one.subject_type != PIPELINE, writers[one.subject_key]
        # The run that last wrote a dataset ends after that write.
        ran = [run for run in _begun(runs, own, span) if not is_other or run.started_at >= span[0]]
        cause = cause_of(miss, ran, _begun(runs, upstream, span), is_other=is_other)
        if cause.run:
            yield cause if scope.within.has_pipeline(cause.run.pipeline_key) else _HIDDEN
        elif span[0] < projects[one.project, one.environment].kept_from("runs"):
            yield Cause(UNKNOWN, "Unknown. Retention has removed the runs of that time.")
        else:
            yield cause if own else Cause(UNKNOWN, "Unknown. No pipeline is known to write it.")


def _has_any(times: Sequence[datetime], span: Span) -> bool:
    return bisect_right(times, span[0]) < bisect_right(times, span[1])


def _begun(runs: Mapping[str, Collection[PastRun]], keys: Iterable[str], span: Span) -> list[PastRun]:
    own = (run for key in keys for run in runs.get(key, ()))
    return [run for run in own if run.started_at <= span[1] and (run.ended_at or run.started_at) > span[0]]


def _failure_times(scope: ReportScope, since: datetime, keys: Collection[str]) -> dict[str, list[datetime]]:
    query = select(_RUN.pipeline_key, _RUN.run_end_at).where(
        _RUN.status == "FAILURE", _RUN.run_end_at > since, _RUN.run_end_at < scope.window.end
    )
    found = defaultdict(list)
    for key, at in sorted(read_tuples_in(scope.connection, query, _RUN.pipeline_key, keys)):
        found[key].append(at)
    return found


def _runs(scope: ReportScope, wanted: Iterable[tuple[str, Span]]) -> dict[str, set[PastRun]]:
    """Return the runs of each pipeline that ended after a span began, and started before it ended."""
    found: dict[str, set[PastRun]] = defaultdict(set)
    ranges = set(wanted)
    columns = _RUN.run_id, _RUN.pipeline_key, _RUN.pipeline_name, _STARTED_AT, _RUN.run_end_at
    for chunk in chunks(ranges, _RANGES_AT_ONCE):
        conditions = (
            and_(_RUN.pipeline_key == key, _RUN.run_end_at.between(start, end + _REACH), end >= _STARTED_AT)
            for key, (start, end) in chunk
        )
        query = select(*columns, _RUN.status, _RUN.error_summary).where(or_(*conditions))
        for run_id, key, name, started_at, ended_at, status, error in scope.connection.execute(query):
            found[key].add(PastRun(run_id, key, name, started_at, ended_at, status == "FAILURE" or bool(error), error))
    active = select(_ACTIVE.run_id, _ACTIVE.pipeline_key, _ACTIVE.pipeline_name, _ACTIVE.run_start_at)
    keys = {key for key, _ in ranges}
    for run_id, key, name, started_at in read_tuples_in(scope.connection, active, _ACTIVE.pipeline_key, keys):
        found[key].add(PastRun(run_id, key, name, started_at, None, False, None))
    return found
