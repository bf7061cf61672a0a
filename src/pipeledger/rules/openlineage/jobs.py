"""Merges the events of one OpenLineage run."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from datetime import datetime
from operator import attrgetter
from typing import Any

from pipeledger.model.details import combine
from pipeledger.model.events import CANCELLED, AirflowContext, Ancestor, Detail, Failure, JobType, LineageReported
from pipeledger.model.times import EARLIEST
from pipeledger.rules.openlineage.streams import telling_counts, with_progress

# Orders the events of one instant, so that a tie between two ends goes to failure.
_STATES = ("START", "RUNNING", "OTHER", "COMPLETE", "ABORT", "FAIL")
_NATIVE_STATUSES = {"COMPLETE": "success", "FAIL": "failed", "ABORT": CANCELLED}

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
    namespace: str | None
    job_type: JobType | None
    #: It is an application that ended COMPLETE, and failed all the same.
    has_failed_child: bool = False

    @property
    def id(self) -> JobId:
        return self.run_id, self.parent.run_id if self.parent else ""

    @property
    def native_status(self) -> str | None:
        if self.ending == "ABORT" and self.job_type in ("dbt node", "dbt test"):
            return "skipped"
        return "failed" if self.has_failed_child else _NATIVE_STATUSES.get(self.ending or "")

    @property
    def failed_at(self) -> datetime | None:
        return None if self.native_status in ("success", "skipped") else self.ended_at

    @property
    def outermost(self) -> Ancestor:
        """The highest run that its events name."""
        return self.root or self.parent or Ancestor(self.run_id, self.name, self.namespace)

    @property
    def is_completed_application(self) -> bool:
        return self.job_type == "application" and self.ending == "COMPLETE"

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
        alike[_without_numbers(report)].append(report)
    ends = {report for group in alike.values() for report in (group[0], group[-1])}
    return tuple(_in_order(ends | telling_counts(ordered)))


def _without_numbers(report: LineageReported) -> LineageReported:
    detail = report.detail
    outputs = (replace(one, rows=one.rows is not None, byte_count=one.byte_count is not None) for one in detail.outputs)
    checks = (check._replace(detail=None) for check in detail.checks)
    return replace(
        report,
        at=EARLIEST,
        period_end=report.period_end and EARLIEST,
        checkpoints=report.checkpoints is not None,
        detail=replace(detail, outputs=tuple(outputs), checks=tuple(checks), failed_checks=()),
    )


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

    airflow = _context([report.airflow for report in reports if report.airflow])
    end, name, job_type = _end(reports, may_be_marked=airflow is not None), reports[-1].job_name, newest("job_type")
    return Job(
        reports[0].run_id,
        name,
        newest("parent"),
        newest("root"),
        reports[0].at,
        reports[-1].at,
        next((report.at for report in reports if report.state == "START"), None),
        end.state if end else None,
        end.at if end else None,
        _progressed(_accumulated(reports), reports, job_type, end),
        newest("failure"),
        newest("period_end"),
        newest("owner"),
        newest("url"),
        airflow,
        next((one for one in reports if one.orchestrator == "airflow"), reports[0]).source,
        next((one.job_namespace for one in reversed(reports) if one.job_namespace and one.job_name == name), None),
        job_type,
    )


def _end(reports: Sequence[LineageReported], *, may_be_marked: bool) -> LineageReported | None:
    """Return the event that decides how a run ended.

    Spark follows a FAIL with a COMPLETE, which undoes nothing. One does after a new START, and in Airflow, where
    a person can mark a failed run a success.
    """
    end, has_restarted = None, False
    for report in reports:
        if report.state == "START":
            has_restarted = True
        elif report.state in _NATIVE_STATUSES:
            is_failed = end is not None and end.state != "COMPLETE"
            if report.state != "COMPLETE" or not is_failed or has_restarted or may_be_marked:
                end, has_restarted = report, False
    return end


def _progressed(
    detail: Detail, reports: Sequence[LineageReported], job_type: JobType | None, end: LineageReported | None
) -> Detail:
    if job_type == "stream":
        return with_progress(detail, reports, needs_counts=False)
    # Spark gives each micro-batch a run, which is RUNNING before it has written anything.
    if job_type == "micro-batch" and not (end and end.state == "COMPLETE"):
        return with_progress(detail, [one for one in reports if not end or one.at < end.at], needs_counts=True)
    return detail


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
