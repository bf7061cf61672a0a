"""Converts facts to OpenLineage run events.

The standard has no field for a skip, a retry or a partition, so those go in custom facets. Other
consumers ignore them, and a ledger that ingests them gets the same runs.
"""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from pipeledger.model.events import (
    ALL_COLUMNS,
    CANCELLED,
    Alias,
    AttemptReported,
    ColumnEdge,
    Failure,
    Output,
    RunFinished,
    RunStarted,
)
from pipeledger.model.ids import DatasetId, RunKey

OWN_FACET = "pipeledger"
_PRODUCER = "urn:pipeledger"
_SPEC = "https://openlineage.io/spec"
_CORE = f"{_SPEC}/2-0-2/OpenLineage.json#/$defs"
_VERSIONS = {
    "ColumnLineageDataset": "1-2-0",
    "ErrorMessageRun": "1-0-1",
    "LifecycleStateChangeDataset": "1-0-1",
    "NominalTimeRun": "1-0-1",
    "OutputStatisticsOutputDataset": "1-0-2",
    "OwnershipJob": "1-0-1",
    "ParentRun": "1-1-0",
    "SchemaDataset": "1-1-1",
    "SymlinksDataset": "1-0-1",
}

Json = dict[str, Any]


def events_of(fact: RunStarted | AttemptReported | RunFinished, namespace: str) -> list[Json]:
    run = fact.run
    job: Json = {"namespace": namespace, "name": run.pipeline.name}
    if isinstance(fact, AttemptReported):
        return _attempt_events(fact, job)
    own = _run_fields(run) | {"runType": fact.run_type, "url": fact.url, "partition": fact.partition}
    facets = {}
    if period_end := _time(fact.period_end):
        facets["nominalTime"] = _facet("NominalTimeRun", nominalStartTime=period_end, nominalEndTime=period_end)
    if isinstance(fact, RunStarted):
        return [_event("START", fact.started_at, run.id, job, facets, own)]
    if fact.owner:
        job["facets"] = {"ownership": _facet("OwnershipJob", owners=[{"name": one} for one in fact.owner.split(", ")])}
    own |= _end_fields(fact.status, fact.native_status, fact.started_at, fact.ended_at, fact.reported_at, fact.failure)
    own |= {"terminalNodes": fact.terminal_nodes and list(fact.terminal_nodes), "layer": fact.layer}
    state = _state(fact.status, fact.native_status)
    return [_event(state, fact.ended_at, run.id, job, facets | _error(fact.failure), own)]


def _attempt_events(fact: AttemptReported, pipeline: Json) -> list[Json]:
    outcome, detail = fact.outcome, fact.detail
    assert outcome is not None
    job = pipeline | {"name": f"{pipeline['name']}.{fact.node_name}"}
    facets = {"parent": _facet("ParentRun", run={"runId": fact.run.id}, job=pipeline)}
    own = _run_fields(fact.run) | {
        "node": fact.node_name,
        "attempt": fact.attempt,
        "mapKey": fact.map_key,
        "url": outcome.url,
    }
    events = [_event("START", outcome.started_at, fact.node_id, job, facets, own)] if outcome.started_at else []
    own |= _end_fields(
        outcome.status, outcome.native_status, outcome.started_at, outcome.ended_at, fact.reported_at, fact.failure
    )
    own |= {"metrics": dict(detail.metrics), "waitsFor": list(detail.waits_for), "triggers": list(detail.triggers)}
    own["dbtInvocations"] = list(detail.dbt_invocations) or None
    state, ended_at = _state(outcome.status, outcome.native_status), outcome.ended_at or fact.reported_at
    end = _event(state, ended_at, fact.node_id, job, facets | _error(fact.failure), own)
    end["inputs"] = [_name(one) | {"facets": _symlinks(one, detail.aliases)} for one in detail.inputs]
    end["outputs"] = [_output(one, detail.aliases) for one in detail.outputs]
    return [*events, end]


