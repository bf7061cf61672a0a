"""Makes the runs of `ingest` give way to a task that reports the same dbt invocation, whichever comes first."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlalchemy.engine import Connection

from pipeledger.model.dbt import DBT
from pipeledger.model.events import AttemptReported, Event, RunFinished
from pipeledger.model.ids import PipelineId, RunKey
from pipeledger.store import tables
from pipeledger.store.rows import Row, delete_in, fetch_by, fetch_in, select_all
from pipeledger.store.runs.attempt_reports import load_notes
from pipeledger.store.runs.attempts import report_in
from pipeledger.store.runs.dbt_invocations import load_claims
from pipeledger.store.runs.pipeline_runs import record_in

_Fact = AttemptReported | RunFinished


def without_repeats(connection: Connection, events: Sequence[Event]) -> tuple[Sequence[Event], list[_Fact]]:
    """Return the events that count, and the stored facts that they replace."""
    facts = [event for event in events if isinstance(event, _Fact)]
    ingested = {fact.run for fact in facts if fact.run.orchestrator == DBT}
    of_tasks = {
        (fact.run.pipeline.environment, invocation)
        for fact in facts
        if isinstance(fact, AttemptReported) and fact.run.orchestrator != DBT
        for invocation in fact.detail.dbt_invocations
    }
    if not (ingested or of_tasks):
        return events, []
    repeats = {run.id for run in ingested if _is_repeat(connection, run, of_tasks)}
    claims = (claim for environment, one in of_tasks for claim in load_claims(connection, environment, [one]))
    replaced = {claim.run_id for claim in claims if claim.orchestrator == DBT}
    delete_in(connection, tables.dbt_invocations.c.run_id, replaced)
    stored = fetch_by(connection, tables.runs.c.run_id, replaced).values()
    kept = [event for event in events if not (isinstance(event, _Fact) and event.run.id in repeats)]
    return kept, [fact for row in stored for fact in _facts_of(connection, row)]


def _is_repeat(connection: Connection, run: RunKey, of_tasks: set[tuple[str, str]]) -> bool:
    environment, invocation = run.pipeline.environment, run.native_run_id
    others = (claim for claim in load_claims(connection, environment, [invocation]) if claim.run_id != run.id)
    return (environment, invocation) in of_tasks or any(others)


def _facts_of(connection: Connection, row: Row) -> Iterator[_Fact]:
    pipeline = PipelineId(row["pipeline_name"], row["project"], row["environment"])
    run = RunKey(pipeline, DBT, row["native_run_id"], 0, row["source"])
    nodes = fetch_in(connection, select_all(tables.nodes), tables.nodes.c.run_id, [run.id])
    notes = load_notes(connection, [node["node_id"] for node in nodes])
    for node in nodes:
        report, own = report_in(node, run), notes.get(node["node_id"], {}).values()
        yield from [replace(report, failure=note.failure, detail=note.detail) for note in own] or [report]
    yield record_in(row, run)
