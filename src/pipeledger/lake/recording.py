"""Records events in a lake.

The rows that they touch are copied to a scratch database in memory, where the SQL stores' own code merges
them. Delta has no transaction across tables, so the merge repeats until nothing is left to write. That
also picks up what another writer has added meanwhile, and finishes the work of one that was killed.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date, datetime
from functools import partial

from sqlalchemy import Table, create_engine, select
from sqlalchemy.engine import Connection

from pipeledger.lake import guard, summaries
from pipeledger.lake.delta import DeltaLake
from pipeledger.lake.engine import rows_of, sql_in, write_changes
from pipeledger.model.declarations import ProjectConfig
from pipeledger.model.errors import PipeledgerError
from pipeledger.model.events import AttemptReported, PipelineDeclared, RunFinished, RunStarted
from pipeledger.store import projects, tables
from pipeledger.store.facts import write_facts
from pipeledger.store.pipelines.declarations import apply_pipeline_rules
from pipeledger.store.rows import Row, fetch, insert
from pipeledger.store.runs.shared_details import referenced_ids
from pipeledger.store.sync.keys import key_of

Fact = RunStarted | AttemptReported | RunFinished

_DECLARATIONS = (tables.projects, tables.config_versions, tables.pipelines)
# In the order of writing: whoever sees a run sees its attempts.
_FACTS = (
    tables.shared_details,
    tables.notes,
    tables.nodes,
    tables.failures,
    tables.checks,
    tables.runs,
    tables.active_runs,
)
_DERIVED = (tables.guard, tables.daily_stats, tables.health, tables.sla_status)
_MAX_PASSES = 10


@dataclass(frozen=True)
class Declared:
    """The configs, and the pipelines declared in orchestrator code, from the writer's own ledger."""

    configs: Mapping[projects.ProjectId, ProjectConfig]
    pipelines: Sequence[PipelineDeclared]


def record(lake: DeltaLake, facts: Sequence[Fact], declared: Declared, now: datetime) -> None:
    run_ids = {fact.run.id for fact in facts}
    keys = {fact.run.pipeline.key for fact in facts}
    # A correction may move a run out of a day, and after a kill nothing would say which day that was.
    is_known = lake.query(f"SELECT 1 AS found FROM {{meta_pipeline_runs}} WHERE {_same_native_run(facts)} LIMIT 1")
    ends = [fact.ended_at.date() for fact in facts if isinstance(fact, RunFinished)]
    since = date(1970, 1, 1) if is_known else min(ends, default=now.date())
    for _ in range(_MAX_PASSES):
        written: list[tuple[Table, Row]] = []
        lake.rewrite([*_DECLARATIONS, *_FACTS], partial(_merge, lake, facts, declared, now, written))
        keys |= {row["pipeline_key"] for table, row in written if table is tables.pipelines}
        if not written:
            break
    token = guard.claim(lake, sql_in("run_id", run_ids), now)
    try:
        summaries.recompute(lake, keys, now, since)
    except Exception as error:
        with suppress(PipeledgerError):
            guard.settle(lake, token, now, type(error).__name__)
        raise
    guard.settle(lake, token, now)
    for table in (*_FACTS, *_DERIVED, tables.pipelines, tables.dataset_metrics):
        lake.compact(table)


def _same_native_run(facts: Collection[Fact]) -> str:
    return sql_in("native_key", (fact.run.native_key for fact in facts))


def _merge(
    lake: DeltaLake, facts: Sequence[Fact], declared: Declared, now: datetime, written: list[tuple[Table, Row]]
) -> None:
    before = {table: rows_of(lake, table) for table in (*_DECLARATIONS, tables.horizons)}
    if any(row["kept_from"] >= now.date() for row in before[tables.horizons]):
        before[tables.archived_totals] = rows_of(lake, tables.archived_totals)  # they correct such a horizon
    for table in (tables.runs, tables.active_runs):
        before[table] = rows_of(lake, table, _same_native_run(facts))
    run_ids = sql_in("run_id", {*(fact.run.id for fact in facts), *(run["run_id"] for run in before[tables.runs])})
    node_ids = {fact.node_id for fact in facts if isinstance(fact, AttemptReported)}
    for table in (tables.nodes, tables.failures, tables.checks):
        before[table] = rows_of(lake, table, f"{run_ids} OR {sql_in('node_id', node_ids)}")
    node_ids |= {node["node_id"] for node in before[tables.nodes]}
    before[tables.notes] = rows_of(lake, tables.notes, sql_in("node_id", node_ids))
    shared_ids = referenced_ids(note["detail_json"] or "" for note in before[tables.notes])
    before[tables.shared_details] = rows_of(lake, tables.shared_details, sql_in("detail_id", shared_ids))

    with _scratch(before) as scratch:
        for project_id, config in declared.configs.items():
            if projects.config_state(scratch, project_id, config) == "new":
                projects.save_config(scratch, project_id, config, now)
                project = projects.load_projects(scratch, [project_id])[project_id]
                apply_pipeline_rules(scratch, project_id, project, now)
        write_facts(scratch, [*declared.pipelines, *facts], now, is_repair=True)
        after = {table: fetch(scratch, select(table)) for table in (*_DECLARATIONS, *_FACTS, tables.dataset_metrics)}

    for table in (tables.shared_details, tables.dataset_metrics):
        [key] = table.primary_key
        before[table] = rows_of(lake, table, sql_in(key.name, (row[key.name] for row in after[table])))
    for table, rows in after.items():
        wanted, stored = ({key_of(table, row): row for row in side} for side in (rows, before[table]))
        written += [(table, row) for row in write_changes(lake, table, wanted, stored)]


@contextmanager
def _scratch(rows: Mapping[Table, Sequence[Row]]) -> Iterator[Connection]:
    engine = create_engine("sqlite://", future=True)
    try:
        with engine.begin() as connection:
            tables.metadata.create_all(connection, checkfirst=False)
            for table, table_rows in rows.items():
                insert(connection, table, table_rows)
            yield connection
    finally:
        engine.dispose()
