"""The read API. It returns the same records that the commands print as JSON."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Annotated, Literal, TypeVar

from fastapi import APIRouter, Depends, HTTPException, Query
from sqlalchemy.engine import Connection

from pipeledger.lineage.graph import Direction, Walk, walk
from pipeledger.lineage.lookup import find_dataset
from pipeledger.lineage.queries import find_column_gaps, find_column_lineage
from pipeledger.model.errors import ConfigError, UnknownNameError
from pipeledger.model.repairs import RepairRequest
from pipeledger.model.results import LineageColumn, LineageDataset, PartitionStatus, RepairPlan, SlaStatus
from pipeledger.model.times import as_utc
from pipeledger.reports import runs
from pipeledger.reports.alerts import AlertFilter, AlertRecord, list_alerts
from pipeledger.reports.anomalies import AnomalyRecord, list_anomalies
from pipeledger.reports.datasets import DatasetStatus, dataset_statuses
from pipeledger.reports.monthly.model import MonthlyReport
from pipeledger.reports.names import find_subject, select_pipeline
from pipeledger.reports.owners import find_owner
from pipeledger.reports.pipelines import PipelineStatus, pipeline_statuses
from pipeledger.reports.repairs import list_partitions
from pipeledger.reports.status import Status, read_status
from pipeledger.reports.why import Explanation
from pipeledger.reports.why_data import explain_fully
from pipeledger.rules.repair.facts import MISSING
from pipeledger.store.records import Slice
from pipeledger.web.monthly import month_in, report_of
from pipeledger.web.request_context import Context, RequestContext

router = APIRouter(prefix="/api/v1", tags=["Reports"])
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class RunDetail:
    run: runs.RunRecord
    attempts: list[runs.AttemptRecord]


async def _part(
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100, offset: Annotated[int, Query(ge=0, le=10**9)] = 0
) -> Slice:
    return Slice(limit, offset)


async def _since(since: datetime | None = None) -> datetime | None:
    if since and not 1 < since.year < 9_000:
        raise HTTPException(422, "since is out of range.")
    return since and as_utc(since)


def _known_owner(
    context: Context, owner: Annotated[str | None, Query(description="Only what this owner has, or shares.")] = None
) -> None:
    if owner:
        _read_or_404(context, partial(find_owner, typed=owner))


BY_OWNER = Depends(_known_owner)
Part = Annotated[Slice, Depends(_part)]
Since = Annotated[datetime | None, Depends(_since)]
Depth = Annotated[int | None, Query(ge=1)]


@router.get("/status", dependencies=[BY_OWNER])
def status(context: Context) -> Status:
    """How every pipeline and dataset SLA stands, worst first, and what is wrong with the ledger itself."""
    return context.read(partial(read_status, settings=context.settings, within=context.within, now=context.now))


@router.get("/pipelines", dependencies=[BY_OWNER])
def pipelines(context: Context, part: Part) -> list[PipelineStatus]:
    return context.read(partial(pipeline_statuses, within=context.within, now=context.now))[part.offset :][: part.limit]


@router.get("/datasets", dependencies=[BY_OWNER])
def datasets(context: Context, part: Part) -> list[DatasetStatus]:
    return context.read(partial(dataset_statuses, within=context.within, now=context.now))[part.offset :][: part.limit]


@router.get("/runs", dependencies=[BY_OWNER])
def list_runs(
    context: Context,
    part: Part,
    since: Since,
    pipeline: str | None = None,
    status: Literal["SUCCESS", "FAILURE"] | None = None,
) -> list[runs.RunRecord]:
    """Newest first."""
    found = _read_or_404(
        context,
        lambda db: runs.list_runs(db, select_pipeline(db, context.within, pipeline), part, status=status, since=since),
    )
    return context.read(partial(runs.with_written_partitions, runs=found))


@router.get("/runs/{run_id}")
def run(context: Context, part: Part, run_id: str) -> RunDetail:
    if (found := context.read(partial(runs.find_run, within=context.within, run_id=run_id))) is None:
        raise HTTPException(404, "There is no such run.")
    (found,) = context.read(partial(runs.with_written_partitions, runs=[found]))
    return RunDetail(found, context.read(partial(runs.list_attempts, run=found, part=part)))


@router.get("/failures", dependencies=[BY_OWNER])
def failures(context: Context, part: Part, since: Since, pipeline: str | None = None) -> list[runs.FailureRecord]:
    return _read_or_404(
        context, lambda db: runs.list_failures(db, select_pipeline(db, context.within, pipeline), part, since=since)
    )


@router.get("/alerts", dependencies=[BY_OWNER])
def alerts(
    context: Context, part: Part, since: Since, is_open: bool | None = None, kind: str | None = None
) -> list[AlertRecord]:
    return context.read(
        partial(list_alerts, within=context.within, part=part, wanted=AlertFilter(is_open, kind, since))
    )


@router.get("/anomalies", dependencies=[BY_OWNER])
def anomalies(context: Context, part: Part, since: Since) -> list[AnomalyRecord]:
    return context.read(partial(list_anomalies, within=context.within, part=part, since=since))


@router.get("/report", dependencies=[BY_OWNER])
def report(
    context: Context, month: Annotated[str | None, Query(description="Such as 2026-11. Default: last month.")] = None
) -> MonthlyReport:
    """A month's SLAs, misses, incidents, errors, trends and costs, with every row."""
    return report_of(context, month_in(month, context), None)


