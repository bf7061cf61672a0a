"""The commands of repair plans, run through a shell against a real scheduler."""

import json
from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from tests.support.airflow import CURRENT_TRIES, IS_AIRFLOW_2, TRY_TABLES, VERSION, Airflow
from tests.support.airflow_record import wait_until_equal
from tests.support.plans import run_in_shell, steps_of
from tests.support.sql import column, query
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.matrix, pytest.mark.xdist_group("airflow_repair")]

# Not UTC, and where it is about noon, so that no period ends during the test.
ZONE = ZoneInfo(f"Etc/GMT{(datetime.now(UTC).hour - 12) or 1:+d}")
TODAY = datetime.combine(datetime.now(ZONE), time(), ZONE)
DAY = timedelta(days=1)
HAS_PARTITIONS = VERSION >= (3, 3)
# Airflow 2 cannot start a task of a DAG or a run whose id begins with one.
DASH = "" if IS_AIRFLOW_2 else "-"


def end_of(day):
    return TODAY + (day - 5) * DAY


@pytest.fixture(scope="module")
def store(postgres):
    return postgres.create_database()


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, postgres, store):
    folder = tmp_path_factory.mktemp("airflow")
    (folder / "broken").touch()
    configured = {"pipeline": "configured", "timezone": ZONE.key, "partitions": {"every": "1d"}}
    (folder / "pipeledger.yaml").write_text(json.dumps({"pipelines": [configured]}))
    env = {"PIPELEDGER_URL": store, "PIPELEDGER_CONFIG": folder / "pipeledger.yaml"}
    env |= {"REPAIR_ZONE": ZONE.key, "REPAIR_TODAY": TODAY.date()}
    if IS_AIRFLOW_2:
        # The workers that its backfill forks close the pool's connections, sometimes while one is in use.
        env["AIRFLOW__DATABASE__SQL_ALCHEMY_POOL_ENABLED"] = False
    dags = [Path(__file__).with_name("dags") / "repaired.py"]
    with Airflow(folder, dags, database=postgres.create_database(), env=env) as airflow:
        airflow.trigger("by_hand", f"{DASH}first")
        due = "SELECT 1 FROM dag WHERE next_dagrun_create_after < now()"
        airflow.wait(lambda: not airflow.query(due), "the catch-up")
        wait_until_idle(airflow)
        between = end_of(2) + DAY / 2
        airflow.api("POST", f"dags/{DASH}spoiled/dagRuns", {"dag_run_id": "trial", "logical_date": between.isoformat()})
        backfill(airflow, "paused", end_of(0))
        # Airflow 3 dates a run of a cron string by the end of its period.
        for day in (1, 3):
            backfill(airflow, "configured", end_of(day - IS_AIRFLOW_2) + timedelta(hours=6))
        if HAS_PARTITIONS:
            backfill(airflow, "partitioned", end_of(0), end_of(2))
        airflow.cli("dags", "pause", "paused")
        (folder / "broken").unlink()
        airflow.cli("dags", "reserialize")
        changed = "SELECT 1 FROM meta_pipelines WHERE pipeline_name = 'paused' AND partitions_json IS NOT NULL"
        airflow.wait(lambda: column(store, changed), "the new definition")
        wait_until_equal(airflow, store)
        yield airflow


def backfill(airflow, dag_id, first, last=None):
    first, last = first.isoformat(), (last or first).isoformat()
    if IS_AIRFLOW_2:
        airflow.cli("dags", "backfill", dag_id, "--start-date", first, "--end-date", last)
    else:
        airflow.cli("backfill", "create", "--dag-id", dag_id, "--from-date", first, "--to-date", last)
        # The scheduler notices that a backfill has ended only every 30 seconds.
        wait_until_idle(airflow)
        airflow.query("UPDATE backfill SET completed_at = now() WHERE completed_at IS NULL")
    wait_until_idle(airflow)


