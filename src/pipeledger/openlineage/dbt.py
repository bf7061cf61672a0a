"""What dbt's OpenLineage integration means, where that is not what its events say."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pipeledger.common.fields import at, items, mapping, text
from pipeledger.model.checks import failed_checks, has_failed_error_check
from pipeledger.model.events import ALL_COLUMNS, DBT_OL_METRIC, ColumnEdge, Detail, JobType, LineageReported, Output
from pipeledger.model.ids import DatasetId
from pipeledger.openlineage.assertions import checks_of
from pipeledger.openlineage.facets import detail_from
from pipeledger.openlineage.producers import is_from, job_type_field

_VERSION = re.compile(r"/tree/(\d{1,4})\.(\d{1,4})\.")
_ROWS_FOUND = re.compile(r"Got \d+ results?, configured to fail")
# From this version on, a test that ran has its count of failing rows.
_COUNTS_FROM = (1, 47)


def has_dbt_facets(event: Mapping[str, Any]) -> bool:
    """Cosmos also copies them, with dbt's datasets, into the events of its Airflow tasks."""
    return is_from("dbt", event) or any(mapping(event, "run", "facets", name) for name in ("dbt_run", "dbt_version"))


def dbt_detail(event: Mapping[str, Any]) -> Detail:
    """Convert an event's datasets, without the tables and schemas that are not in the database."""
    detail_from(*(items(event, side) for side in ("inputs", "outputs")))  # names a bad dataset by its place
    inputs = [one for one in items(event, "inputs") if not _is_ephemeral(one)]
    # A test's output is the table in which it would store failing rows.
    outputs = [] if job_type_field(event, "jobType") == "TEST" else items(event, "outputs")
    detail = detail_from(inputs, [_without_documented_schema(one) for one in outputs if not _is_ephemeral(one)])
    return replace(detail, outputs=tuple(_without_ctes(output, detail.inputs) for output in detail.outputs))


def dbt_reports(report: LineageReported, event: Mapping[str, Any]) -> list[LineageReported]:
    """Return the report with its invocation and kind, or nothing if another event tells the same."""
    kind = _kind(report, event)
    is_second_report = mapping(event, "job", "facets", "dbt_node") and _is_listed_with_its_model(report, event)
    if kind is None or (kind == "dbt test" and is_second_report):
        return []
    invocation = text(event, "run", "facets", "dbt_run", "invocation_id")
    report = replace(report, job_type=kind, dbt_invocation=invocation and invocation.strip())
    return [_with_results(report, event) if kind == "dbt test" else report]


def _kind(report: LineageReported, event: Mapping[str, Any]) -> JobType | None:
    """Return None for one statement of a model, whose error is the model's too."""
    kind = job_type_field(event, "jobType")
    if kind == "JOB" or (kind is None and (report.parent is None or report.job_name.startswith("dbt-run-"))):
        return "dbt run"
    if kind == "TEST" or (kind is None and report.detail.checks and not report.detail.outputs):
        return "dbt test"
    return None if kind == "SQL" else "dbt node"


def _is_listed_with_its_model(report: LineageReported, event: Mapping[str, Any]) -> bool:
    """Without structured logs a singular test has a job of its own, besides its assertion in its model's."""
    is_from_artifacts = not text(event, "job", "facets", "dbt_node", "test_type")
    is_singular = is_from_artifacts and bool(mapping(event, "run", "facets", "test"))
    return is_singular and bool(report.detail.inputs) and not report.detail.checks


def _with_results(report: LineageReported, event: Mapping[str, Any]) -> LineageReported:
    """Keep the results of the tests that ran. dbt-ol calls a skipped test failed, and sends results on START too."""
    has_ended = report.state in ("COMPLETE", "FAIL")
    datasets = [_with_tests_that_ran(one, event) for one in items(event, "inputs")] if has_ended else []
    checks = checks_of((name, one) for one in datasets for name in detail_from([one], []).inputs)
    if report.state == "FAIL" and report.failure is None and report.detail.checks:
        report = replace(report, state="FAIL" if has_failed_error_check(checks) else "COMPLETE" if checks else "ABORT")
    if checks and report.failure and _ROWS_FOUND.match(report.failure.message):
        # The check says as much, and names the test and the model too.
        report = replace(report, failure=None)
    metrics = ((DBT_OL_METRIC, report.dbt_invocation),) if checks and report.dbt_invocation else ()
    detail = replace(report.detail, checks=checks, failed_checks=failed_checks(checks), metrics=metrics)
    return replace(report, detail=detail)


def _with_tests_that_ran(dataset: Any, event: Mapping[str, Any]) -> Any:
    version = _VERSION.search(text(event, "producer") or "")
    if not version or tuple(map(int, version.groups())) < _COUNTS_FROM:
        return dataset
    facets = {**mapping(dataset, "facets"), **mapping(dataset, "inputFacets")}
    assertions = items(facets, "dataQualityAssertions", "assertions")
    ran = [one for one in assertions if at(one, "success") is True or at(one, "actual") is not None]
    return {**dataset, "facets": {"dataQualityAssertions": {"assertions": ran}}, "inputFacets": {}}


def _is_ephemeral(dataset: Any) -> bool:
    return text(dataset, "facets", "dbt_model", "config", "materialized") == "ephemeral"


def _without_documented_schema(dataset: Any) -> Any:
    """Keep only a schema that must be the catalog's: it has every type, and a column that no YAML file describes."""
    fields = items(dataset, "facets", "schema", "fields")
    if all(text(one, "type") for one in fields) and any(at(one, "description") is None for one in fields):
        return dataset
    return {**dataset, "facets": {**mapping(dataset, "facets"), "schema": {}}}


def _without_ctes(output: Output, inputs: tuple[DatasetId, ...]) -> Output:
    """dbt names every table with its schema, so a source of columns that has none is a CTE."""

    def is_cte(edge: ColumnEdge) -> bool:
        return edge.upstream is not None and "." not in edge.upstream.name and edge.upstream not in inputs

    edges = (ColumnEdge(edge.column, "untraced") if is_cte(edge) else edge for edge in output.column_edges)
    named = (edge for edge in edges if edge.upstream or edge.column != ALL_COLUMNS)
    return replace(output, column_edges=tuple(dict.fromkeys(named)))
