"""A storage may return less than was asked for."""

import dagster as dg

from tests.support.dagster_record import assert_facts_equal_dagster


@dg.op
def step():
    pass


@dg.job
def three_steps():
    for name in "abc":
        step.alias(name)()


def test_every_run_and_step_is_read_from_a_storage_that_caps_its_pages(deployment, monkeypatch):
    deployment.define(jobs=[three_steps])
    for _ in range(3):
        deployment.run("three_steps")
    log, runs = deployment.instance.event_log_storage, deployment.instance.run_storage
    events, records, ids = log.get_records_for_run, runs.get_run_records, runs.get_run_ids

    def two_events(run_id, cursor=None, of_type=None, limit=None, ascending=True):
        return events(run_id, cursor, of_type, min(limit or 2, 2), ascending)

    with monkeypatch.context() as capped:
        capped.setattr(log, "get_records_for_run", two_events)
        capped.setattr(runs, "get_run_records", lambda *query, **options: records(*query, **options)[:2])
        capped.setattr(runs, "get_run_ids", lambda *query, **options: ids(*query, **options)[:2])
        deployment.catch_up()
    assert deployment.column("SELECT nodes_succeeded FROM meta_pipeline_runs") == [3, 3, 3]
    assert_facts_equal_dagster(deployment.instance, deployment.url)
