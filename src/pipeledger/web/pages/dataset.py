"""One dataset's page."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response
from sqlalchemy.engine import Connection

from pipeledger.monitoring.troubles import current_troubles
from pipeledger.reports.alerts import AlertFilter, list_alerts
from pipeledger.reports.anomalies import list_anomalies
from pipeledger.reports.checks import checks_of_dataset, list_results
from pipeledger.reports.datasets import dataset_statuses
from pipeledger.reports.partition_grids import dataset_grid
from pipeledger.reports.profiles import dataset_profile
from pipeledger.reports.schemas import schema_history
from pipeledger.reports.selection import Selection
from pipeledger.reports.trends import read_days, total
from pipeledger.reports.troubles import visible
from pipeledger.reports.volumes import list_series, load_series
from pipeledger.reports.why_states import State, explain_state
from pipeledger.reports.writes import list_writes
from pipeledger.web.drawing.partitions import laid_out
from pipeledger.web.listing import export
from pipeledger.web.pages.datasets import NO_SUCH_DATASET
from pipeledger.web.rendering import page
from pipeledger.web.request_context import Context
from pipeledger.web.sections import SectionParams, Sections
from pipeledger.web.trend_charts import volume_chart

router = APIRouter()
_EXPORTED_WRITES = (
    *("observed_at", "kind", "pipeline_name", "node_name", "partition", "row_count", "byte_count"),
    *("period_end", "run_id"),
)
_FIRST_ROWS, _WRITE_ROWS, _FIRST_CHECKS = 5, 10, 10
_FIRST_SERIES, _SERIES, _FIRST_COLUMNS, _COLUMNS = 3, 10, 15, 1_000


@router.get("/datasets/{key}")
def dataset(
    context: Context, sections: SectionParams, key: str, check: Annotated[str, Query(max_length=5_000)] = ""
) -> Response:
    allowed, now = context.allowed, context.now
    profile = context.read(partial(dataset_profile, within=allowed, key=key))
    if profile is None:
        raise HTTPException(404, NO_SUCH_DATASET)
    if sections.listing.is_export:
        writes = sections.listing.fetch(lambda part: context.read(lambda db: list_writes(db, allowed, key, part)))
        return export("writes", _EXPORTED_WRITES, writes.rows)

    def read(connection: Connection) -> dict[str, Any]:
        only_this = Selection(pipeline_keys=frozenset(), dataset_keys=frozenset([key]))
        found = current_troubles(connection, now, {key}).found
        troubles = visible(connection, found, allowed)
        status = next(iter(dataset_statuses(connection, allowed, now, [key], with_gone=True, troubles=troubles)), None)
        grid = dataset_grid(connection, allowed, profile, next(iter(found), None), now, sections.since)
        alerts = partial(list_alerts, connection, allowed, wanted=AlertFilter(is_open=True, subject_keys=(key,)))
        anomalies = partial(list_anomalies, connection, Selection(), dataset_key=key)
        return {
            "status": status,
            "troubles": troubles,
            "month": total(read_days(connection, only_this, now.date())),
            "why": status and explain_state(connection, key, State.of_dataset(status), allowed, now),
            "alerts": sections.fetch("alerts", alerts, _FIRST_ROWS),
            "anomalies": sections.fetch("anomalies", anomalies, _FIRST_ROWS),
            "writes": sections.fetch("", partial(list_writes, connection, allowed, key), _WRITE_ROWS),
            "period_names": {cell.period_end: cell.period for cell in grid.cells if cell.period} if grid else {},
            **laid_out(grid, sections),
            **_checks(connection, sections, key, check),
            **_volumes(connection, sections, key),
            **_schema(connection, sections, key),
        }

    return page(context, "dataset.html", profile=profile, sections=sections, **context.read(read))


def _checks(connection: Connection, sections: Sections, key: str, name: str) -> dict[str, Any]:
    found, results = checks_of_dataset(connection, key), partial(list_results, connection, key, name=name)
    return {
        "checks": sections.page_of("checks", found.checks, _FIRST_CHECKS),
        "failing_checks": sum(not one.current.passed for one in found.checks),
        "checks_since": found.since,
        "chosen_check": name,
        "results": sections.fetch("results", results, _FIRST_ROWS) if sections.chosen == "results" else None,
    }


def _volumes(connection: Connection, sections: Sections, key: str) -> dict[str, Any]:
    found = list_series(connection, key)
    chosen = sections.page_of("volumes", found.keys, _FIRST_SERIES, _SERIES)
    series = load_series(connection, key, chosen.rows, found.since)
    leading = series[:1] if not chosen.skipped else load_series(connection, key, found.keys[:1], found.since)
    return {
        "series": chosen,
        "volumes": [(one, volume_chart(one.loads)) for one in series],
        "volumes_since": found.since,
        "leading_load": leading[0].last if leading else None,
    }


def _schema(connection: Connection, sections: Sections, key: str) -> dict[str, Any]:
    if (schema := schema_history(connection, key)) is None:
        return {"schema": None}
    return {
        "schema": schema,
        "columns": sections.page_of("columns", schema.columns, _FIRST_COLUMNS, _COLUMNS),
        "versions": sections.page_of("versions", schema.versions, _FIRST_ROWS),
    }
