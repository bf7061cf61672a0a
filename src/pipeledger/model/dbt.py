"""What dbt's failures are called, wherever they were read, and how they explain the attempt that ran dbt."""

import re
from dataclasses import replace
from datetime import datetime
from typing import Final

from pipeledger.model.events import AttemptReported, CheckResult, CheckSeverity, Failure
from pipeledger.model.failures import OUTPUT_HEADING, only_gives_exit_status
from pipeledger.model.formatting import counted
from pipeledger.model.ids import DatasetId

DBT: Final = "dbt"
#: An attempt with one of these errors failed only because of its tables, so their owners are told, and not its own.
MODEL_FAILED, TEST_FAILED = TABLE_ERRORS = "DbtModelFailed", "DbtTestFailed"
#: Of a hook, a stale source, or anything else that is no model and no table's test.
OTHER_FAILED = "DbtError"

#: The types of a detail's failed checks that can explain its attempt, the strongest first, with the attempt's.
_EXPLAINING = {OTHER_FAILED: OTHER_FAILED, MODEL_FAILED: MODEL_FAILED, "AssetCheckFailed": TEST_FAILED}
# The database's excerpt of the SQL is dropped if it has a string: that may be a secret, cut where nothing can find it.
_NOISE = r"(?mi)^(?:[ \t^]*|[ \t]*(?:compiled (?:code|sql) at |LINE \d+: [^\n]*').*)(?:\n|\Z)"
_LAST_OF_DBT = r"(?s).*Done\. PASS=[^\n]*|.*(?:^|\n)\d\d:\d\d:\d\d  [^\n]*"
_COMPLAINT = r"(?i)\b(?:error|exception|cannot|can't|could not|no such|not found|denied|fatal|refused|failed|usage)\b"
_ABOUT_DBT = r"(?i)^(?:\s|make\b|Ingested the dbt )|openlineage|deprecat"


def check_of_test(
    table: DatasetId, name: str, status: str, rows: int | None, message: str, at: datetime, *, is_lenient: bool = False
) -> CheckResult | None:
    """Return a test's result. One that was skipped has none. `is_lenient` says that it could only have warned."""
    severity: CheckSeverity = "warning" if status == "warn" or (is_lenient and status == "pass") else "error"
    if status in ("pass", "success"):
        return CheckResult(table, name, True, severity, at=at)
    if status in ("fail", "warn"):
        detail = f"{counted(rows, 'row')} failed." if rows else None
    elif status == "error":
        detail = f"The test could not run. {message}".strip()
    else:
        return None
    return CheckResult(table, name, False, severity, detail, at=at)


def without_noise(message: str) -> str:
    """Leave out of dbt's error what points at the SQL."""
    return re.sub(_NOISE, "", message).rstrip()


def with_dbt_error(report: AttemptReported) -> AttemptReported:
    """Replace an error that only says that dbt failed with the first thing in dbt that did. It stays one failure."""
    failure, detail = report.failure, report.detail
    errors = [one for kind in _EXPLAINING for one in detail.failed_checks if one.failure.error_type == kind]
    if not (failure and errors and _is_only_dbts(failure)):
        return report
    first, trace = errors[0].failure, failure.stack_trace and without_noise(failure.stack_trace)
    explained = replace(first, error_type=_EXPLAINING[first.error_type], stack_trace=trace)
    others = tuple(one for one in detail.failed_checks if one is not errors[0])
    return replace(report, failure=explained, detail=replace(detail, failed_checks=others))


def _is_only_dbts(failure: Failure) -> bool:
    message, has_output, output = failure.message.partition(OUTPUT_HEADING)
    if has_output:
        # A command may tolerate dbt's failure, and fail later for a reason of its own.
        found = re.match(_LAST_OF_DBT, output)
        later = output[found.end() :] if found else output
        return not any(re.search(_COMPLAINT, line) and not re.search(_ABOUT_DBT, line) for line in later.splitlines())
    is_of_dbt = DBT in f"{failure.error_type} {message[:300]}".lower()
    return is_of_dbt or failure.error_type == "DagsterAssetCheckFailedError" or only_gives_exit_status(failure)
