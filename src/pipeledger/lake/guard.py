"""The guard table (meta_derived_applied_runs) on a lake, where a claim outlives its commit and so carries a token."""

from datetime import datetime, timedelta
from uuid import uuid4

from pipeledger.lake.engine import Engine, literal
from pipeledger.store import tables
from pipeledger.store.guard import CLAIM_LIFETIME, DERIVED_TABLES
from pipeledger.store.rows import Row

_DERIVED = " UNION ALL ".join(f"SELECT {literal(name)} AS derived_table" for name in DERIVED_TABLES)


def claim(engine: Engine, runs: str, now: datetime, lifetime: timedelta = CLAIM_LIFETIME) -> str:
    """Claim the unapplied runs that meet the condition `runs`, except those with a live claim. Return the token."""
    token = str(uuid4())
    is_free = f"status <> 'CLAIMED' OR claimed_at <= {literal(now - lifetime)}"
    claims = f"""SELECT run_id, derived_table, {literal(token)} AS claim_token, 'CLAIMED' AS status,
        {literal(now)} AS claimed_at FROM ({_unapplied(runs)}) u WHERE {is_free}"""
    engine.merge(tables.guard, "upsert", claims)
    return token


def settle(engine: Engine, token: str, now: datetime, error: str | None = None) -> None:
    """Mark as applied, or as failed, the claims that still carry this token."""
    outcome = (
        f"'FAILED' AS status, {literal(error)} AS error_message"
        if error
        else f"'APPLIED' AS status, {literal(now)} AS applied_at, nullif(status, status) AS error_message"
    )
    settled = f"""SELECT run_id, derived_table, {outcome} FROM {{meta_derived_applied_runs}}
        WHERE claim_token = {literal(token)} AND status = 'CLAIMED'"""
    engine.merge(tables.guard, "update", settled)


def unapplied(engine: Engine, runs: str) -> list[Row]:
    """Count, for each pipeline, derived table and status, the runs that are not APPLIED."""
    return engine.query(f"""
        SELECT pipeline_key, derived_table, status, count(*) AS runs, min(run_id) AS run_id
        FROM ({_unapplied(runs)}) u GROUP BY pipeline_key, derived_table, status
    """)


def _unapplied(runs: str) -> str:
    return f"""
        SELECT r.pipeline_key, r.run_id, d.derived_table, coalesce(g.status, 'missing') AS status, g.claimed_at
        FROM (SELECT run_id, pipeline_key FROM {{meta_pipeline_runs}} WHERE {runs}) r CROSS JOIN ({_DERIVED}) d
        LEFT JOIN {{meta_derived_applied_runs}} g ON g.run_id = r.run_id AND g.derived_table = d.derived_table
        WHERE coalesce(g.status, 'missing') <> 'APPLIED'
    """
