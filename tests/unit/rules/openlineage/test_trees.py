from dataclasses import replace

from pipeledger.rules.openlineage.jobs import jobs_from
from pipeledger.rules.openlineage.trees import trees_of
from tests.unit.rules.openlineage.events import ancestor, dag, event, task


def start(run_id, at, parent=None, **fields):
    return event(run_id, "START", at, parent, **fields)


def trees(*events):
    return trees_of(jobs_from(events))


def outline(*events):
    """Return each run's nodes by id, with the descendants of each."""
    return {
        tree.top.run_id: {node.run_id: [one.run_id for one in below] for node, below in tree.nodes.items()}
        for tree in trees(*events)
    }


def test_each_run_with_no_parent_is_a_pipeline_run():
    assert trees() == []
    found = trees(start("etl#1", 0), start("etl#2", 1))
    assert [(tree.root.run_id, tree.nodes, tree.is_airflow) for tree in found] == [
        ("etl#1", {}, False),
        ("etl#2", {}, False),
    ]


def test_all_descendants_are_nodes():
    events = start("etl", 0), start("stage", 1, "etl"), start("query", 2, "stage")
    assert outline(*events) == {"etl": {"stage": [], "query": []}}


def test_node_names_its_run_before_the_runs_own_events_arrive():
    [tree] = trees(start("load", 1, "etl#1"))
    assert (tree.top, tree.root, [job.name for job in tree.nodes]) == (ancestor("etl#1"), None, ["load"])


def test_job_whose_parent_is_missing_joins_its_root():
    assert outline(start("query", 2, "stage", root="etl")) == {"etl": {"query": []}}


def test_runs_own_name_wins_over_the_name_that_a_descendant_gives_it():
    query = start("query", 2, "stage", root="etl")
    [tree] = trees(replace(start("etl", 3), job_name="nightly"), query)
    assert tree.top.job_name == "nightly"


def test_jobs_started_by_an_airflow_task_are_not_nodes():
    events = start("load", 1, "shop", airflow=task("load")), start("spark", 2, "load"), start("query", 3, "spark")
    assert outline(*events) == {"shop": {"load": ["spark", "query"]}}
    assert trees(*events)[0].is_airflow


def test_airflow_task_belongs_to_its_own_dag_run_and_not_to_the_root():
    assert outline(start("load", 1, "shop", root="trigger", airflow=task("load"))) == {"shop": {"load": []}}


def test_job_of_an_airflow_task_that_has_sent_nothing_is_set_aside():
    [tree] = trees(start("shop", 0, airflow=dag()), start("spark", 2, "load", root="shop"))
    assert (tree.nodes, [(parent.run_id, job.run_id) for parent, job in tree.strays]) == ({}, [("load", "spark")])


def test_job_joins_the_execution_of_its_parent_that_was_current_when_it_began():
    tries = start("load", 1, "shop#1", airflow=task("load")), start("load", 5, "shop#2", airflow=task("load"))
    jobs = start("early", 0, "load"), start("first", 2, "load"), start("second", 5, "load")
    assert outline(*tries, *jobs) == {"shop#1": {"load": ["early", "first"]}, "shop#2": {"load": ["second"]}}


def test_cycle_of_parents_is_rooted_at_its_earliest_job():
    assert outline(start("b", 1, "a"), start("a", 2, "b"), start("c", 0, "a")) == {"b": {"a": [], "c": []}}
    assert outline(start("a", 0, "a")) == {"a": {}}


def test_direct_child_of_a_dag_run_is_a_node_even_without_airflows_facets():
    events = start("load", 1, "shop", airflow=task("load")), start("report", 2, "shop")
    assert outline(*events) == {"shop": {"load": [], "report": []}}
