"""Airflow runs that change their number in flight, or take the id of a deleted run."""

from dataclasses import replace
from datetime import timedelta
from random import Random

import pytest

from pipeledger.model.events import AttemptReported, Detail, Failure, Outcome, RunFinished, RunStarted
from pipeledger.model.ids import PipelineId, RunKey
from tests.support.cli import cli
from tests.support.clock import at
from tests.support.past_runs import flow, store
from tests.support.sql import column, query

STATES = {"SUCCESS": "success", "FAILURE": "failed"}


def minute(number):
    return at("2026-08-03 01:00") + timedelta(minutes=number)


class Run:
    """The deliveries of one execution: its start, each task's own report, and the record at its end."""

    def __init__(self, began, *tries, clear_number=0):
        self.key, self.began_at = RunKey(PipelineId("orders"), "airflow", "same", clear_number), minute(began)
        self.start = [RunStarted(self.key, self.began_at, run_began_at=self.began_at)]
        reports = [self._report(*one) for one in tries]
        self.tasks = [[report] for report in reports]
        bare = [replace(report, reporter="orchestrator", failure=None, detail=Detail()) for report in reports]
        self.swept = [*self.start, *(replace(report, execution_may_rise=True) for report in bare)]
        status, ended_at = tries[-1][2], minute(tries[-1][3] + 2)
        record = RunFinished(self.key, status, STATES[status], self.began_at, ended_at, ended_at)
        self.end = [replace(report, reported_at=ended_at) for report in bare]
        self.end.append(replace(record, run_began_at=self.began_at))
        self.deliveries = [self.start, *self.tasks, self.end]

    def _report(self, node, attempt, status, started):
        outcome = Outcome(status, STATES[status], minute(started), minute(started + 1))
        failure = Failure("ValueError", f"at {started}") if status == "FAILURE" else None
        detail = Detail() if failure else flow(outputs=["gold.orders"], rows=started)
        said = outcome.ended_at, outcome, None, failure, detail
        return AttemptReported(self.key, node, attempt, "task", *said, run_began_at=self.began_at)


FAILED = Run(0, ("load", 1, "FAILURE", 1), ("load", 2, "FAILURE", 3))
AGAIN = Run(20, ("load", 1, "SUCCESS", 21))
TWO_RUNS = [
    ("FAILURE", 1, [("load", 1, "FAILURE", "at 1", None), ("load", 2, "FAILURE", "at 3", None)]),
    ("SUCCESS", 0, [("load", 1, "SUCCESS", None, 21)]),
]


def deliver(*deliveries, url=None):
    for events in deliveries:
        store(events, url=url)


def facts(url):
    """Return each run's status, failed nodes and tries, and check that nothing is outside a run."""
    statement = """
        SELECT n.run_id, n.node_name, n.attempt, n.status, f.error_message, w.row_count FROM meta_node_runs n
        LEFT JOIN meta_failures f ON f.node_id = n.node_id LEFT JOIN meta_dataset_metrics w ON w.node_id = n.node_id
        ORDER BY 2, 3
    """
    runs = query(url, "SELECT run_id, status, nodes_failed FROM meta_pipeline_runs ORDER BY run_end_at")
    tries = {run["run_id"]: [] for run in runs}
    for run_id, *attempt in (row.values() for row in query(url, statement)):
        tries[run_id].append(tuple(attempt))
    assert column(url, "SELECT run_id FROM meta_active_runs") == []
    assert set(column(url, "SELECT run_id FROM meta_dataset_metrics")) <= tries.keys()
    return [(run["status"], run["nodes_failed"], tries[run["run_id"]]) for run in runs]


def test_run_with_the_id_of_a_deleted_one_is_a_new_run_and_closes_its_failure(store_url, configure, webhook, clock):
    configure()
    clock.now = minute(6)
    deliver(*FAILED.deliveries)
    first_ids = column(store_url, "SELECT run_id FROM meta_pipeline_runs")
    clock.tick()
    clock.now = minute(24)
    deliver(*AGAIN.deliveries, FAILED.end, AGAIN.end)
    clock.tick()
    assert facts(store_url) == TWO_RUNS
    assert column(store_url, "SELECT run_id FROM meta_pipeline_runs WHERE status = 'FAILURE'") == first_ids
    assert webhook.events() == [("opened", "orders"), ("resolved", "orders")]


