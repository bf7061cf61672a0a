"""meta_derived_applied_runs: which runs each derived table has counted.

Claim, update and APPLIED commit together, so on these stores a killed process leaves no claim.
"""

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from uuid import uuid4

from sqlalchemy import or_, select
from sqlalchemy.engine import Connection

from pipeledger.store import tables
from pipeledger.store.rows import Row, fetch_in, save, select_all

DERIVED_TABLES = (tables.daily_stats.name, tables.health.name, tables.sla_status.name)
CLAIM_LIFETIME = timedelta(minutes=60)
_TABLE = tables.guard


def claim(connection: Connection, run_ids: Collection[str], now: datetime, *, are_unclaimed: bool = False) -> set[str]:
    """Mark as applied the runs that were never claimed, and return them: only they may be added to the totals."""
    known = set() if are_unclaimed else {run_id for run_id, _ in _load(connection, run_ids)}
    won = set(run_ids) - known
    save(connection, _TABLE, _rows(won, "APPLIED", now), {})
    return won


def mark_failed(connection: Connection, run_ids: Collection[str], message: str, now: datetime) -> None:
    save(connection, _TABLE, _rows(run_ids, "FAILED", now, message), _load(connection, run_ids))


def mark_recomputed(connection: Connection, run_ids: Collection[str], lifetime: timedelta, now: datetime) -> int:
    """Mark runs as applied after a recomputation. Return how many live claims were left alone."""
    stored = _load(connection, run_ids)
    live = {key for key, row in stored.items() if row["status"] == "CLAIMED" and row["claimed_at"] > now - lifetime}
    settled = live | {key for key, row in stored.items() if row["status"] == "APPLIED"}
    rows = [row for row in _rows(run_ids, "APPLIED", now) if (row["run_id"], row["derived_table"]) not in settled]
    save(connection, _TABLE, rows, stored)
    return len(live)


def pipelines_to_retry(connection: Connection, now: datetime) -> set[str]:
    has_failed = _TABLE.c.status == "FAILED"
    query = (
        select(tables.runs.c.pipeline_key)
        .join_from(_TABLE, tables.runs, tables.runs.c.run_id == _TABLE.c.run_id)
        .where(_TABLE.c.status.in_(["FAILED", "CLAIMED"]), or_(has_failed, _TABLE.c.claimed_at <= now - CLAIM_LIFETIME))
    )
    return set(connection.execute(query.distinct()).scalars())


def unapplied(connection: Connection, run_ids: Collection[str]) -> list[tuple[str, str, str]]:
    """Return (run id, derived table, status) wherever the status is not APPLIED."""
    stored = _load(connection, run_ids)
    keys = [(run_id, table) for run_id in run_ids for table in DERIVED_TABLES]
    statuses = [(*key, stored[key]["status"] if key in stored else "missing") for key in keys]
    return [status for status in statuses if status[2] != "APPLIED"]


def _load(connection: Connection, run_ids: Iterable[str]) -> dict[tuple[str, str], Row]:
    rows = fetch_in(connection, select_all(_TABLE), _TABLE.c.run_id, run_ids)
    return {(row["run_id"], row["derived_table"]): row for row in rows}


def _rows(run_ids: Iterable[str], status: str, now: datetime, message: str | None = None) -> list[Row]:
    shared = {
        "claim_token": str(uuid4()),
        "status": status,
        "claimed_at": now,
        "applied_at": now if status == "APPLIED" else None,
        "error_message": message,
    }
    return [shared | {"run_id": run_id, "derived_table": table} for run_id in run_ids for table in DERIVED_TABLES]
