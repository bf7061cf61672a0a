"""Airflow's own record beside the ledger's, each read with plain SQL."""

from collections import Counter
from contextlib import suppress

from sqlalchemy.exc import DBAPIError

from pipeledger.model.ids import EXECUTIONS_PER_GENERATION
from tests.support.airflow import VERSION
from tests.support.sql import query
from tests.support.waiting import wait_for

_STATUSES = {"success": "SUCCESS", "failed": "FAILURE"}
_TRY = "t.dag_id, t.run_id, task_id, try_number, state, start_date, end_date"
_IN_TWO_TABLES = f"""
    SELECT {_TRY}, map_index, 1 AS is_current, try_number AS has_started FROM task_instance t
    UNION ALL SELECT {_TRY}, map_index, 0, try_number FROM task_instance_history t ORDER BY is_current DESC
"""
# A waiting task has the number of its next try. An empty task succeeds without being scheduled.
_IN_REGIONS = f"""
    SELECT {_TRY}, working_set AS is_current,
        CASE WHEN own.id IS NOT NULL OR pass.id IS NULL THEN region_index ELSE -1 END AS map_index,
        CASE WHEN pass.id IS NOT NULL THEN COALESCE(own.parent_region_index, region_index) END AS pass_number,
        (SELECT COUNT(*) FROM dynamic_region r WHERE r.family_root_id = pass.family_root_id
            AND r.created_at <= pass.created_at) AS fork,
        scheduled_dttm IS NOT NULL OR operator = 'EmptyOperator' AND state = 'success' AS has_started
    FROM task_instance t
    LEFT JOIN dynamic_region own ON own.id = t.region_id AND own.node_id = t.task_id
    LEFT JOIN dynamic_region pass
        ON pass.id = CASE WHEN own.id IS NULL THEN t.region_id ELSE own.parent_region_id END
    ORDER BY try_number
"""
_MONITOR = "pipeledger_sla_monitor"


def airflows_record(airflow):
    """Return a set of facts: each run's end, each try, and each task's final state."""
    facts = Counter()
    runs = airflow.query(f"SELECT * FROM dag_run WHERE state IN ('success', 'failed') AND dag_id <> '{_MONITOR}'")
    for run in runs:
        name = run["dag_id"], run["run_id"]
        logical_date = run.get("logical_date") or run.get("execution_date")
        facts["run", *name, _STATUSES[run["state"]], run["start_date"], run["end_date"], logical_date] += 1
    ended = {(run["dag_id"], run["run_id"]) for run in runs}
    tries, last_states = {}, {}
    # A try that is in the history ended as the history says, whatever its task was marked later.
    for row in airflow.query(_IN_REGIONS if VERSION >= (3, 4) else _IN_TWO_TABLES):
        task = row["dag_id"], row["run_id"], row["task_id"], _instance(row)
        if task[:2] in ended and row["has_started"]:
            tries[*task, row["try_number"]] = row["state"] or "none", row["start_date"], row["end_date"]
        # A pass of a loop that a clear has replaced has no current row.
        if task[:2] in ended and (row["is_current"] or row.get("pass_number")):
            last_states[task] = _STATUSES.get(row["state"], "SKIPPED")
    facts.update(("task", *task, status) for task, status in last_states.items())
    return facts + Counter(("try", *key, *outcome) for key, outcome in tries.items())


def _instance(row):
    parts = [str(row["map_index"])] if row["map_index"] >= 0 else []
    if row.get("pass_number"):
        parts.insert(0, f"pass {row['pass_number']}.{row['fork']}".removesuffix(".1"))
    return "/".join(parts)


def ledgers_record(url):
    facts, last_runs, last_states = Counter(), {}, {}
    generations = {}
    for run in query(url, "SELECT * FROM meta_pipeline_runs WHERE orchestrator = 'airflow' ORDER BY run_end_at"):
        outcome = run["status"], run["run_start_at"], run["run_end_at"], run["logical_date"]
        last_runs[run["pipeline_name"], run["native_run_id"]] = outcome
        generations[run["pipeline_name"], run["native_run_id"]] = run["execution"] // EXECUTIONS_PER_GENERATION
    nodes = """
        SELECT n.*, r.native_run_id FROM meta_node_runs n JOIN meta_pipeline_runs r ON r.run_id = n.run_id
        WHERE r.orchestrator = 'airflow' ORDER BY r.run_end_at, n.attempt = 0, n.attempt
    """
    for row in query(url, nodes):
        task = row["pipeline_name"], row["native_run_id"], row["node_name"], row["map_key"] or ""
        # Airflow no longer has a run that was deleted to make room for another of its id.
        if row["execution"] // EXECUTIONS_PER_GENERATION != generations.get(task[:2]):
            continue
        last_states[task] = row["status"]
        if row["attempt"]:
            facts["try", *task, row["attempt"], row["native_status"], row["run_start_at"], row["run_end_at"]] += 1
    facts.update(("run", *name, *outcome) for name, outcome in last_runs.items())
    return facts + Counter(("task", *task, status) for task, status in last_states.items())


def differences(airflow, url):
    theirs, ours = airflows_record(airflow), Counter()
    with suppress(DBAPIError):  # the first delivery creates the tables
        ours = ledgers_record(url)
    return [f"only in Airflow: {fact}" for fact in theirs - ours] + [f"only here: {fact}" for fact in ours - theirs]


def wait_until_equal(airflow, url):
    assert airflows_record(airflow), "Airflow has no finished run to compare with"
    wait_for(
        lambda: not differences(airflow, url),
        lambda: "the facts to equal Airflow's:\n" + "\n".join(differences(airflow, url)),
    )
