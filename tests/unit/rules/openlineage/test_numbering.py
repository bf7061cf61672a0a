from dataclasses import astuple

import pytest

from pipeledger.model.events import AirflowContext
from pipeledger.model.ids import PipelineId, RunKey
from pipeledger.rules.openlineage.jobs import jobs_from
from pipeledger.rules.openlineage.numbering import node_name, places, run_keys
from pipeledger.rules.openlineage.trees import trees_of
from tests.unit.rules.openlineage.events import dag, run, task


def keys(*runs):
    return run_keys(trees_of(jobs_from([event for events in runs for event in events])), "sales", "prod")


def numbered(*runs):
    """Return (node name, attempt, map key) for each job, in the order of their starts."""
    placed = places(keys(*runs))
    return [astuple(placed[job]) for job in sorted(placed, key=lambda job: job.first_at)]


@pytest.mark.parametrize(("job", "node"), [("etl.load", "load"), ("etl_2.load", "etl_2.load"), ("etl.", "etl.")])
def test_node_name_drops_the_pipelines_prefix(job, node):
    assert node_name(job, "etl") == node


def test_run_is_keyed_by_its_openlineage_id():
    [key] = keys(run("etl#1", 0, 9, source="spark")).values()
    assert key == RunKey(PipelineId("etl", "sales", "prod"), "openlineage", "etl#1", 0, "spark")


def test_airflow_run_gets_the_plugins_key_even_if_only_a_task_has_its_ids():
    root = run("job", 0, 9, airflow=AirflowContext("dag"), source="other")
    [key] = keys(root, run("load", 1, 2, "job", airflow=task("load", clear_number=2), source="eu")).values()
    assert key == RunKey(PipelineId("shop", "sales", "prod"), "airflow", "daily", 2, "eu")


def test_executions_with_no_clear_number_are_numbered_in_order():
    other = run("shop#3", 20, 29, airflow=AirflowContext("dag", "shop", "weekly"))
    found = keys(run("shop#2", 0, 9, airflow=dag()), run("shop#1", 10, 19, airflow=dag()), other)
    assert {tree.top.run_id: key.execution for tree, key in found.items()} == {"shop#2": 0, "shop#1": 1, "shop#3": 0}


@pytest.mark.parametrize("ending", ["FAIL", "ABORT"])
def test_job_that_begins_after_a_failure_of_the_same_name_is_a_retry(ending):
    tries = run("etl.load#1", 1, 2, "etl", ending), run("etl.load#2", 2, 3, "etl")
    assert numbered(*tries) == [("load", 1, None), ("load", 2, None)]


@pytest.mark.parametrize(("ending", "second_start"), [("COMPLETE", 4), ("FAIL", 2)])
def test_job_after_a_success_or_beside_another_is_a_new_instance(ending, second_start):
    jobs = run("load#1", 1, 3, "etl", ending), run("load#2", second_start, 5, "etl")
    assert numbered(*jobs) == [("load", 1, "0"), ("load", 1, "1")]


def test_failure_is_retried_only_once():
    jobs = run("load#1", 1, 2, "etl", "FAIL"), run("load#2", 3, 4, "etl"), run("load#3", 5, 6, "etl")
    assert numbered(*jobs) == [("load", 1, "0"), ("load", 2, "0"), ("load", 1, "1")]


def test_separate_runs_are_numbered_separately():
    assert numbered(run("load#1", 1, 2, "etl#1", "FAIL"), run("load#2", 3, 4, "etl#2")) == [("load", 1, None)] * 2


def test_airflow_try_keeps_its_number_unless_that_is_missing_or_taken():
    tries = [
        run(f"job#{at}", at, at, "shop", airflow=task("load", number)) for at, number in enumerate([None, 3, 3, None])
    ]
    assert numbered(*tries) == [("load", attempt, None) for attempt in (1, 3, 4, 5)]


def test_instances_of_a_mapped_task_each_count_their_own_tries():
    jobs = [run(f"load#{at}", at, 9, "shop", airflow=task("load", map_key=key)) for at, key in enumerate("ab")]
    assert numbered(*jobs) == [("load", 1, "a"), ("load", 1, "b")]


def test_try_that_is_reported_again_under_a_later_execution_did_not_start_again():
    context = task("load", map_key="a")
    jobs = run("load", 1, 2, "shop#1", "FAIL", airflow=context), run("load", 5, 5, "shop#2", airflow=context)
    assert numbered(*jobs) == [("load", 1, "a"), ("load", 0, "a")]
