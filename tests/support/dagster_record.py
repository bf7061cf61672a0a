"""Compares the ledger with Dagster's own record, as its UI gets it: run records and step statistics."""

from collections import Counter
from datetime import UTC, datetime

import dagster as dg

from tests.support.sql import query


def assert_runs_equal_dagster(instance, store_url):
    """Return the ledger's runs by Dagster's id."""
    rows = query(store_url, "SELECT * FROM meta_pipeline_runs WHERE orchestrator = 'dagster'")
    found = Counter((row["native_run_id"], row["status"], row["run_start_at"], row["run_end_at"]) for row in rows)
    expected = Counter(
        (
            record.dagster_run.run_id,
            "SUCCESS" if record.dagster_run.is_success else "FAILURE",
            _time(record.start_time),
            _time(record.end_time),
        )
        for record in instance.get_run_records()
        if record.dagster_run.is_finished
    )
    assert found == expected, f"Missing: {list(expected - found)[:3]}. Extra: {list(found - expected)[:3]}"
    return {row["native_run_id"]: row for row in rows}


def assert_facts_equal_dagster(instance, store_url):
    for native_id, run in assert_runs_equal_dagster(instance, store_url).items():
        _assert_steps_equal(instance, native_id, run, store_url)
        _assert_writes_equal(instance, native_id, run, store_url)


def _assert_steps_equal(instance, native_id, run, store_url):
    attempts = {}
    for row in query(store_url, "SELECT * FROM meta_node_runs WHERE run_id = :id ORDER BY attempt", id=run["run_id"]):
        key = row["node_name"] + (f"[{row['map_key']}]" if row["map_key"] else "")
        attempts.setdefault(key, []).append(row)
    assert run["nodes_total"] == len(attempts), native_id
    plan = instance.get_execution_plan_snapshot(instance.get_run_by_id(native_id).execution_plan_snapshot_id)
    assert {key for key in plan.step_keys_to_execute if "[?]" not in key} <= attempts.keys(), native_id

    # Dagster 1.11 gives no status to a step whose resource failed.
    unstarted = instance.all_logs(native_id, of_type=dg.DagsterEventType.RESOURCE_INIT_FAILURE)
    all_stats = {stats.step_key: stats for stats in instance.get_run_step_stats(native_id)}
    for entry in unstarted:
        if entry.step_key and not getattr(all_stats.get(entry.step_key), "end_time", None):
            all_stats.pop(entry.step_key, None)
            last = attempts.pop(entry.step_key)[-1]
            assert (last["status"], last["run_end_at"]) == ("FAILURE", _time(entry.timestamp)), native_id

    for stats in all_stats.values():
        rows, where = attempts.pop(stats.step_key), (native_id, stats.step_key)
        status = stats.status.value if stats.status else None
        if status == "IN_PROGRESS":  # it was cut short with its run
            assert (rows[-1]["status"], rows[-1]["run_end_at"]) == ("FAILURE", run["run_end_at"]), where
        else:
            assert (rows[-1]["status"], rows[-1]["run_end_at"]) == (status or "SKIPPED", _time(stats.end_time)), where
        if stats.start_time and status != "SKIPPED":
            assert [row["attempt"] for row in rows] == list(range(1, stats.attempts + 1)), where
            assert rows[0]["run_start_at"] == _time(stats.start_time), where
            assert {row["status"] for row in rows[:-1]} <= {"FAILURE"}, where
            for row, marker in zip(rows[:-1], stats.attempts_list, strict=False):
                assert (row["run_start_at"], row["run_end_at"]) == (_time(marker.start_time), _time(marker.end_time))
    # Dagster has no event of the rest.
    for rows in attempts.values():
        assert [(row["attempt"], row["status"], row["run_start_at"]) for row in rows] == [(0, "SKIPPED", None)]


def _assert_writes_equal(instance, native_id, run, store_url):
    kinds = {dg.DagsterEventType.ASSET_MATERIALIZATION, dg.DagsterEventType.ASSET_OBSERVATION}
    expected = {
        (entry.step_key.partition("[")[0], entry.dagster_event.partition, _time(entry.timestamp))
        for entry in instance.all_logs(native_id, of_type=kinds)
    }
    rows = query(store_url, "SELECT * FROM meta_dataset_metrics WHERE run_id = :id", id=run["run_id"])
    assert {
        (row["node_name"], row["partition"] and str(row["partition"]), row["observed_at"]) for row in rows
    } >= expected, native_id


def _time(timestamp):
    return None if timestamp is None else datetime.fromtimestamp(timestamp, UTC)
