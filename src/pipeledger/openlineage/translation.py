"""Translates OpenLineage run, job and dataset events, of any version of the spec, into pipeledger's events."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any, get_args

from pipeledger.common.fields import at, items, mapping, moment, text
from pipeledger.model.events import (
    Ancestor,
    DatasetReported,
    Detail,
    Event,
    Failure,
    JobDeclared,
    LineageReported,
    LineageState,
)
from pipeledger.model.failures import failure_from_text
from pipeledger.model.ids import PipelineId
from pipeledger.model.owners import join_owners
from pipeledger.model.redaction import MASK
from pipeledger.openlineage.airflow import airflow_context, is_ignored
from pipeledger.openlineage.dbt import dbt_detail, dbt_reports, has_dbt_facets
from pipeledger.openlineage.emission import OWN_FACET
from pipeledger.openlineage.facets import aliases_of, detail_from, output_from
from pipeledger.openlineage.own_facets import facts_from
from pipeledger.openlineage.producers import with_processing


def translate(event: Any) -> list[Event]:
    """Translate one event. Raise ValueError, with the field and the fix, if it is not valid."""
    if not isinstance(event, Mapping):
        raise ValueError("not an OpenLineage event. Each must be a JSON object.")
    if (time := moment(event, "eventTime")) is None:
        problem = "is missing" if event.get("eventTime") is None else "is not a time"
        raise ValueError(f"eventTime {problem}. Write it like 2026-08-01T02:15:00Z.")
    if event.get("job") is None and event.get("run") is None and event.get("dataset") is not None:
        output = replace(output_from(event["dataset"], "dataset"), column_edges=())
        seen = output if output.kind == "drop" else replace(output, kind="observation")
        return [DatasetReported(seen, time, tuple(aliases_of(event["dataset"])))]
    if (job_name := text(event, "job", "name")) is None:
        raise ValueError("job.name is missing. An event needs a job, or else a dataset.")
    for side in ("inputs", "outputs"):
        if not isinstance(event.get(side), list | tuple | None):
            raise ValueError(f"{side} must be a list of datasets.")
    is_dbt = has_dbt_facets(event)
    detail = dbt_detail(event) if is_dbt else detail_from(items(event, "inputs"), items(event, "outputs"))
    if event.get("run") is None:
        return [JobDeclared(PipelineId(job_name), time, detail, _namespace(event))]
    facets = mapping(event, "run", "facets")
    if is_ignored(facets):
        return []
    report = _run_event(event, job_name, time, detail)
    if (exact := facts_from(report, mapping(facets, OWN_FACET))) is not None:
        return exact
    if report.airflow:
        return [report]
    return [*dbt_reports(report, event)] if is_dbt else [with_processing(report, event)]


def _run_event(event: Mapping[str, Any], job_name: str, time: datetime, detail: Detail) -> LineageReported:
    if (run_id := _run_id(event)) is None:
        raise ValueError("run.runId is missing. A run event needs one.")
    state: Any = str(event.get("eventType") or "OTHER").strip().upper()
    if state not in get_args(LineageState):
        raise ValueError(f'eventType "{state[:40]}" is unknown. Write one of: {", ".join(get_args(LineageState))}.')
    run, job = mapping(event, "run", "facets"), mapping(event, "job", "facets")
    parent = mapping(run, "parent") or mapping(run, "parentRun")
    owners = (text(owner, "name") for owner in items(job, "ownership", "owners"))
    airflow = airflow_context(run, job)
    period_end = moment(run, "nominalTime", "nominalEndTime")
    return LineageReported(
        run_id,
        job_name,
        state,
        time,
        _ancestor(parent, run_id),
        _ancestor(mapping(parent, "root"), run_id),
        detail,
        _failure(mapping(run, "errorMessage")),
        period_end,
        join_owners(owner for owner in owners if owner and owner != MASK),
        text(run, "airflow", "taskInstance", "log_url"),
        airflow,
        job_namespace=_namespace(event),
    )


def _namespace(holder: Any) -> str | None:
    return (text(holder, "job", "namespace") or "").strip() or None


def _run_id(holder: Any) -> str | None:
    run_id = at(holder, "run", "runId")
    return None if isinstance(run_id, Mapping | list | None) else str(run_id).strip().lower() or None


def _ancestor(facet: Mapping[str, Any], own_id: str) -> Ancestor | None:
    run_id, name = _run_id(facet), text(facet, "job", "name")
    return Ancestor(run_id, name, _namespace(facet)) if run_id and name and run_id != own_id else None


def _failure(facet: Mapping[str, Any]) -> Failure | None:
    if (message := text(facet, "message")) is None:
        return None
    trace = text(facet, "stackTrace")
    return failure_from_text(_error_type(message, trace, text(facet, "programmingLanguage")), message, trace)


def _error_type(message: str, trace: str | None, language: str | None) -> str:
    """Find the exception's class, which Python puts in the last line of a trace and the JVM in the first."""
    lines = (trace or "").strip().splitlines()
    for line in (*(reversed(lines) if (language or "").lower() == "python" else lines), message):
        name = line[:300].partition(":")[0].rpartition(".")[2]
        if name.isidentifier() and name.endswith(("Error", "Exception", "Timeout")):
            return name
    return "Error"
