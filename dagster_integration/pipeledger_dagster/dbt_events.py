"""What dagster-dbt's events, and an op's own report of dbt, add to an attempt."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import dagster as dg

from pipeledger.model.checks import failed_checks, latest_results
from pipeledger.model.dbt import MODEL_FAILED, OTHER_FAILED, check_of_test, without_noise
from pipeledger.model.details import combine
from pipeledger.model.error_lines import dbt_errors
from pipeledger.model.events import CheckResult, Detail, FailedCheck, Failure, Output
from pipeledger.model.failures import failure_from_text
from pipeledger.model.ids import DatasetId
from pipeledger.model.terminal import plain_text
from pipeledger_dagster.catalog import RepoCatalog
from pipeledger_dagster.dbt_projects import dbt_projects
from pipeledger_dagster.metadata import Metadata, count_in, dataset_of, value_in
from pipeledger_dagster.steps import event_in, time_of

_HEADING = re.compile(r"Error in (?:model|seed|snapshot|operation) \S+ \((?P<path>.*)\)")


def with_dbt_events(detail: Detail, records: Iterable[dg.EventLogRecord], catalog: RepoCatalog) -> Detail:
    """Add the invocations, each model's time and each test's count, and the tests that are no asset checks."""
    invocations, durations, of_tests = set(), {}, set()
    checks: dict[tuple[DatasetId, str], CheckResult] = {}
    for record, event in _events_of_dbt(records):
        invocations.add(str(value_in(event.metadata, "invocation_id")))
        seconds = value_in(event.metadata, "Execution Duration")
        if isinstance(event, dg.AssetMaterialization) and isinstance(seconds, float):
            durations[dataset_of(event.asset_key)] = max(0, round(seconds * 1_000))
        elif result := _result_of(record, event, catalog):
            of_tests.add(dataset_of(event.asset_key))
            # Two tests of one name are one asset check, and one's pass must not hide the other's failure.
            key = result.dataset, result.name
            checks[key] = min(result, checks.get(key, result), key=lambda one: one.passed)
    if not invocations:
        return detail
    described = []
    for one in detail.checks:
        own = checks.pop((one.dataset, one.name), one)
        described.append(one._replace(passed=own.passed, severity=own.severity, detail=one.detail or own.detail))
    # A test of an ephemeral model is observed on an asset that does not exist.
    unreal = of_tests - {*_assets_by_table(catalog).values(), *map(dataset_of, catalog.assets)}
    outputs = (
        replace(one, duration_ms=durations.get(one.dataset)) if one.kind == "write" else one
        for one in detail.outputs
        if one.kind == "write" or one.dataset not in unreal or not dbt_projects(catalog)[0]
    )
    results = latest_results([*described, *checks.values()])
    return replace(
        detail,
        outputs=tuple(outputs),
        checks=results,
        failed_checks=failed_checks(results),
        dbt_invocations=tuple(sorted(invocations)),
    )


def with_dbt_reports(recorded: Detail, reports: Sequence[Detail], catalog: RepoCatalog, *, is_streamed: bool) -> Detail:
    """Add what an op read from dbt's artifacts. Where dagster-dbt has reported the same, only what it lacks is new."""
    if not (reports := [report for report in reports if report.dbt_invocations]):
        return recorded
    if not is_streamed:
        return combine([recorded, *reports])
    read, assets = combine(reports), _assets_by_table(catalog)
    rows = {assets.get(one.dataset.name): one.rows for one in read.outputs}
    outputs = (
        replace(one, rows=rows.get(one.dataset)) if one.kind == "write" and one.rows is None else one
        for one in recorded.outputs
    )
    # dagster-dbt has no event for a unit test, a model's error or a hook's.
    known = {check.name for check in recorded.checks}
    checks = tuple(check for check in read.checks if not known & {check.name, check.name.rpartition(".")[0]})
    errors = (
        replace(one, name=assets[one.name].name) if one.name in assets else one
        for one in read.failed_checks
        if one.failure.error_type in (MODEL_FAILED, OTHER_FAILED)
    )
    return replace(
        recorded,
        outputs=tuple(outputs),
        checks=recorded.checks + checks,
        failed_checks=(*errors, *recorded.failed_checks, *failed_checks(checks)),
        dbt_invocations=tuple(sorted({*recorded.dbt_invocations, *read.dbt_invocations})),
    )


def with_quoted_errors(detail: Detail, failure: Failure | None, catalog: RepoCatalog) -> Detail:
    """Add the errors of models and hooks that dagster-dbt's exception quotes, unless the artifacts gave them."""
    if failure is None or any(one.failure.error_type in (MODEL_FAILED, OTHER_FAILED) for one in detail.failed_checks):
        return detail
    errors = {}
    for heading, *lines in dbt_errors(plain_text(failure.message)):
        if found := _HEADING.search(heading):
            asset = _asset_in_file(catalog, found["path"])
            message = without_noise("\n".join([heading, *lines]))
            name = asset.name if asset else found["path"]
            errors[name] = FailedCheck(name, failure_from_text(MODEL_FAILED if asset else OTHER_FAILED, message))
    return replace(detail, failed_checks=(*errors.values(), *detail.failed_checks))


def with_failed_models(detail: Detail, unwritten: Iterable[Output]) -> Detail:
    """Keep, of what a step did not write, the models that have an error. dbt only skipped the others."""
    failed = {one.name for one in detail.failed_checks if one.failure.error_type == MODEL_FAILED}
    outputs = tuple(output for output in unwritten if output.dataset.name in failed)
    return replace(detail, failed_outputs=detail.failed_outputs or outputs)


def _assets_by_table(catalog: RepoCatalog) -> dict[str, DatasetId]:
    return {table.name: asset for one in dbt_projects(catalog)[0] for table, asset in one.assets.items()}


def _asset_in_file(catalog: RepoCatalog, path: str) -> DatasetId | None:
    for one in dbt_projects(catalog)[0]:
        for key, table in one.project.tables.items():
            if one.project.is_built(key) and one.project.nodes[key].get("original_file_path") == path:
                return one.assets.get(table, table)
    return None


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
        return check_of_test(dataset_of(event.asset_key), event.check_name, *outcome)
    for project in (one.project for one in dbt_projects(catalog)[0]):
        if project.is_test(unique_id) and (table := project.tested(unique_id)):
            return check_of_test(table, project.test_name(unique_id), *outcome)
    return None