def wait_until_idle(airflow):
    busy = "SELECT dag_id, run_id, state FROM dag_run WHERE state NOT IN ('success', 'failed')"
    wait_for(lambda: not airflow.query(busy), lambda: f"the end of {airflow.query(busy)}")


def repair(airflow, store, dag_id):
    """Carry out the plan. Return the tasks that then ran, in any DAG, each with the day of its run."""
    began_at = datetime.now(UTC)
    for step in steps_of(store, dag_id):
        print(step["command"])
        assert step["command"], step
        run_in_shell(step["command"], airflow.env, airflow.folder)
        wait_until_idle(airflow)
    wait_until_equal(airflow, store)
    assert steps_of(store, dag_id) == []
    ran = []
    for table in TRY_TABLES:
        tries = f"SELECT r.*, t.task_id FROM {table} t JOIN dag_run r USING (dag_id, run_id) WHERE t.start_date > :at"
        for row in airflow.query(tries, at=began_at):
            end = row.get("partition_date") or row["data_interval_end"]
            assert row["dag_id"] == dag_id
            ran.append((end and 5 + (end - TODAY) // DAY, row["task_id"]))
    return sorted(ran)


def test_runs_that_were_recorded_without_a_logical_date_get_the_same_commands(airflow, store):
    def commands():
        return [step["command"] for dag_id in ("failing", "timed_out") for step in steps_of(store, dag_id)]

    before, dates = commands(), query(store, "SELECT run_id, logical_date FROM meta_pipeline_runs")
    query(store, "UPDATE meta_pipeline_runs SET logical_date = NULL")
    after = commands()
    for row in dates:
        query(store, "UPDATE meta_pipeline_runs SET logical_date = :logical_date WHERE run_id = :run_id", **row)
    assert len(before) == 2
    assert after == before


def test_one_command_reruns_what_failed_on_adjacent_days_and_what_is_downstream(airflow, store):
    [step] = steps_of(store, "failing")
    assert "&&" not in step["command"]
    assert repair(airflow, store, "failing") == [(day, task) for day in (3, 4) for task in ("load", "summarize")]


def test_bad_writes_are_rerun_in_order_and_a_manual_run_between_them_is_not(airflow, store):
    tasks = "load", "summarize", "verify"
    assert repair(airflow, store, f"{DASH}spoiled") == [(day, task) for day in (3, 4) for task in tasks]
    early = f"""
        SELECT 1 FROM {CURRENT_TRIES} a JOIN {CURRENT_TRIES} b USING (dag_id, run_id)
        WHERE a.task_id = 'load' AND b.task_id = 'summarize' AND b.start_date < a.end_date
    """
    assert airflow.query(early) == []


def test_missing_days_of_a_paused_dag_are_backfilled(airflow, store):
    assert repair(airflow, store, "paused") == [(day, "load") for day in (2, 3, 4)]


def test_partitions_of_the_config_get_separate_gaps_filled_and_a_bad_backfill_rerun(airflow, store):
    assert repair(airflow, store, "configured") == [(day, "load") for day in (1, 2, 4)]


def test_run_with_no_schedule_is_cleared_or_else_triggered_again(airflow, store):
    can_be_cleared = IS_AIRFLOW_2 or VERSION >= (3, 3)
    assert [task for _, task in repair(airflow, store, "by_hand")] == ["extract", "load"][can_be_cleared:]


def test_run_that_timed_out_gets_the_tasks_that_airflow_skipped(airflow, store):
    assert repair(airflow, store, "timed_out") == [(5, "hang"), (5, "load")]


@pytest.mark.skipif(not HAS_PARTITIONS, reason="Airflow can clear a partition from 3.3")
def test_partitions_are_cleared_and_backfilled_by_their_own_dates(airflow, store):
    assert repair(airflow, store, "partitioned") == [(1, "load"), (2, "load"), (3, "extract"), (3, "load")]
