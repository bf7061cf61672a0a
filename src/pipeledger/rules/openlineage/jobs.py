"""Merges the events of one OpenLineage run."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from datetime import datetime
from operator import attrgetter
from typing import Any

from pipeledger.model.details import combine
from pipeledger.model.events import AirflowContext, Ancestor, Detail, Failure, LineageReported
from pipeledger.model.times import EARLIEST

# Orders the events of one instant, so that a tie between two ends goes to failure.
_STATES = ("START", "RUNNING", "OTHER", "COMPLETE", "ABORT", "FAIL")
_ENDS = ("COMPLETE", "ABORT", "FAIL")

#: A run's id, and its parent's or "".
JobId = tuple[str, str]


@dataclass(frozen=True, eq=False)
class Job:
    """One run under one parent."""

    run_id: str
    name: str
    parent: Ancestor | None
    root: Ancestor | None
    first_at: datetime
    last_at: datetime
    started_at: datetime | None
    #: COMPLETE, ABORT or FAIL. None while it has not ended.
    ending: str | None
    ended_at: datetime | None
    #: Each output names its own inputs.
    detail: Detail
    failure: Failure | None
    period_end: datetime | None
    owner: str | None
    url: str | None
    airflow: AirflowContext | None
    source: str

    @property
    def id(self) -> JobId:
        return self.run_id, self.parent.run_id if self.parent else ""

    @property
    def failed_at(self) -> datetime | None:
        return None if self.ending == "COMPLETE" else self.ended_at

    @property
    def is_airflow_task(self) -> bool:
        return self.airflow is not None and self.airflow.role == "task" and self.parent is not None

    @property
    def is_airflow_dag(self) -> bool:
        return self.airflow is not None and self.airflow.role == "dag"


def worth_keeping(reports: Iterable[LineageReported]) -> tuple[LineageReported, ...]:
    """Keep the first and last of events that differ only in time and counts, which a stream sends without limit."""
    ordered = _in_order(set(reports))
    if len(ordered) <= 2:
        return tuple(ordered)
    alike = defaultdict(list)
    for report in ordered:
        outputs = tuple(
            replace(output, rows=output.rows is not None, byte_count=output.byte_count is not None)
            for output in report.detail.outputs
        )
        alike[replace(report, at=EARLIEST, detail=replace(report.detail, outputs=outputs))].append(report)
    return tuple(_in_order({report for group in alike.values() for report in (group[0], group[-1])}))


def jobs_from(reports: Iterable[LineageReported]) -> list[Job]:
    """Return the jobs in the order of their first events."""
    runs: dict[str, dict[str | None, list[LineageReported]]] = defaultdict(lambda: defaultdict(list))
    for report in _in_order(reports):
        runs[report.run_id][report.parent.run_id if report.parent else None].append(report)
    jobs = []
    for by_parent in runs.values():
        # Not every producer repeats the parent in each event.
        orphans = by_parent.pop(None, []) if len(by_parent) > 1 else []
        groups = list(by_parent.values())
        targets = [next((one for one in reversed(groups) if one[0].at <= orphan.at), groups[0]) for orphan in orphans]
        for target, orphan in zip(targets, orphans, strict=True):
            target.append(orphan)
        jobs += [_job(_in_order(group) if orphans else group) for group in groups]
    return by_first_event(jobs)


def by_first_event(jobs: Iterable[Job]) -> list[Job]:
    return sorted(jobs, key=lambda job: (job.first_at, job.id))


def _in_order(reports: Iterable[LineageReported]) -> list[LineageReported]:
    def rank(report: LineageReported) -> tuple[Any, ...]:
        return report.at, _STATES.index(report.state), report.run_id

    ordered = sorted(reports, key=rank)
    has_ties = len(set(map(rank, ordered))) < len(ordered)
    return sorted(ordered, key=lambda report: (rank(report), repr(report))) if has_ties else ordered


def _job(reports: Sequence[LineageReported]) -> Job:
    def newest(name: str) -> Any:
        return next(filter(None, map(attrgetter(name), reversed(reports))), None)

    end = next((report for report in reversed(reports) if report.state in _ENDS), None)
    return Job(
        reports[0].run_id,
        newest("job_name"),
        newest("parent"),
        newest("root"),
        reports[0].at,
        reports[-1].at,
        next((report.at for report in reports if report.state == "START"), None),
        end.state if end else None,
        end.at if end else None,
        _accumulated(reports),
        newest("failure"),
        newest("period_end"),
        newest("owner"),
        newest("url"),
        _context([report.airflow for report in reports if report.airflow]),
        next((one for one in reports if one.orchestrator == "airflow"), reports[0]).source,
    )


def _accumulated(reports: Sequence[LineageReported]) -> Detail:
    detail = combine(report.detail for report in reports)
    # Only some of a run's events may say that its output is a drop.
    dropped = {output.dataset for output in detail.outputs if output.kind == "drop"}
    outputs = [one for one in detail.outputs if one.kind == "drop" or one.dataset not in dropped]
    return replace(detail, outputs=tuple(replace(output, inputs=detail.inputs) for output in outputs))


def _context(contexts: Sequence[AirflowContext]) -> AirflowContext | None:
    """Merge contexts, keeping each field's first value: Airflow 2 increments the try number before a task ends."""
    if not contexts:
        return None
    values: dict[str, Any] = {}
    for name in (field.name for field in fields(AirflowContext)):
        known = [value for context in contexts if (value := getattr(context, name)) is not None]
        values[name] = known[-1 if name == "task_states" else 0] if known else None
    values["role"] = max(context.role for context in contexts)
    return AirflowContext(**values)
