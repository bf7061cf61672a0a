"""The read API. It answers with the records that the commands print as JSON."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Annotated, Literal, TypeVar

from fastapi import APIRouter, Depends, HTTPException, Query
from sqlalchemy.engine import Connection

from pipeledger.lineage.graph import Direction, Walk, walk
from pipeledger.lineage.lookup import find_dataset
from pipeledger.lineage.queries import reach_columns
from pipeledger.model.errors import UnknownNameError
from pipeledger.model.results import LineageColumn, SlaStatus
from pipeledger.model.times import as_utc
from pipeledger.reports import runs
from pipeledger.reports.alerts import AlertFilter, AlertRecord, list_alerts
from pipeledger.reports.anomalies import AnomalyRecord, list_anomalies
from pipeledger.reports.datasets import DatasetStatus, dataset_statuses
from pipeledger.reports.names import find_subject, narrowed
from pipeledger.reports.pipelines import PipelineStatus, pipeline_statuses
from pipeledger.reports.status import Status, read_status
from pipeledger.reports.why import Explanation, explain
from pipeledger.store.records import Slice
from pipeledger.web.request_context import Visit, Visiting

router = APIRouter(prefix="/api/v1", tags=["Reports"])
_Answer = TypeVar("_Answer")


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


Part = Annotated[Slice, Depends(_part)]
Since = Annotated[datetime | None, Depends(_since)]
Depth = Annotated[int | None, Query(ge=1)]


@router.get("/status")
def status(visit: Visiting) -> Status:
    """How every pipeline and dataset SLA stands, worst first, and what is wrong with the ledger itself."""
    return visit.read(partial(read_status, settings=visit.settings, within=visit.within, now=visit.now))


@router.get("/pipelines")
def pipelines(visit: Visiting, part: Part) -> list[PipelineStatus]:
    return visit.read(partial(pipeline_statuses, within=visit.within, now=visit.now))[part.offset :][: part.limit]


@router.get("/datasets")
def datasets(visit: Visiting, part: Part) -> list[DatasetStatus]:
    return visit.read(partial(dataset_statuses, within=visit.within, now=visit.now))[part.offset :][: part.limit]


@router.get("/runs")
def list_runs(
    visit: Visiting,
    part: Part,
    since: Since,
    pipeline: str | None = None,
    status: Literal["SUCCESS", "FAILURE"] | None = None,
) -> list[runs.RunRecord]:
    """Newest first."""
    return _by_name(
        visit, lambda db: runs.list_runs(db, narrowed(db, visit.within, pipeline), part, status=status, since=since)
    )


@router.get("/runs/{run_id}")
def run(visit: Visiting, part: Part, run_id: str) -> RunDetail:
    if (found := visit.read(partial(runs.find_run, within=visit.within, run_id=run_id))) is None:
        raise HTTPException(404, "There is no such run.")
    return RunDetail(found, visit.read(partial(runs.list_attempts, run=found, part=part)))


@router.get("/failures")
def failures(visit: Visiting, part: Part, since: Since, pipeline: str | None = None) -> list[runs.FailureRecord]:
    return _by_name(visit, lambda db: runs.list_failures(db, narrowed(db, visit.within, pipeline), part, since=since))


@router.get("/alerts")
def alerts(
    visit: Visiting, part: Part, since: Since, is_open: bool | None = None, kind: str | None = None
) -> list[AlertRecord]:
    return visit.read(partial(list_alerts, within=visit.within, part=part, wanted=AlertFilter(is_open, kind, since)))


@router.get("/anomalies")
def anomalies(visit: Visiting, part: Part, since: Since) -> list[AnomalyRecord]:
    return visit.read(partial(list_anomalies, within=visit.within, part=part, since=since))


@router.get("/slas")
def slas(visit: Visiting) -> list[SlaStatus]:
    """Every SLA, judged from the facts, soonest due first."""
    found = visit.backend.freshness()
    return [one for one in found if visit.project in (None, one.project) and visit.env in (None, one.environment)]


@router.get("/why")
def why(visit: Visiting, name: str) -> Explanation:
    """The first thing upstream of a pipeline or dataset that is wrong."""
    return _by_name(
        visit, lambda db: explain(db, find_subject(db, name, visit.within, prefers_dataset=True).key, visit.now)
    )


@router.get("/lineage")
def lineage(visit: Visiting, dataset: str, direction: Direction = "upstream", depth: Depth = None) -> Walk:
    return _by_name(visit, lambda db: walk(db, [find_dataset(db, dataset, visit.env).key], direction, depth))


@router.get("/lineage/columns")
def column_lineage(
    visit: Visiting,
    dataset: str,
    column: str,
    direction: Direction = "upstream",
    depth: Depth = None,
    indirect: bool = False,
) -> list[LineageColumn]:
    question = partial(reach_columns, name=dataset, column=column, direction=direction, depth=depth, indirect=indirect)
    return _by_name(visit, lambda db: question(db, visit.env))


def _by_name(visit: Visit, work: Callable[[Connection], _Answer]) -> _Answer:
    try:
        return visit.read(work)
    except UnknownNameError as error:
        raise HTTPException(404, str(error)) from None
