"""Translates one Dagster run into events."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import dagster as dg
from dagster import DagsterEventType as Kind
from dagster import DagsterRunStatus as Status

from pipeledger.model.dbt import OTHER_FAILED, TEST_FAILED, with_dbt_error
from pipeledger.model.declarations import Declaration
from pipeledger.model.events import (
    CANCELLED,
    AttemptReported,
    Detail,
    Event,
    Failure,
    Outcome,
    Output,
    PipelineDeclared,
    RunFinished,
    RunStarted,
    RunType,
)
from pipeledger.model.failures import failure_from_text
from pipeledger.model.ids import PipelineId, RunKey
from pipeledger.model.times import latest
from pipeledger_dagster import steps
from pipeledger_dagster.asset_events import DATASET_EVENTS, detail_from
from pipeledger_dagster.catalog import RepoCatalog, is_ad_hoc
from pipeledger_dagster.checks import crashed_checks
from pipeledger_dagster.cursor import RunningStep
from pipeledger_dagster.dbt_events import with_dbt_events, with_dbt_reports, with_failed_models, with_quoted_errors
from pipeledger_dagster.dbt_projects import is_built_by_dbt
from pipeledger_dagster.declarations import job_declaration, selection_declaration, step_limit
from pipeledger_dagster.failed_outputs import failed_outputs, skipped_outputs
from pipeledger_dagster.failures import failure_from_error
from pipeledger_dagster.links import step_url
from pipeledger_dagster.op_reports import declarations_in, is_throttled, reports_in, with_reports
from pipeledger_dagster.partitions import is_range, partition_of, range_of
from pipeledger_dagster.periods import period_end
from pipeledger_dagster.plans import Plan, join_step_key
from pipeledger_dagster.steps import StepAttempt, event_in, time_of

RUN_ENDS = {Kind.RUN_SUCCESS, Kind.RUN_FAILURE, Kind.RUN_CANCELED}
#: The events that a run is read from. A plan with dynamic steps needs STEP_OUTPUT too.
RUN_EVENTS = {
    *RUN_ENDS,
    *steps.STARTS,
    *steps.ENDS,
    *DATASET_EVENTS,
    Kind.ASSET_CHECK_EVALUATION,
    Kind.ENGINE_EVENT,
    Kind.RESOURCE_INIT_FAILURE,
}
FINISHED = {Status.SUCCESS: "success", Status.FAILURE: "failure", Status.CANCELED: CANCELLED}
# Dagster 1.13.26 added SUSPENDED.
RUNNING = tuple(status for status in Status if status.name in ("STARTED", "CANCELING", "SUSPENDED"))

_TRIGGERS = ("dagster/sensor_name", "dagster/auto_materialize", "dagster/from_automation_condition")
# When a run is read twice, the later timestamp wins. This offset makes the more complete read the later one.
_TIE_BREAK = timedelta(microseconds=1)


@dataclass(frozen=True)
class RunLog:
    """Everything that Dagster stores about a run."""

    record: dg.RunRecord
    plan: Plan
    #: None if they could not be read.
    events: Sequence[dg.EventLogRecord] | None
    problem: Exception | None = None
    #: The ids of the observations that found a new data version.
    new_versions: Collection[int] = ()
    #: Adds the output of a step's attempt to its failure, where that needs it.
    with_output: Callable[[Failure, str, StepAttempt], Failure] = lambda failure, step_key, attempt: failure

    @property
    def run(self) -> dg.DagsterRun:
        return self.record.dagster_run

    @property
    def assets(self) -> frozenset[dg.AssetKey]:
        selected = self.run.asset_selection
        return self.plan.assets if selected is None else frozenset(selected)


@dataclass(frozen=True)
class TranslatedRun:
    events: list[Event]
    #: The run may still get events, although it has ended.
    may_grow: bool = False
    running_steps: Sequence[RunningStep] = ()


def read_run(log: RunLog, pipeline: PipelineId, catalog: RepoCatalog, url: str | None, after_id: int) -> TranslatedRun:
    """Translate a run. While it is in flight, events up to `after_id` are left out."""
    run, record = log.run, log.record
    key = RunKey(pipeline, "dagster", run.run_id)
    started_at = time_of(record.start_time) if record.start_time else None
    attempts = steps.sort_into_attempts(log.events or ())
    run_type, period = run_type_of(run), _period_end(log, catalog)
    offset = _TIE_BREAK * ((log.events is not None) + _is_defined(log, catalog))
    part, first = partition_of(run), run.root_run_id
    started = [RunStarted(key, started_at, run_type, period, url, partition=part, rerun_of=first)] if started_at else []
    declared = declarations_in(one for one in log.events or () if run.status in FINISHED or one.storage_id > after_id)
    if run.status not in FINISHED:
        so_far = _reports(log, key, attempts, catalog, url, offset, after_id)
        return TranslatedRun([*started, *declared, *so_far], running_steps=_running_steps(log, attempts, catalog))

    endings = [entry for entry in log.events or () if event_in(entry).event_type in RUN_ENDS]
    ended_at = time_of(record.end_time or (endings[-1].timestamp if endings else record.update_timestamp.timestamp()))
    was_cut_short = any(group[-1].status is None for group in attempts.values())
    # With no end event, the log was purged, so a step's missing events mean nothing.
    if endings:
        steps.complete(attempts, log.plan, ended_at, is_cancelled=run.status == Status.CANCELED)
    declaration, has_failed = _declaration(log, catalog), run.status == Status.FAILURE
    unwritten = failed_outputs(run, log.plan, log.events or (), attempts, catalog, ended_at) if has_failed else ()
    reports = list(_reports(log, key, attempts, catalog, url, offset, 0, ended_at, unwritten))
    # What else such a step did not write, dbt only skipped.
    told = {one.node_name for one in reports if _has_named_its_tables(one)}
    failed = tuple(pair for pair in unwritten if pair[0] not in told)
    skipped = (
        skipped_outputs(run, log.plan, log.events, catalog, (one for _, one in failed))
        if has_failed and log.events
        else ()
    )
    finished = RunFinished(
        key,
        "SUCCESS" if run.status == Status.SUCCESS else "FAILURE",
        FINISHED[run.status],
        started_at,
        ended_at,
        ended_at + offset,
        run_type,
        period,
        url,
        log.plan.terminal_nodes,
        declaration.owner,
        declaration.layer,
        _run_failure(run, endings),
        partition=part,
        rerun_of=first,
        will_retry=has_failed and run.tags.get("dagster/will_retry", "").lower() == "true",
        failed_outputs=failed,
        skipped_outputs=skipped,
    )
    events: list[Event] = [*started, *declared, *reports, finished]
    if is_ad_hoc(run.job_name) and declaration != Declaration() and pipeline.name not in catalog.jobs:
        events.append(PipelineDeclared(pipeline, "dagster", ended_at, declaration))
    # An in-process run tears its resources down, and so sends their last reports, after its own end.
    has_unsent = any(is_throttled(attempt.records) for group in attempts.values() for attempt in group)
    was_stopped = run.status == Status.CANCELED and started_at is not None
    return TranslatedRun(events, was_cut_short or was_stopped or has_unsent)


def deleted_run(started: RunStarted, last_event_at: float) -> RunFinished:
    """End a run that was deleted in flight, which would otherwise show as running for ever."""
    ended_at = max(started.started_at, time_of(last_event_at))
    return RunFinished(
        started.run,
        "FAILURE",
        CANCELLED,
        started.started_at,
        ended_at,
        ended_at,
        started.run_type,
        started.period_end,
        started.url,
        failure=Failure("RunDeleted", "The run was deleted from Dagster before its end was read.", "killed"),
    )


def run_type_of(run: dg.DagsterRun) -> RunType:
    if "dagster/backfill" in run.tags or is_range(run):
        return "backfill"
    # A re-execution inherits its parent's tags, but somebody asked for it, unless it is an automatic retry.
    if run.parent_run_id and "dagster/retry_number" not in run.tags:
        return "manual"
    if "dagster/schedule_name" in run.tags:
        return "scheduled"
    return "triggered" if any(tag in run.tags for tag in _TRIGGERS) else "manual"


def _reports(
    log: RunLog,
    key: RunKey,
    attempts: steps.Attempts,
    catalog: RepoCatalog,
    url: str | None,
    offset: timedelta,
    after_id: int,
    ended_at: datetime | None = None,
    unwritten: Sequence[tuple[str | None, Output]] = (),
) -> Iterator[AttemptReported]:
    for (name, map_key), group in attempts.items():
        reports = reports_in(record for attempt in group for record in attempt.records)
        step_key = join_step_key((name, map_key))
        is_dbt = any(is_built_by_dbt(catalog, asset) for asset in log.plan.writes.get(name, ()))
        for attempt in group:
            if ended_at is None and attempt.newest_id <= after_id:
                continue
            # Dagster copies one row count onto each partition of a range, so they can only be counted together.
            if attempt.status is None and is_range(log.run):
                continue
            # A step that runs for hours is read on many ticks, and sends each write once.
            records = [record for record in attempt.records if attempt.status or record.storage_id > after_id]
            detail = detail_from(records, catalog, is_range=is_range(log.run), new_versions=log.new_versions)
            detail = with_dbt_events(detail, records, catalog)
            if attempt.status and (own := reports.get(attempt.number)):
                detail = with_reports(detail, [one for one in own if not one.dbt_invocations])
                detail = with_dbt_reports(detail, own, catalog, is_streamed=is_dbt)
            if crashed := crashed_checks(attempt, log.plan.checks.get(name, ()), catalog, partition_of(log.run)):
                detail = replace(detail, checks=detail.checks + crashed)
            if is_dbt:
                detail = with_quoted_errors(detail, attempt.failure, catalog)
                own_outputs = (output for node, output in unwritten if node == name and attempt is group[-1])
                detail = with_failed_models(detail, own_outputs)
            if attempt.status is None and not detail:
                continue
            failure, detail = _split_check_failures(attempt, detail)
            explained = failure and log.with_output(failure, step_key, attempt)
            link = step_url(url, step_key) if attempt.status == "FAILURE" else url
            outcome = attempt.status and Outcome(
                attempt.status, attempt.native_status, attempt.started_at, attempt.ended_at, link
            )
            at = latest(attempt.ended_at, *(time_of(record.timestamp) for record in records[-1:])) or ended_at
            assert at is not None
            at += offset + _TIE_BREAK * (explained != failure)
            report = AttemptReported(key, name, attempt.number, "orchestrator", at, outcome, map_key, explained, detail)
            yield with_dbt_error(report) if is_dbt or detail.dbt_invocations else report


def _has_named_its_tables(report: AttemptReported) -> bool:
    is_of_no_model = report.failure and report.failure.error_type in (TEST_FAILED, OTHER_FAILED)
    return bool(report.detail.failed_outputs or is_of_no_model)


def _running_steps(log: RunLog, attempts: steps.Attempts, catalog: RepoCatalog) -> list[RunningStep]:
    """List the nodes that are running. Of a dynamic one, that is the step that started first."""
    first: dict[str, tuple[datetime, str | None]] = {}
    for (name, map_key), (*_, last) in attempts.items():
        if last.status is None and last.started_at and (name not in first or last.started_at < first[name][0]):
            first[name] = last.started_at, map_key
    running = []
    for name, (at, map_key) in sorted(first.items()):
        limit, assets = step_limit(name, log.plan, catalog)
        names = [(one.namespace, one.name) for one in assets]
        running.append(RunningStep(name=name, map_key=map_key, started_at=at, max_duration=limit, assets=names))
    return running


def _split_check_failures(attempt: StepAttempt, detail: Detail) -> tuple[Failure | None, Detail]:
    """Return the attempt's failure and its detail. A blocking check fails its step, and replaces that step's error."""
    if attempt.status is None:
        return None, replace(detail, failed_checks=())
    errors = [check for check in detail.failed_checks if check.failure.error_type == "AssetCheckFailed"]
    if detail.dbt_invocations or not (
        errors and attempt.failure and attempt.failure.error_type == "DagsterAssetCheckFailedError"
    ):
        return attempt.failure, detail
    others = tuple(check for check in detail.failed_checks if check is not errors[0])
    return errors[0].failure, replace(detail, failed_checks=others)


def _is_defined(log: RunLog, catalog: RepoCatalog) -> bool:
    return catalog.job_of(log.run) is not None or any(key in catalog.assets for key in log.assets)


def _declaration(log: RunLog, catalog: RepoCatalog) -> Declaration:
    job = catalog.job_of(log.run)
    if job is not None:
        return job_declaration(job)[0]
    keys = log.assets or log.plan.checked_assets
    return selection_declaration(catalog, keys) if is_ad_hoc(log.run.job_name) else Declaration()


def _period_end(log: RunLog, catalog: RepoCatalog) -> datetime | None:
    partition = partition_of(log.run) or range_of(log.run)[1]
    if partition is None:
        return None
    job = catalog.job_of(log.run)
    defined = [catalog.assets[key].partitions_def for key in log.assets if key in catalog.assets]
    partitions = next((item for item in [job.partitions_def if job else None, *defined] if item is not None), None)
    return period_end(partitions, partition)


def _run_failure(run: dg.DagsterRun, endings: Sequence[dg.EventLogRecord]) -> Failure | None:
    if run.status == Status.CANCELED:
        return Failure("RunCancelled", "The run was cancelled.", "killed")
    failures = [event for event in map(event_in, endings) if event.event_type == Kind.RUN_FAILURE]
    if run.status == Status.SUCCESS or not failures:
        return None
    for event in failures:
        if error := getattr(event.event_specific_data, "error", None):
            return failure_from_error(error)
    return failure_from_text("RunFailure", failures[0].message or "The run was marked as failed.")