@pytest.mark.parametrize("seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.matrix) for seed in range(3, 60))])
def test_order_and_repeats_of_deliveries_give_the_same_two_runs(sqlite_url, seed):
    deliveries = [*FAILED.deliveries, FAILED.swept, *AGAIN.deliveries, AGAIN.swept]
    chance = Random(seed)
    deliveries += chance.sample(deliveries, 3)
    deliver(*chance.sample(deliveries, len(deliveries)), url=sqlite_url)
    assert facts(sqlite_url) == TWO_RUNS
    assert cli("verify", "--db", sqlite_url).code == 0


def test_both_runs_may_come_in_one_batch(sqlite_url):
    store(*AGAIN.deliveries, *FAILED.deliveries, url=sqlite_url)
    assert facts(sqlite_url) == TWO_RUNS


def test_run_that_was_deleted_in_flight_ends_as_cancelled(store_url):
    deliver(FAILED.start, *FAILED.tasks, FAILED.swept, *AGAIN.deliveries)
    assert facts(store_url) == TWO_RUNS
    cancelled = "SELECT duration_ms FROM meta_pipeline_runs WHERE native_status = 'cancelled'"
    assert column(store_url, cancelled) == [4 * 60_000]


def test_new_run_can_be_cleared_and_deleted_in_its_turn(sqlite_url):
    second = Run(20, ("load", 1, "FAILURE", 21))
    cleared = Run(30, ("load", 2, "SUCCESS", 31), clear_number=1)
    third = Run(40, ("load", 1, "SUCCESS", 41))
    deliver(*FAILED.deliveries, *second.deliveries, *cleared.deliveries, *third.deliveries, url=sqlite_url)
    assert facts(sqlite_url)[1:] == [
        ("FAILURE", 1, [("load", 1, "FAILURE", "at 21", None)]),
        ("SUCCESS", 0, [("load", 2, "SUCCESS", None, 31)]),
        ("SUCCESS", 0, [("load", 1, "SUCCESS", None, 41)]),
    ]


def test_run_that_is_queued_again_with_no_clear_has_only_its_new_tries(sqlite_url):
    first = Run(0, ("load", 1, "SUCCESS", 1))
    again = Run(20, ("load", 1, "SUCCESS", 1), ("added", 1, "SUCCESS", 21))
    deliver(*first.deliveries, again.start, again.tasks[1], again.end, url=sqlite_url)
    assert [[one[0] for one in tries] for _, _, tries in facts(sqlite_url)] == [["load"], ["added"]]


@pytest.mark.parametrize("step", [1, -1])
def test_run_that_is_cleared_in_flight_keeps_every_try_and_refreshes_nothing(store_url, write_config, step):
    write_config("pipelines: [{pipeline: orders, freshness_sla: 6h}]")
    tries = ("check", 1, "FAILURE", 1), ("load", 1, "SUCCESS", 2), ("load", 2, "SUCCESS", 5)
    before, after = Run(0, *tries[:2]), Run(0, *tries, clear_number=1)
    deliver(*[before.start, *before.tasks, before.swept, after.tasks[2], after.end][::step])
    expected = [("check", 1, "FAILURE", "at 1", None), ("load", 1, "SUCCESS", None, 2), ("load", 2, "SUCCESS", None, 5)]
    assert facts(store_url) == [("SUCCESS", 1, expected)]
    assert column(store_url, "SELECT last_success_at FROM meta_sla_status") == [None]


def test_tries_follow_their_run_at_once_when_it_is_cleared_in_flight(store_url):
    before, after = (Run(0, ("load", 1, "SUCCESS", 2), clear_number=number) for number in (0, 1))
    deliver(before.swept, after.swept, before.swept)
    [run_id] = column(store_url, "SELECT run_id FROM meta_active_runs")
    assert column(store_url, "SELECT run_id FROM meta_node_runs") == [run_id]
