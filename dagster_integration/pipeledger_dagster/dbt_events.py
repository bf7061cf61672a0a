"""What dagster-dbt's events, and an op's own report of dbt, add to an attempt."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import dagster as dg

from pipeledger.model.checks import failed_checks, latest_results
from pipeledger.model.dbt import MODEL_FAILED, check_of_test, with_dbt_error
from pipeledger.model.details import combine
from pipeledger.model.events import AttemptReported, CheckResult, Detail
from pipeledger.model.ids import DatasetId
from pipeledger_dagster.catalog import RepoCatalog
from pipeledger_dagster.dbt_projects import dbt_projects
from pipeledger_dagster.metadata import Metadata, count_in, dataset_of, value_in
from pipeledger_dagster.steps import event_in, time_of

_MODEL_ERROR = re.compile(r"\bError in (?:model|seed|snapshot) ")


def with_dbt_events(detail: Detail, records: Iterable[dg.EventLogRecord], catalog: RepoCatalog) -> Detail:
    """Add the invocations, each model's time and each test's count, and the tests that are no asset checks."""
    invocations, durations = set(), {}
    checks: dict[tuple[DatasetId, str], CheckResult] = {}
    for record, event in _events_of_dbt(records):
        invocations.add(str(value_in(event.metadata, "invocation_id")))
        seconds = value_in(event.metadata, "Execution Duration")
        if isinstance(event, dg.AssetMaterialization) and isinstance(seconds, float):
            durations[dataset_of(event.asset_key)] = max(0, round(seconds * 1_000))
        elif result := _result_of(record, event, catalog):
            checks[result.dataset, result.name] = result
    if not invocations:
        return detail
    described = []
    for one in detail.checks:
        of_dbt = checks.pop((one.dataset, one.name), one)
        described.append(one._replace(detail=one.detail or of_dbt.detail))
    results = latest_results([*described, *checks.values()])
    return replace(
        detail,
        outputs=tuple(
            replace(one, duration_ms=durations.get(one.dataset)) if one.kind == "write" else one
            for one in detail.outputs
        ),
        checks=results,
        failed_checks=failed_checks(results),
        dbt_invocations=tuple(sorted(invocations)),
    )


def with_dbt_reports(recorded: Detail, reports: Sequence[Detail], catalog: RepoCatalog, *, is_streamed: bool) -> Detail:
    """Add what an op read from dbt's artifacts. Where dagster-dbt has reported the same, only the rows are new."""
    if not (reports := [report for report in reports if report.dbt_invocations]):
        return recorded
    if not is_streamed:
        return combine([recorded, *reports])
    assets = {table.name: asset for one in dbt_projects(catalog)[0] for table, asset in one.assets.items()}
    rows = {assets.get(one.dataset.name): one.rows for report in reports for one in report.outputs}
    outputs = (
        replace(one, rows=rows.get(one.dataset)) if one.kind == "write" and one.rows is None else one
        for one in recorded.outputs
    )
    return replace(recorded, outputs=tuple(outputs))


def dbt_explained(report: AttemptReported, *, is_streamed: bool) -> AttemptReported:
    """Say that a model or a test failed the step. dagster-dbt has no event for a model's error, but quotes it."""
    if is_streamed and report.failure and _MODEL_ERROR.search(report.failure.message):
        return replace(report, failure=replace(report.failure, error_type=MODEL_FAILED))
    return with_dbt_error(report)


_Event = dg.AssetMaterialization | dg.AssetObservation | dg.AssetCheckEvaluation


def _events_of_dbt(records: Iterable[dg.EventLogRecord]) -> Iterator[tuple[dg.EventLogRecord, _Event]]:
    for record in records:
        event = record.asset_materialization or record.asset_observation or event_in(record).event_specific_data
        if isinstance(event, _Event) and {"unique_id", "invocation_id"} <= event.metadata.keys():
            yield record, event


def _result_of(record: dg.EventLogRecord, event: _Event, catalog: RepoCatalog) -> CheckResult | None:
    metadata: Metadata = event.metadata
    unique_id, status = str(value_in(metadata, "unique_id")), str(value_in(metadata, "status"))
    outcome = status, count_in(metadata, "dagster_dbt/failed_row_count"), "", time_of(record.timestamp)
    if isinstance(event, dg.AssetCheckEvaluation):
        return check_of_test(dataset_of(event.asset_key), {"name": event.check_name}, *outcome)
    for project in (one.project for one in dbt_projects(catalog)[0]):
        if project.is_test(unique_id) and (table := project.tested(unique_id)):
            return check_of_test(table, project.nodes[unique_id], *outcome)
    return None
