"""What `dbt source freshness` and `dbt docs generate` found in the warehouse."""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any

from pipeledger.common.fields import at, count, mapping, moment, text
from pipeledger.dbt.artifacts import Artifact
from pipeledger.dbt.declarations import declaration_of, freshness_location_of
from pipeledger.dbt.project import Project
from pipeledger.dbt.results import Results
from pipeledger.model.dbt import DBT, OTHER_FAILED
from pipeledger.model.declarations import Declaration
from pipeledger.model.durations import parse_duration
from pipeledger.model.events import DatasetDeclared, DatasetReported, Event, Failure, Output
from pipeledger.model.future import MAX_AHEAD
from pipeledger.model.times import format_time


def freshness_events(project: Project, sources: Artifact) -> Iterator[Event]:
    """Yield each source's newest load, and its thresholds as an SLA.

    They are declared from here and not from the manifest: where nobody runs the check, nothing could meet them.
    """
    for result in sources.content["results"]:
        if (key := result["unique_id"]) not in project.tables:
            continue
        dataset, seen_at = project.tables[key], moment(result, "snapshotted_at") or sources.generated_at
        # A check that could not run has no criteria.
        criteria = mapping(result, "criteria") or mapping(project.nodes[key], "freshness")
        if (sla := _sla(criteria)) and not declaration_of(project, key)[0].freshness_sla:
            yield DatasetDeclared(dataset, DBT, sources.generated_at, sla, location=freshness_location_of(project))
        if "max_loaded_at" in result:
            # dbt dates an empty table in the year 1. One row in the future would hide every missed load.
            loaded_at = moment(result, "max_loaded_at")
            updated_at = loaded_at if loaded_at and loaded_at - seen_at <= MAX_AHEAD else None
            yield DatasetReported(Output(dataset, kind="observation", updated_at=updated_at), seen_at)


def stale_sources(project: Project, sources: Artifact) -> Results:
    """Return why the check failed, for the task that ran it. Its exit status says no more."""
    failures = {}
    for result in sources.content["results"]:
        if (key := result["unique_id"]) in project.tables and result.get("status") in ("error", "runtime error"):
            loaded_at, name = moment(result, "max_loaded_at"), project.tables[key].name
            state = (
                f"is stale: its newest row is from {format_time(loaded_at)}"
                if loaded_at
                else "is empty, or could not be checked"
            )
            failures[key] = Failure(OTHER_FAILED, f"The source {name} {state}.")
    return Results({}, {}, failures, {})


def catalog_events(project: Project, catalog: Artifact) -> Iterator[Event]:
    """Yield each table's real columns. Those that a project documents may be any few of them, and are no schema."""
    for section in ("nodes", "sources"):
        for key, table in mapping(catalog.content, section).items():
            if key in project.tables:
                ordered = sorted(mapping(table, "columns").values(), key=lambda column: count(column, "index") or 0)
                columns = tuple((str(column["name"]), text(column, "type") or "") for column in ordered)
                rows, size = _statistic(table, "row_count", "num_rows"), _statistic(table, "bytes", "num_bytes")
                output = Output(project.tables[key], rows, size, columns or None, kind="observation")
                yield DatasetReported(output, catalog.generated_at)


def _sla(criteria: Mapping[str, Any]) -> Declaration | None:
    warn, error = _age(criteria.get("warn_after")), _age(criteria.get("error_after"))
    if (limit := error or warn) is None:
        return None
    is_earlier = warn and warn[1] < limit[1]
    warn_seconds = round(warn[1].total_seconds()) if warn and is_earlier else None
    return Declaration(freshness_sla=limit[0], warn_after_seconds=warn_seconds)


def _age(threshold: Any) -> tuple[str, timedelta] | None:
    spelled = f"{count(threshold, 'count')}{(text(threshold, 'period') or '')[:1]}"
    try:
        return spelled, parse_duration(spelled)
    except ValueError:
        return None


def _statistic(table: Any, *names: str) -> int | None:
    found = (count(table, "stats", name, "value") for name in names if at(table, "stats", name, "include"))
    return next(found, None)
