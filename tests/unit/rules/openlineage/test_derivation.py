from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeledger.model.events import AttemptReported, Failure, Outcome, RunFinished, RunStarted
from pipeledger.model.ids import PipelineId, RunKey
from pipeledger.rules.openlineage.derivation import deferring, derive
from tests.unit.rules.openlineage.events import dag, event, minute, reads, run, task, writes

KEY = RunKey(PipelineId("etl", "sales", "prod"), "openlineage", "etl")
ERROR = Failure("Error", "disk full")
ETL = [
    *run("etl", 0, 9),
    *run("extract", 1, 2, "etl", detail=writes("raw")),
    *run("clean#1", 3, 4, "etl", "FAIL", failure=ERROR),
    *run("clean#2", 5, 6, "etl", detail=reads("raw")),
    *run("notify", 7, 8, "etl"),
]


def derived(kind, *runs):
    return [
        one for one in derive([event for events in runs for event in events], "sales", "prod") if isinstance(one, kind)
    ]


def states(*runs):
    return [
        (one.node_name, one.attempt, one.outcome and (one.outcome.status, one.outcome.native_status))
        for one in derived(AttemptReported, *runs)
    ]


def dag_run(run_id="shop", start=0, tasks=None, **final):
    return run(run_id, start, start + 9, airflow=dag(tasks=tasks, task_states=tuple(final.items())))


def test_no_events_derive_nothing():
    assert derive([], "sales", "prod") == []


def test_run_with_no_end_has_only_started():
    assert derived(object, [event("etl", "RUNNING", 1)]) == [RunStarted(KEY, minute(1), "manual")]


@pytest.mark.parametrize(
    ("ending", "status", "native", "failure"),
    [
        ("COMPLETE", "SUCCESS", "success", None),
        ("FAIL", "FAILURE", "failed", ERROR),
        ("ABORT", "FAILURE", "cancelled", ERROR),
    ],
)
def test_fail_and_abort_are_failures(ending, status, native, failure):
    expected = RunFinished(
        KEY, status, native, minute(0), minute(9), minute(9), "scheduled", minute(0), terminal_nodes=()
    )
    found = derived(object, run("etl", 0, 9, None, ending, failure=ERROR, period_end=minute(0)))
    assert found == [replace(expected, failure=failure, reporter="openlineage")]


def test_node_is_recorded_before_its_run_is():
    [attempt] = derived(object, run("load", 1, 2, "etl"))
    assert (attempt.run, attempt.outcome) == (KEY, Outcome("SUCCESS", "success", minute(1), minute(2)))


def test_lone_job_with_datasets_is_its_own_node():
    assert states(run("etl", 0, 9, detail=writes("clean"))) == [("etl", 1, ("SUCCESS", "success"))]


def test_datasets_of_a_run_with_nodes_are_kept_without_making_a_node():
    found = states(run("etl", 0, 9, detail=writes("clean")), run("load", 1, 2, "etl"))
    assert found == [("load", 1, ("SUCCESS", "success")), ("etl", 0, None)]


def test_terminal_nodes_are_those_that_nothing_later_reads_from():
    assert derived(RunFinished, ETL)[0].terminal_nodes == ("clean", "notify")


@pytest.mark.parametrize(("is_terminal", "expected"), [(False, ("load",)), (None, ("extract", "load"))])
def test_airflows_terminal_tasks_are_used_if_it_knows_them_all(is_terminal, expected):
    root = dag_run(tasks=(("extract", is_terminal), ("load", True)), extract="success", load="success")
    assert derived(RunFinished, root)[0].terminal_nodes == expected


@pytest.mark.parametrize(
    ("ending", "started", "outcome"),
    [
        ("COMPLETE", 1, ("SKIPPED", "unfinished")),
        ("FAIL", 9, ("FAILURE", "failed")),
        ("FAIL", 10, None),
        ("RUNNING", 1, None),
    ],
)
def test_node_with_no_end_ends_with_its_run(ending, started, outcome):
    assert states(run("etl", 0, 9, None, ending), [event("load", "START", started, "etl")]) == [("load", 1, outcome)]


def test_airflows_final_states_reveal_skips_kills_and_tasks_that_never_started():
    root = dag_run(branch="skipped", load="failed", report="upstream_failed")
    tasks = (
        run("branch", 1, 2, "shop", airflow=task("branch")),
        [event("load", "START", 3, "shop", airflow=task("load"))],
    )
    assert states(root, *tasks) == [
        ("branch", 1, ("SKIPPED", "skipped")),
        ("load", 1, ("FAILURE", "failed")),
        ("report", 0, ("SKIPPED", "upstream_failed")),
    ]


def test_final_state_applies_only_to_the_last_try_of_a_task_that_is_not_mapped():
    tries = [run(f"load#{number}", number, number, "shop", airflow=task("load", number)) for number in (1, 2)]
    mapped = run("each", 3, 4, "shop", airflow=task("each", map_key="0"))
    found = states(dag_run(load="skipped", each="skipped"), *tries, mapped)
    assert [status for _, _, (status, _) in found] == ["SUCCESS", "SKIPPED", "SUCCESS"]


def test_cleared_run_reports_only_the_tasks_whose_state_changed():
    first, second = dag_run("shop#1", 0, a="success", b="failed"), dag_run("shop#2", 10, a="success", b="success")
    found = derived(AttemptReported, first, second)
    assert [(one.run.execution, one.node_name) for one in found] == [(0, "a"), (0, "b"), (1, "b")]


def test_job_started_by_a_task_adds_its_writes_only_if_it_completed():
    load = run("load", 1, 6, "shop", "FAIL", airflow=task("load"))
    jobs = run("good", 2, 3, "load", detail=writes("kept")), run("bad", 4, 7, "load", "FAIL", detail=writes("lost"))
    [attempt] = derived(AttemptReported, load, *jobs)
    assert [(one.dataset.name, one.is_committed, one.at) for one in attempt.detail.outputs] == [
        ("kept", True, minute(3))
    ]
    assert (attempt.outcome.status, attempt.detail_since, attempt.reported_at) == ("FAILURE", minute(1), minute(7))


def test_writes_of_a_job_whose_task_has_sent_nothing_are_kept():
    [attempt] = derived(AttemptReported, dag_run(), run("spark", 2, 3, "shop.load", root="shop", detail=writes("kept")))
    assert (attempt.node_name, attempt.attempt, attempt.outcome) == ("load", 0, None)
    assert attempt.detail.outputs[0].is_committed


@settings(max_examples=20)
@given(st.permutations(ETL + ETL[::3]))
def test_order_and_repeats_do_not_matter(events):
    assert derived(object, events) == derived(object, ETL)


def test_run_that_its_orchestrator_recorded_gains_only_details_and_failures():
    events = derived(object, ETL)
    kept = [(one.node_name, one.attempt, one.outcome) for one in deferring(events, {KEY.id})]
    assert kept == [("extract", 1, None), ("clean", 1, None), ("clean", 2, None)]
    assert list(deferring(events, set())) == events


def test_dag_run_with_no_period_takes_that_of_its_tasks():
    [finished] = derived(RunFinished, dag_run(), run("load", 1, 2, "shop", airflow=task("load"), period_end=minute(0)))
    assert (finished.period_end, finished.run_type) == (minute(0), "scheduled")
