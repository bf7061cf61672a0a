"""The tasks whose lineage is incomplete, because some of their SQL could not be read."""

import json

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model.formatting import counted
from pipeledger.model.metrics import UNPARSED_SQL
from pipeledger.store import tables
from pipeledger.store.records import read_tuples_in
from pipeledger.store.runs.queries import latest_runs

_SHOWN = 10


def unparsed_sql(connection: Connection) -> list[str]:
    """Return a line for each such task in its pipeline's latest run."""
    pipeline, node = tables.pipelines.c, tables.nodes.c
    keys = connection.execute(select(pipeline.pipeline_key).where(pipeline.state != "retired")).scalars().all()
    query = select(node.pipeline_name, node.node_name, node.metrics_json).where(
        node.metrics_json.contains(UNPARSED_SQL, autoescape=True)
    )
    counts: dict[tuple[str, str], int] = {}
    run_ids = [run.run_id for run in latest_runs(connection, keys).values()]
    for pipeline_name, node_name, metrics in read_tuples_in(connection, query, node.run_id, run_ids):
        task, count = (pipeline_name, node_name), json.loads(metrics).get(UNPARSED_SQL)
        if isinstance(count, int) and count > 0:
            counts[task] = max(count, counts.get(task, 0))
    lines = [
        f"{pipeline_name}, task {task}: {counted(count, 'SQL statement')} could not be read, so its lineage may be "
        "incomplete. To add to it, give the task inlets and outlets."
        for (pipeline_name, task), count in sorted(counts.items())
    ]
    more = [f"The same goes for {counted(len(lines) - _SHOWN, 'more task')}."] if len(lines) > _SHOWN else []
    return [*lines[:_SHOWN], *more]
