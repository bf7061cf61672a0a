"""The results of data checks, and the failures that follow from them."""

from collections.abc import Iterable

from pipeledger.model.events import CHECK_FAILED, CheckResult, FailedCheck, Failure


def latest_results(results: Iterable[CheckResult]) -> tuple[CheckResult, ...]:
    """Keep the last result for each dataset, check and partition."""
    return tuple({(result.dataset, result.name, result.partition): result for result in results}.values())


def failed_checks(results: Iterable[CheckResult]) -> tuple[FailedCheck, ...]:
    """Return one failure for each check that did not pass, in however many partitions."""
    failures = (_failed_check(result) for result in results if not result.passed)
    return tuple({check.name: check for check in failures}.values())


def has_failed_error_check(results: Iterable[CheckResult]) -> bool:
    """Tell whether a check of error severity did not pass. A warning fails nothing."""
    return any(not result.passed and result.severity == "error" for result in results)


def _failed_check(result: CheckResult) -> FailedCheck:
    error_type = "AssetCheckWarning" if result.severity == "warning" else "AssetCheckFailed"
    detail = f" {result.detail}" if result.detail else ""
    message = f"The check {result.name} of {result.dataset.name} did not pass.{detail}"
    return FailedCheck(f"{result.dataset.name}:{result.name}", Failure(error_type, message, CHECK_FAILED))
