"""What dbt's failures are called, wherever they were read, and how they explain the attempt that ran dbt."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any, Final

from pipeledger.model.events import AttemptReported, CheckResult, CheckSeverity, Failure
from pipeledger.model.failures import OUTPUT_HEADING, only_gives_exit_status
from pipeledger.model.formatting import counted
from pipeledger.model.ids import DatasetId

DBT: Final = "dbt"
#: An attempt with one of these errors failed only because of its tables, so their owners are told, and not its own.
MODEL_FAILED, TEST_FAILED = TABLE_ERRORS = "DbtModelFailed", "DbtTestFailed"


def check_of_test(
    table: DatasetId, test: Mapping[str, Any], status: str, rows: int | None, message: str, at: datetime
) -> CheckResult | None:
    """Return a test's result, given its entry in the manifest. One that was skipped has none."""
    is_lenient = str((test.get("config") or {}).get("severity")).lower() == "warn"
    severity: CheckSeverity = "warning" if status == "warn" or (is_lenient and status == "pass") else "error"
    if status in ("pass", "success"):
        return CheckResult(table, str(test["name"]), True, severity, at=at)
    if status in ("fail", "warn"):
        detail = f"{counted(rows, 'row')} failed." if rows else None
    elif status == "error":
        detail = f"The test could not run. {message}".strip()
    else:
        return None
    return CheckResult(table, str(test["name"]), False, severity, detail, at=at)


def with_dbt_error(report: AttemptReported) -> AttemptReported:
    """Replace an error that only says that dbt failed with the first model or test that did. It stays one failure."""
    failure, detail = report.failure, report.detail
    errors = [one for one in detail.failed_checks if one.failure.error_type in (MODEL_FAILED, "AssetCheckFailed")]
    if not (failure and errors and detail.dbt_invocations and _is_vague(failure)):
        return report
    first = min(errors, key=lambda one: one.failure.error_type != MODEL_FAILED)
    error_type = MODEL_FAILED if first.failure.error_type == MODEL_FAILED else TEST_FAILED
    others = tuple(one for one in detail.failed_checks if one is not first)
    explained = replace(first.failure, error_type=error_type, stack_trace=failure.stack_trace)
    return replace(report, failure=explained, detail=replace(detail, failed_checks=others))


def _is_vague(failure: Failure) -> bool:
    is_of_dbt = DBT in f"{failure.error_type} {failure.message[:300]}".lower()
    is_of_check = failure.error_type == "DagsterAssetCheckFailedError"
    return is_of_dbt or is_of_check or OUTPUT_HEADING in failure.message or only_gives_exit_status(failure)
