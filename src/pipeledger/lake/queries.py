"""The aggregate queries over a lake's facts from which the derived tables are computed."""

from collections.abc import Collection
from datetime import date, datetime

from pipeledger.lake.engine import Engine, literal, sql_in
from pipeledger.model.times import EPOCH, start_of
from pipeledger.store.rows import Row

# A run is of an older period if a success that ended before it has a later one. Among equal ends the
# earlier periods come first, so that none of them overtakes another.
_NEWEST_SO_FAR = """max(success_period) OVER (
    PARTITION BY pipeline_key ORDER BY ended_at, period_end ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW
)"""
_IS_OF_NEWEST_PERIOD = """(period_end IS NULL OR (
    period_end >= coalesce(newest_period, period_end) AND period_end >= coalesce(archived_period, period_end)
))"""


def day_totals(engine: Engine, keys: Collection[str], since: date) -> list[Row]:
    """Total each pipeline's days. The `unbilled_` totals cover the runs that have no bill of their own."""
    return engine.query(f"""
        SELECT pipeline_key, ended_on, count(*) AS runs,
            count(CASE WHEN status = 'SUCCESS' THEN 1 END) AS successes,
            sum(rows_processed) AS total_rows, sum(duration_ms) AS total_duration_ms,
            count(duration_ms) AS timed_runs, sum(estimated_cost_usd) AS estimated_cost_usd,
            count(CASE WHEN billed_id IS NULL THEN 1 END) AS unbilled_runs,
            sum(CASE WHEN billed_id IS NULL THEN duration_ms END) AS unbilled_ms,
            sum(CASE WHEN billed_id IS NULL THEN estimated_cost_usd END) AS unbilled_estimate
        FROM ({_dated_runs(engine, keys, since)}) r
        LEFT JOIN (SELECT DISTINCT run_id AS billed_id FROM {{meta_costs}}) b ON b.billed_id = r.run_id
        GROUP BY pipeline_key, ended_on
    """)


def day_charges(engine: Engine, keys: Collection[str], since: date) -> list[Row]:
    """Total each source's bills for a pipeline's day: those that name a run, and those that do not."""
    return engine.query(f"""
        SELECT r.pipeline_key, r.ended_on, c.source, sum(c.amount_usd) AS amount, true AS names_a_run
        FROM {{meta_costs}} c JOIN ({_dated_runs(engine, keys, since)}) r ON r.run_id = c.run_id
        GROUP BY r.pipeline_key, r.ended_on, c.source
        UNION ALL
        SELECT pipeline_key, `date` AS ended_on, source, sum(amount_usd) AS amount, false AS names_a_run
        FROM {{meta_costs}} WHERE run_id IS NULL AND {sql_in("pipeline_key", keys)}
        GROUP BY pipeline_key, `date`, source
    """)


def run_totals(engine: Engine, keys: Collection[str], before: datetime | None = None) -> list[Row]:
    """Total each pipeline's runs that are not yet in its archived totals."""
    in_range = f"ended_at < {literal(before)}" if before else "1 = 1"
    return engine.query(f"""
        SELECT pipeline_key, count(CASE WHEN status = 'SUCCESS' THEN 1 END) AS successes,
            count(CASE WHEN status = 'FAILURE' THEN 1 END) AS failures,
            max(CASE WHEN status = 'SUCCESS' THEN ended_at END) AS last_success_at,
            max(CASE WHEN status = 'FAILURE' THEN ended_at END) AS last_failure_at,
            max(success_period) AS latest_period_end
        FROM ({_runs(keys)}) r WHERE {in_range} GROUP BY pipeline_key
    """)


def latest_run_ids(engine: Engine, keys: Collection[str]) -> dict[str, str]:
    rows = engine.query(f"""
        SELECT pipeline_key, run_id FROM (
            SELECT pipeline_key, run_id,
                row_number() OVER (PARTITION BY pipeline_key ORDER BY ended_at DESC, status, run_id) AS place
            FROM (SELECT r.*, {_NEWEST_SO_FAR} AS newest_period FROM ({_runs(keys)}) r) w
            WHERE {_IS_OF_NEWEST_PERIOD}
        ) ranked WHERE place = 1
    """)
    return {row["pipeline_key"]: row["run_id"] for row in rows}


def last_refreshes(
    engine: Engine, keys: Collection[str], until: datetime | None = None, *, counts_empty: bool = False
) -> dict[str, datetime]:
    in_range = f"ended_at <= {literal(until)}" if until else "1 = 1"
    rows = engine.query(f"""
        SELECT pipeline_key, max(ended_at) AS ended_at FROM ({_refreshes(keys, counts_empty=counts_empty)}) f
        WHERE {in_range} GROUP BY pipeline_key
    """)
    return {row["pipeline_key"]: row["ended_at"] for row in rows}


def refreshes_after(engine: Engine, keys: Collection[str], since: datetime) -> list[Row]:
    """Return the refresh times after `since`, in order. Whether a deadline was met depends on earlier ones."""
    return engine.query(f"""
        SELECT pipeline_key, ended_at, is_rerun FROM ({_refreshes(keys)}) f
        WHERE ended_at > {literal(since)} ORDER BY ended_at, is_rerun
    """)


def _dated_runs(engine: Engine, keys: Collection[str], since: date) -> str:
    return f"""
        SELECT run_id, pipeline_key, {engine.utc_date("run_end_at")} AS ended_on, status, rows_processed,
            duration_ms, estimated_cost_usd
        FROM {{meta_pipeline_runs}}
        WHERE {sql_in("pipeline_key", keys)} AND run_end_at >= {literal(start_of(since))}
    """


