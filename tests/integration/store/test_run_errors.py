"""What a failed run's summary, alert and `why` say, and where they link to."""

from contextlib import closing
from dataclasses import replace
from datetime import timedelta

import pytest

from pipeledger.model.datasets import parse_dataset
from pipeledger.model.events import AttemptReported, Failure, Outcome, Output, RunFinished
from pipeledger.model.failures import with_output
from pipeledger.model.ids import PipelineId, RunKey
from pipeledger.store.database import Store
from pipeledger.store.migrations.runner import upgrade
from tests.support.cli import cli
from tests.support.clock import at
from tests.support.past_runs import past_run, store
from tests.support.sql import column, query

KEY = RunKey(PipelineId("orders"), "airflow", "first")
START, END = at("2026-08-03 01:00"), at("2026-08-03 02:00")
EMPTY = Failure("ValueError", "no rows")


def attempt(node, minute, failure=None, *, status="FAILURE", number=1, map_key=None, label=None):
    ended_at = START + timedelta(minutes=minute)
    outcome = Outcome(status, status.lower(), START, ended_at, f"https://ui/{node}/{map_key}/{number}", label)
    return AttemptReported(KEY, node, number, "orchestrator", ended_at, outcome, map_key, failure)


def ended(status="FAILURE", **fields):
    return RunFinished(KEY, status, status.lower(), START, END, END, url="https://ui/run", **fields)


@pytest.fixture
def told(store_url, configure, webhook, clock):
    """Store a run, and return the message of its alert, the alert's link, and what `why` says."""
    configure("pipelines: [{pipeline: orders, freshness_sla: 6h}]")

    def tell(*events):
        clock.store(events)
        clock.tick(minutes=5)
        [body] = webhook.bodies
        why = cli("why", "orders", "--json").json
        assert (why["url"], [why["error"]]) == (
            body["url"],
            column(store_url, "SELECT error_summary FROM meta_pipeline_runs"),
        )
        assert why["error"] in body["message"]
        return why["error"], body["url"]

    return tell


@pytest.mark.parametrize(("label", "name"), [("eu-west", "load[eu-west]"), (None, "load[1]")])
def test_first_item_that_stayed_failed_is_named_and_its_last_try_linked(told, label, name):
    assert told(
        attempt("load", 1, EMPTY, map_key="0"),
        attempt("load", 2, status="SUCCESS", number=2, map_key="0"),
        attempt("load", 3, Failure("OSError", "first try"), map_key="1", label=label),
        attempt("load", 4, EMPTY, number=2, map_key="1", label=label),
        attempt("load", 5, Failure("KeyError", "later"), map_key="2"),
        attempt("load", 6, Failure("KeyError", "later"), map_key="3"),
        ended(),
    ) == (f"{name}: ValueError: no rows (2 other instances failed too)", "https://ui/load/1/2")


def test_run_with_no_failed_attempt_links_to_its_page_and_guesses_nothing(told):
    assert told(ended()) == ("UnknownError: No error was recorded.", "https://ui/run")


def test_alert_keeps_the_last_lines_of_a_long_output(told):
    output = "".join(f"{number} {'rows and rows ' * 10}\n" for number in range(500)) + "ERROR: the disk is full\n"
    error, _ = told(attempt("load", 1, with_output(Failure("Error", "exit code 1"), output)), ended())
    assert error.startswith("load: Error: exit code 1\nLast output:\n497 rows")
    assert error.endswith("ERROR: the disk is full")


def test_teardown_is_not_the_cause_of_a_run_that_failed_elsewhere(told):
    events = attempt("clean_up", 1, Failure("OSError", "busy")), attempt("load", 2, EMPTY)
    assert told(*events, ended(teardown_nodes=("clean_up",)))[0] == "load: ValueError: no rows"


@pytest.mark.parametrize(("failed", "refreshes"), [(["clean_up"], True), (["clean_up", "load"], False)])
def test_failed_teardown_is_recorded_and_alone_does_not_stop_a_refresh(store_url, write_config, failed, refreshes):
    write_config("pipelines: [{pipeline: orders, freshness_sla: 6h}]")
    store([ended("SUCCESS", teardown_nodes=("clean_up",))])
    store([attempt(node, 1, EMPTY) for node in failed])
    counts = query(store_url, "SELECT nodes_failed, teardowns_failed FROM meta_pipeline_runs")
    assert counts == [{"nodes_failed": len(failed), "teardowns_failed": 1}]
    assert column(store_url, "SELECT node_name FROM meta_failures ORDER BY 1") == failed
    assert column(store_url, "SELECT count(last_success_at) FROM meta_sla_status") == [int(refreshes)]


def test_label_is_redacted(store_url):
    report = attempt("load", 1, EMPTY, map_key="0", label="postgresql://etl:made-up-7q@db/shop")
    store([report, replace(report, reporter="task"), ended()])
    summary = "load[postgresql://etl:***@db/shop]: ValueError: no rows"
    assert column(store_url, "SELECT error_summary FROM meta_pipeline_runs") == [summary]


def test_upgrade_corrects_the_guess_that_earlier_versions_stored(sqlite_url):
    guess = Failure("UnknownError", "No error was reported: it was killed, timed out or marked as failed.")
    store([attempt("load", 1, guess), attempt("check", 2, EMPTY), ended()], url=sqlite_url)
    added = ("meta_pipeline_runs", "failed_node_id"), ("meta_pipeline_runs", "teardowns_failed")
    for table, name in (*added, ("meta_node_runs", "map_label"), ("meta_node_runs", "completes_node")):
        query(sqlite_url, f"ALTER TABLE {table} DROP COLUMN {name}")
    query(sqlite_url, "UPDATE pipeledger_alembic_version SET version_num = '0024'")
    with closing(Store(sqlite_url, access="create")) as old:
        old._transact(old._begin_migration, lambda connection: upgrade(connection, None, "0025"), None)
    messages = column(sqlite_url, "SELECT error_message FROM meta_failures ORDER BY timestamp")
    assert messages == ["No error was recorded.", "no rows"]
    summaries = column(sqlite_url, "SELECT error_summary FROM meta_pipeline_runs")
    assert summaries == ["load: UnknownError: No error was recorded."]


def test_assets_alert_keeps_the_databases_error(configure, webhook, clock):
    configure()
    noise = "3 of 40 ERROR creating sql table model analytics.revenue .... [\x1b[31mERROR\x1b[0m in 0.02s]\n\n" * 8
    cause = 'Database Error in model revenue (models/revenue.sql)\n  column "amout" does not exist'
    events = past_run("dbt", clock.now, error=noise + cause, failed_outputs=(("load", Output(parse_dataset("sales"))),))
    clock.store([replace(event, run=replace(event.run, orchestrator="dagster")) for event in events])
    clock.tick()
    [body] = webhook.bodies
    assert (body["subject"], body["cause"].endswith(cause), "\x1b" in body["cause"]) == ("sales", True, False)