def _event(state: str, at: datetime, run_id: str, job: Json, facets: Json, own: Json) -> Json:
    return {
        "eventType": state,
        "eventTime": _time(at),
        "producer": _PRODUCER,
        "schemaURL": f"{_CORE}/RunEvent",
        "run": {"runId": run_id, "facets": facets | {OWN_FACET: _facet("Run", **own)}},
        "job": job,
    }


def _state(status: str, native_status: str) -> str:
    return "COMPLETE" if status != "FAILURE" else "ABORT" if native_status == CANCELLED else "FAIL"


def _run_fields(run: RunKey) -> Json:
    native = {"nativeRunId": run.native_run_id, "execution": run.execution}
    return native | {"pipeline": run.pipeline.name, "orchestrator": run.orchestrator, "source": run.source}


def _end_fields(
    status: str,
    native_status: str,
    started_at: datetime | None,
    ended_at: datetime | None,
    reported_at: datetime,
    failure: Failure | None,
) -> Json:
    times = {"startedAt": _time(started_at), "endedAt": _time(ended_at), "reportedAt": _time(reported_at)}
    return times | {"status": status, "nativeStatus": native_status, "errorType": failure and failure.error_type}


def _error(failure: Failure | None) -> Json:
    if failure is None:
        return {}
    fields = {"message": failure.message or failure.error_type, "stackTrace": failure.stack_trace}
    return {"errorMessage": _facet("ErrorMessageRun", programmingLanguage="python", **fields)}


def _output(output: Output, aliases: Iterable[Alias]) -> Json:
    facets = _symlinks(output.dataset, aliases)
    if output.columns:
        fields = [{"name": name, "type": kind} for name, kind in output.columns]
        facets["schema"] = _facet("SchemaDataset", fields=fields)
    if output.column_edges:
        facets["columnLineage"] = _column_lineage(output.column_edges)
    if output.kind == "drop":
        facets["lifecycleStateChange"] = _facet("LifecycleStateChangeDataset", lifecycleStateChange="DROP")
    own = {"kind": output.kind, "partition": output.partition, "isCommitted": output.is_committed}
    times = {"at": _time(output.at), "periodEnd": _time(output.period_end), "updatedAt": _time(output.updated_at)}
    sources = None if output.inputs is None else list(map(_name, output.inputs))
    written = {OWN_FACET: _facet("OutputDataset", inputs=sources, **own, **times)}
    if output.rows is not None or output.byte_count is not None:
        statistics = _facet("OutputStatisticsOutputDataset", rowCount=output.rows, size=output.byte_count)
        written["outputStatistics"] = statistics
    return _name(output.dataset) | {"facets": facets, "outputFacets": written}


def _column_lineage(edges: Iterable[ColumnEdge]) -> Json:
    fields: dict[str, Json] = defaultdict(lambda: {"inputFields": []})
    whole: list[Json] = []
    for edge in edges:
        if edge.upstream is None:
            fields[edge.column]["untraced"] = True
        else:
            transformations = [{"type": edge.kind.upper()}]
            source = _name(edge.upstream) | {"field": edge.upstream_column, "transformations": transformations}
            (whole if edge.column == ALL_COLUMNS else fields[edge.column]["inputFields"]).append(source)
    return _facet("ColumnLineageDataset", fields=dict(fields), dataset=whole)


def _symlinks(dataset: DatasetId, aliases: Iterable[Alias]) -> Json:
    own = [one for one in aliases if one.dataset == dataset]
    links = [_name(one.other) | {"type": "TABLE" if one.is_catalog else "ALIAS"} for one in own]
    return {"symlinks": _facet("SymlinksDataset", identifiers=links)} if links else {}


def _name(dataset: DatasetId) -> Json:
    return {"namespace": dataset.namespace, "name": dataset.name}


def _facet(kind: str, /, **values: Any) -> Json:
    base = f"{_SPEC}/facets/{_VERSIONS[kind]}/{kind}Facet.json#/$defs" if kind in _VERSIONS else _CORE
    fields = {name: value for name, value in values.items() if value is not None}
    return {"_producer": _PRODUCER, "_schemaURL": f"{base}/{kind}Facet"} | fields


def _time(moment: datetime | None) -> str | None:
    return moment.isoformat() if moment else None
