from itertools import permutations

import pytest

from pipeledger.model.events import AirflowContext, Output
from pipeledger.rules.openlineage.jobs import jobs_from, worth_keeping
from tests.unit.rules.openlineage.events import dag, event, minute, reads, run, table, task, writes


def only_job(*events):
    """Return the one job, which must be the same in every order and with a repeat."""
    first, *others = [job for order in permutations(events) for job in jobs_from([*order, order[0]])]
    assert [vars(job) for job in others] == [vars(first)] * (len(list(permutations(events))) - 1)
    return first


def test_no_events_are_no_jobs():
    assert jobs_from([]) == []


def test_events_of_one_run_make_one_job():
    job = only_job(
        event("etl", "START", 0, detail=reads("raw"), owner="ana", url="https://old"),
        event("etl", "RUNNING", 1, detail=writes("clean", 5), url="https://new"),
        event("etl", "COMPLETE", 2, detail=writes("clean", 9)),
        event("etl", "OTHER", 3),
    )
    assert (job.first_at, job.started_at, job.ended_at, job.last_at) == (minute(0), minute(0), minute(2), minute(3))
    assert (job.ending, job.owner, job.url) == ("COMPLETE", "ana", "https://new")
    assert job.detail.outputs == (Output(table("clean"), 9, inputs=(table("raw"),)),)


def test_job_with_no_start_or_end_event_has_neither_time():
    job = only_job(event("etl", "RUNNING", 1))
    assert (job.started_at, job.ending, job.ended_at) == (None, None, None)


@pytest.mark.parametrize("failure", ["FAIL", "ABORT"])
@pytest.mark.parametrize("completed_at", [0, 1, 2])
def test_failure_stands_whenever_the_run_is_also_called_complete(failure, completed_at):
    job = only_job(event("etl", "START", 0), event("etl", failure, 1), event("etl", "COMPLETE", completed_at))
    assert (job.ending, job.ended_at) == (failure, minute(1))


def test_run_that_starts_again_after_a_failure_can_complete():
    job = only_job(*run("etl", 0, 1, ending="FAIL"), *run("etl", 2, 3))
    assert (job.ending, job.started_at, job.ended_at) == ("COMPLETE", minute(0), minute(3))


@pytest.mark.parametrize("context", [task("load"), dag()])
def test_in_airflow_the_last_end_wins_and_a_tie_goes_to_the_failure(context):
    failed = event("load", "FAIL", 1, airflow=context)
    assert only_job(failed, event("load", "COMPLETE", 2, airflow=context)).ending == "COMPLETE"
    assert only_job(failed, event("load", "COMPLETE", 1, airflow=context)).ending == "FAIL"


def test_events_that_tie_in_time_and_state_give_one_result_in_any_order():
    assert only_job(*(event("etl", "COMPLETE", 2, owner=owner) for owner in ("ana", "bo"))).owner in ("ana", "bo")


def test_jobs_come_in_the_order_of_their_first_events():
    jobs = jobs_from([*run("a", 1, 2), *run("c", 0, 1), *run("b", 0, 9)])
    assert [job.name for job in jobs] == ["b", "c", "a"]


def test_parent_need_not_be_in_every_event():
    job = only_job(event("load", "START", 0), event("load", "RUNNING", 1, "etl"), event("load", "COMPLETE", 2))
    assert (job.parent.run_id, job.started_at, job.ended_at) == ("etl", minute(0), minute(2))


def test_run_under_two_parents_is_two_jobs_and_an_event_with_none_joins_the_current_one():
    starts = [event("load", "START", 0, "etl#1"), event("load", "START", 5, "etl#2")]
    jobs = jobs_from([*starts, event("load", "FAIL", 1), event("load", "COMPLETE", 5)])
    assert [(job.parent.run_id, job.ending) for job in jobs] == [("etl#1", "FAIL"), ("etl#2", "COMPLETE")]


def test_drop_in_any_event_makes_the_output_a_drop():
    job = only_job(
        event("etl", "START", 0, detail=writes("old", kind="drop")),
        event("etl", "COMPLETE", 1, detail=writes("old", partition="eu")),
    )
    assert [output.kind for output in job.detail.outputs] == ["drop"]


def test_task_keeps_its_first_try_number_and_airflows_source():
    job = only_job(
        event("load", "START", 0, "shop", airflow=AirflowContext("dag"), source="other"),
        event("load", "RUNNING", 1, "shop", airflow=task("load", 1), source="airflow"),
        event("load", "COMPLETE", 2, "shop", airflow=task("load", 2), source="airflow"),
    )
    assert (job.airflow, job.source, job.is_airflow_task, job.is_airflow_dag) == (
        task("load", 1),
        "airflow",
        True,
        False,
    )


def test_dag_run_keeps_its_last_task_states():
    ends = [
        event("shop", "COMPLETE", at, airflow=dag(task_states=(("load", state),)))
        for at, state in enumerate(["failed", "success"])
    ]
    assert only_job(*ends).airflow.task_states == (("load", "success"),)


def test_stream_keeps_only_the_first_and_last_of_its_progress_events():
    start, other = event("etl", "START", 0), event("etl", "RUNNING", 3, detail=writes("other", 1))
    progress = [event("etl", "RUNNING", at, detail=writes("clean", at * 100, byte_count=at)) for at in range(1, 9)]
    assert worth_keeping([*progress[::-1], other, start, start]) == (start, progress[0], other, progress[-1])


def test_last_event_with_a_count_is_kept():
    events = [event("etl", "RUNNING", at, detail=writes("clean", rows)) for at, rows in enumerate([None, 5, None])]
    assert worth_keeping(events) == tuple(events)


def test_task_with_no_parent_is_not_treated_as_an_airflow_task():
    assert not only_job(event("load", "START", 0, airflow=task("load"))).is_airflow_task
