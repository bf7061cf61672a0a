"""Reads the facets that `emission` writes, so that another ledger's events give the same runs here."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, get_args

from pipeledger.common.fields import choice, count, items, mapping, moment, text
from pipeledger.model.events import (
    AttemptReported,
    Event,
    LineageReported,
    NodeStatus,
    Outcome,
    RunFinished,
    RunStarted,
    RunType,
    Scalar,
)
from pipeledger.model.failures import failure_from_text
from pipeledger.model.ids import UNSET, Orchestrator, PipelineId, RunKey

_LARGEST_NUMBER = 1_000_000


def facts_from(report: LineageReported, facet: Mapping[str, Any]) -> list[Event] | None:
    """Rebuild the facts that an event was emitted from. Return None if the facet identifies no run."""
    pipeline, native_run_id = text(facet, "pipeline"), text(facet, "nativeRunId")
    orchestrator = choice(facet, "orchestrator", get_args(Orchestrator))
    if not (pipeline and native_run_id and orchestrator):
        return None
    run = RunKey(
        PipelineId(pipeline), orchestrator, native_run_id, _number(facet, "execution"), text(facet, "source") or UNSET
    )
    status, native_status = choice(facet, "status", get_args(NodeStatus)), text(facet, "nativeStatus") or ""
    started_at, reported_at = moment(facet, "startedAt"), moment(facet, "reportedAt") or report.at
    url = text(facet, "url")
    failure = report.failure and failure_from_text(
        text(facet, "errorType") or "Error", report.failure.message, report.failure.stack_trace
    )
    if node := text(facet, "node"):
        if status is None:
            return []
        outcome = Outcome(status, native_status, started_at, moment(facet, "endedAt"), url)
        metrics = tuple((str(name), value) for name, value in mapping(facet, "metrics").items() if _is_scalar(value))
        links = {"waits_for": "waitsFor", "triggers": "triggers", "dbt_invocations": "dbtInvocations"}
        named: dict[str, Any] = {field: _names(facet, name) for field, name in links.items()}
        detail = replace(report.detail, metrics=metrics, **named)
        attempt, map_key = _number(facet, "attempt"), text(facet, "mapKey")
        return [AttemptReported(run, node, attempt, "openlineage", reported_at, outcome, map_key, failure, detail)]
    run_type: RunType = choice(facet, "runType", get_args(RunType)) or "manual"
    partition = text(facet, "partition")
    if status not in ("SUCCESS", "FAILURE"):
        return [RunStarted(run, report.at, run_type, report.period_end, url, partition=partition)]
    declared = _names(facet, "terminalNodes") or None, report.owner, text(facet, "layer")
    ending = status, native_status, started_at, report.at, reported_at
    return [RunFinished(run, *ending, run_type, report.period_end, url, *declared, failure, "openlineage", partition)]


def _number(facet: Mapping[str, Any], name: str) -> int:
    return min(count(facet, name) or 0, _LARGEST_NUMBER)


def _names(facet: Mapping[str, Any], name: str) -> tuple[str, ...]:
    return tuple(one for one in items(facet, name) if isinstance(one, str))


def _is_scalar(value: Scalar | object) -> bool:
    return math.isfinite(value) if isinstance(value, float) else isinstance(value, str | int | None)
