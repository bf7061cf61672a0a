"""Works out a month's report, on one snapshot of the store."""

from collections.abc import Iterator
from datetime import date, datetime

from sqlalchemy.engine import Connection

from pipeledger.common.collector import gc_paused
from pipeledger.model.formatting import scope_suffix
from pipeledger.model.times import start_of
from pipeledger.reports.monthly.costs import read_costs
from pipeledger.reports.monthly.failures import read_errors, read_flaky_tasks
from pipeledger.reports.monthly.incidents import read_incidents
from pipeledger.reports.monthly.model import MonthlyReport
from pipeledger.reports.monthly.scope import ReportScope
from pipeledger.reports.monthly.slas import read_slas
from pipeledger.reports.monthly.slowing import read_slowing
from pipeledger.reports.selection import Selection
from pipeledger.rules.monthly.months import month_after, window_of
from pipeledger.rules.slas.freshness import to_the_second
from pipeledger.store import tables
from pipeledger.store.projects import alerting_projects, load_projects

#: What each retention deletes, and the figures that rest on it.
_RETAINED = {
    "sla_history": ("SLA history", "SLAs and misses"),
    "alerts": ("alerts", "incidents and the causes of misses"),
    "failures": ("failures", "errors and flaky tasks"),
    "daily_stats": ("daily stats", "costs and trends"),
    "runs": ("runs", "queue times, the costs of assets and the causes of misses"),
    "nodes": ("task attempts", "queue times, flaky tasks and the costs of assets"),
    "metrics": ("writes", "the costs of assets"),
    "costs": ("imported bills", "the costs of queues and assets"),
}


@gc_paused()
def read_report(
    connection: Connection,
    within: Selection,
    month: date,
    now: datetime,
    limit: int | None = None,
    *,
    is_quick: bool = False,
) -> MonthlyReport:
    """Return the report of the month that has this first day. With a `limit`, each list has its worst rows only.

    `is_quick` also bounds how much it reads, and needs a `limit`.
    """
    window = window_of(month, now)
    scope = ReportScope(connection, within, window, now, limit, is_quick)
    scope.notes.extend(_retention_notes(scope))
    slas, (costs, owners) = read_slas(scope), read_costs(scope)
    (incidents, incidents_by_team), (failures, errors) = read_incidents(scope), read_errors(scope)
    return MonthlyReport(
        month=f"{month:%Y-%m}",
        starts_at=window.start,
        ends_at=to_the_second(window.end),
        is_partial=window.end < start_of(month_after(month)),
        generated_at=to_the_second(now),
        project=within.project,
        environment=within.environment,
        owner=within.owner,
        **vars(slas),
        incidents=incidents,
        incidents_by_team=incidents_by_team,
        failures=failures,
        errors=errors,
        flaky_tasks=read_flaky_tasks(scope),
        slowing=read_slowing(scope, owners),
        **vars(costs),
        notes=scope.notes,
        left_out=scope.left_out,
    )


def _retention_notes(scope: ReportScope) -> Iterator[str]:
    if scope.within.is_limited:
        pipeline = tables.pipelines
        own = pipeline.select().with_only_columns(pipeline.c.project, pipeline.c.environment).distinct()
        scopes = {(project, env) for project, env in scope.connection.execute(own.where(*scope.conditions(pipeline)))}
    else:
        scopes = {one for one in alerting_projects(scope.connection) if scope.within.has_scope(*one)}
    projects = load_projects(scope.connection, scopes)
    for kind, (rows, figures) in _RETAINED.items():
        horizons = {
            one: at for one, project in projects.items() if (at := project.kept_from(kind)) > scope.window.start
        }
        for at in sorted(set(horizons.values())):
            alike = sorted(one for one in horizons if horizons[one] == at)
            whose = "" if len(alike) == len(scopes) else "".join(scope_suffix(*one) or " (default)" for one in alike)
            part = "of this month" if at >= scope.window.end else f"from before {at:%Y-%m-%d}"
            yield f"Retention has removed the {rows} {part}{whose}, so {figures} are incomplete."