def _runs(keys: Collection[str]) -> str:
    # A wrong clock may have put `folded_until` in the future, but a run after the last that was folded is not folded.
    ends = (f"coalesce(a.{name}, {literal(EPOCH)})" for name in ("last_success_at", "last_failure_at"))
    is_newer = " AND ".join(f"r.run_end_at > {end}" for end in ends)
    return f"""
        SELECT r.pipeline_key, r.run_id, r.native_key, r.status, r.nodes_failed, r.backfill_lag_seconds,
            r.rows_processed,
            r.run_end_at AS ended_at, r.period_end, a.latest_period_end AS archived_period,
            CASE WHEN r.status = 'SUCCESS' THEN r.period_end END AS success_period
        FROM {{meta_pipeline_runs}} r LEFT JOIN {{meta_archived_totals}} a ON a.pipeline_key = r.pipeline_key
        WHERE {sql_in("r.pipeline_key", keys)}
            AND (r.run_end_at >= coalesce(a.folded_until, r.run_end_at) OR {is_newer})
    """


def _sla_nodes(keys: Collection[str]) -> str:
    """Select the successes of each `sla_node`. A mapped one has succeeded when none of its instances failed."""
    named = f"""
        SELECT n.pipeline_key, n.run_id, n.map_key, n.status, n.run_end_at, n.rows_processed
        FROM {{meta_node_runs}} n JOIN {{meta_pipelines}} p ON p.sla_node_key = n.node_key
        WHERE {sql_in("n.pipeline_key", keys)}
    """
    return f"""
        SELECT n.pipeline_key, n.run_id, n.map_key, n.run_end_at,
            max(coalesce(n.rows_processed, 1)) OVER (PARTITION BY n.run_id) AS most_rows
        FROM ({named}) n
        LEFT JOIN (
            SELECT DISTINCT run_id FROM (
                SELECT run_id, count(CASE WHEN status = 'SUCCESS' THEN 1 END) AS successes,
                    count(CASE WHEN status = 'FAILURE' THEN 1 END) AS failures
                FROM ({named}) i GROUP BY run_id, map_key
            ) instances WHERE successes = 0 AND failures > 0
        ) failed ON failed.run_id = n.run_id
        WHERE n.status = 'SUCCESS' AND n.run_end_at IS NOT NULL
            AND (n.map_key IS NULL OR failed.run_id IS NULL)
    """


def _refreshes(keys: Collection[str], *, counts_empty: bool = False) -> str:
    """Select refreshes as store/slas/pipeline_refreshes.py does, with windows for subqueries that the engines lack."""
    # Users' text cannot match, since its quotes are escaped.
    needs_no_rows = "1 = 1" if counts_empty else """coalesce(p.sla_json, '') NOT LIKE '%"needs_rows":true%'"""
    has_enough = f"({needs_no_rows} OR coalesce(r.rows_processed, 1) <> 0)"
    is_full_success = f"p.sla_node_key IS NULL AND r.status = 'SUCCESS' AND r.nodes_failed = 0 AND {has_enough}"
    candidates = f"""
        SELECT r.pipeline_key, r.run_id, r.native_key, r.ended_at, r.period_end, r.success_period,
            r.archived_period, CASE WHEN {is_full_success} THEN r.ended_at END AS done_at,
            {is_full_success} AND r.backfill_lag_seconds <= coalesce(p.sla_window_seconds, 0) AS may_refresh
        FROM ({_runs(keys)}) r JOIN {{meta_pipelines}} p ON p.pipeline_key = r.pipeline_key
        UNION ALL
        SELECT n.pipeline_key, n.run_id, coalesce(r.native_key, f.native_key) AS native_key,
            n.run_end_at AS ended_at, coalesce(r.period_end, f.period_end) AS period_end,
            nullif(n.run_end_at, n.run_end_at) AS success_period, a.latest_period_end AS archived_period,
            CASE WHEN r.run_id IS NOT NULL THEN n.run_end_at END AS done_at,
            r.backfill_lag_seconds <= coalesce(p.sla_window_seconds, 0)
                OR (f.run_type <> 'backfill' AND n.map_key IS NULL) AS may_refresh
        FROM ({_sla_nodes(keys)}) n JOIN {{meta_pipelines}} p ON p.pipeline_key = n.pipeline_key
        LEFT JOIN {{meta_pipeline_runs}} r ON r.run_id = n.run_id
        LEFT JOIN {{meta_active_runs}} f ON f.run_id = n.run_id
        LEFT JOIN {{meta_archived_totals}} a ON a.pipeline_key = n.pipeline_key
        WHERE {needs_no_rows} OR n.most_rows <> 0
    """
    return f"""
        SELECT pipeline_key, ended_at, coalesce(
            first_of_native < first_of_run OR (period_end IS NOT NULL AND first_of_period < first_of_run), false
        ) AS is_rerun
        FROM (
            SELECT c.*, {_NEWEST_SO_FAR} AS newest_period,
                min(CASE WHEN may_refresh THEN ended_at END) OVER (PARTITION BY run_id) AS first_of_run,
                min(done_at) OVER (PARTITION BY native_key) AS first_of_native,
                min(done_at) OVER (PARTITION BY pipeline_key, period_end) AS first_of_period
            FROM ({candidates}) c
        ) w WHERE may_refresh AND {_IS_OF_NEWEST_PERIOD}
    """
