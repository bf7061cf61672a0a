"""Translates the evaluations of asset checks into results."""

from collections.abc import Iterable, Iterator

import dagster as dg

from pipeledger.model.checks import latest_results
from pipeledger.model.events import CANCELLED, CheckResult
from pipeledger_dagster.catalog import RepoCatalog
from pipeledger_dagster.metadata import dataset_of
from pipeledger_dagster.steps import StepAttempt, event_in, time_of


def evaluations_in(records: Iterable[dg.EventLogRecord]) -> Iterator[tuple[float, dg.AssetCheckEvaluation]]:
    """Yield each evaluation, after its timestamp."""
    for record in records:
        if isinstance(evaluation := event_in(record).event_specific_data, dg.AssetCheckEvaluation):
            yield record.timestamp, evaluation


def results_in(records: Iterable[dg.EventLogRecord]) -> tuple[CheckResult, ...]:
    return latest_results(
        CheckResult(
            dataset_of(evaluation.asset_key),
            evaluation.check_name,
            evaluation.passed,
            "warning" if evaluation.severity == dg.AssetCheckSeverity.WARN else "error",
            evaluation.description or None,
            _partition_of(evaluation),
            time_of(timestamp),
        )
        for timestamp, evaluation in evaluations_in(records)
    )


def _partition_of(evaluation: dg.AssetCheckEvaluation) -> str | None:
    partition = getattr(evaluation, "partition", None)  # Dagster 1.11 has no partitioned checks
    return str(partition) if partition else None


def crashed_checks(
    attempt: StepAttempt, planned: Iterable[dg.AssetCheckKey], catalog: RepoCatalog, partition: str | None
) -> tuple[CheckResult, ...]:
    """Return a failed result for each check that a check step did not evaluate, because it failed for good."""
    if attempt.status != "FAILURE" or attempt.native_status in ("up_for_retry", CANCELLED):
        return ()
    evaluated = {evaluation.asset_check_key for _, evaluation in evaluations_in(attempt.records)}
    error = f" {attempt.failure.error_type}: {attempt.failure.message}" if attempt.failure else ""
    return tuple(
        CheckResult(
            dataset_of(key.asset_key),
            key.name,
            passed=False,
            detail=f"The check could not run.{error}",
            partition=partition if catalog.is_partitioned(key) else None,
            at=attempt.ended_at,
        )
        for key in planned
        if key not in evaluated
    )