@router.get("/slas", dependencies=[BY_OWNER])
def slas(context: Context) -> list[SlaStatus]:
    """Every SLA, judged from the facts, soonest due first."""
    found, within = context.backend.freshness(), context.within
    return [sla for sla in found if within.has_scope(sla.project, sla.environment) and within.has_owner(sla.owner)]


@router.get("/why")
def why(context: Context, name: str) -> Explanation:
    """The first thing upstream of a pipeline or dataset that is wrong."""
    return _read_or_404(
        context,
        lambda db: explain_fully(
            db, find_subject(db, name, context.within, prefers_dataset=True).key, context.allowed, context.now
        ),
    )


@router.get("/partitions")
def partitions(context: Context, name: str, since: Since, missing: bool = False) -> list[PartitionStatus]:
    """The state of each partition of a dataset or a pipeline, oldest first."""
    query = partial(list_partitions, name=name, within=context.within, now=context.now, since=since)
    return [one for one in _read_or_404(context, query) if one.state == MISSING or not missing]


@router.get("/repair")
def repair(context: Context, since: Since, name: str | None = None, incident: int | None = None) -> RepairPlan:
    """The reruns that repair a dataset, a pipeline or an incident, in order."""
    try:
        with unknown_as_404():
            return context.backend.repair(RepairRequest(name, incident, since, context.project, context.env))
    except ConfigError as error:
        raise HTTPException(422, str(error)) from None


@router.get("/lineage")
def lineage(context: Context, dataset: str, direction: Direction = "upstream", depth: Depth = None) -> Walk:
    return _read_or_404(context, lambda db: walk(db, [find_dataset(db, dataset, context.env).key], direction, depth))


@router.get("/lineage/columns")
def column_lineage(
    context: Context,
    dataset: str,
    column: str,
    direction: Direction = "upstream",
    depth: Depth = None,
    indirect: bool | None = None,
) -> list[LineageColumn]:
    query = partial(
        find_column_lineage, name=dataset, column=column, direction=direction, depth=depth, indirect=indirect
    )
    return _read_or_404(context, lambda db: query(db, context.env))


@router.get("/lineage/column-gaps")
def column_gaps(
    context: Context,
    dataset: str,
    column: str,
    direction: Direction = "upstream",
    depth: Depth = None,
    indirect: bool | None = None,
) -> list[LineageDataset]:
    """The tables at which a column's trail ends only because they have no column lineage."""
    query = partial(find_column_gaps, name=dataset, column=column, direction=direction, depth=depth, indirect=indirect)
    return _read_or_404(context, lambda db: query(db, context.env))


def _read_or_404(context: RequestContext, work: Callable[[Connection], _Result]) -> _Result:
    with unknown_as_404():
        return context.read(work)


@contextmanager
def unknown_as_404() -> Iterator[None]:
    try:
        yield
    except UnknownNameError as error:
        raise HTTPException(404, str(error)) from None
