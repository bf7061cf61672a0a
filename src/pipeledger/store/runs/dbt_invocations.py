"""meta_dbt_invocations: which attempts hold each dbt invocation, so that no other report of it counts."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model.events import AttemptReported
from pipeledger.model.ids import stable_id
from pipeledger.store import tables
from pipeledger.store.records import read_tuples_in
from pipeledger.store.rows import Row, fetch_by, fetch_in, save, select_all

_TABLE = tables.dbt_invocations
_KEYS = select(_TABLE.c.invocation_key)


@dataclass(frozen=True)
class Claim:
    """An attempt that holds an invocation."""

    invocation_id: str
    project: str
    run_id: str
    node_id: str
    orchestrator: str


def invocation_key(environment: str, invocation_id: str) -> str:
    """Leave the project out, as a dataset's key does: a task and its dbt-ol need not report to the same one."""
    return stable_id("dbt invocation", environment, invocation_id.lower())


def load_claims(connection: Connection, environment: str, invocation_ids: Iterable[str]) -> list[Claim]:
    keys = {invocation_key(environment, one) for one in invocation_ids}
    rows = fetch_in(connection, select_all(_TABLE), _TABLE.c.invocation_key, keys)
    return [Claim(*(row[name] for name in Claim.__match_args__)) for row in rows]


def claimed_among(connection: Connection, keys: Iterable[str]) -> set[str]:
    return {key for (key,) in read_tuples_in(connection, _KEYS, _TABLE.c.invocation_key, keys)}


def save_claims(connection: Connection, reports: Iterable[AttemptReported]) -> None:
    """Store the invocations that the reports name. Of several reports of one attempt, the latest gives the run."""
    reported = [_row(report, one) for report in reports for one in report.detail.dbt_invocations]
    stored = fetch_by(connection, _TABLE.c.claim_id, {row["claim_id"] for row in reported})
    rows = sorted([*stored.values(), *reported], key=lambda row: (row["reported_at"], row["run_id"]))
    save(connection, _TABLE, {row["claim_id"]: row for row in rows}.values(), stored)


def _row(report: AttemptReported, invocation_id: str) -> Row:
    run = report.run
    key = invocation_key(run.pipeline.environment, invocation_id)
    return {
        "claim_id": stable_id(key, report.node_id),
        "invocation_key": key,
        "invocation_id": invocation_id,
        "project": run.pipeline.project,
        "environment": run.pipeline.environment,
        "run_id": run.id,
        "node_id": report.node_id,
        "orchestrator": run.orchestrator,
        "reported_at": report.reported_at,
    }
