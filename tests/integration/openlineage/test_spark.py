"""Spark ends a failed write with COMPLETE too, and every application."""

import pytest

from pipeledger import Ledger
from tests.support.openlineage import event, of_type, table
from tests.support.orders import in_every_order, rows

ERROR = {"message": "Task failed while writing rows", "programmingLanguage": "JAVA"}


def application(parent=None):
    return of_type(
        "SPARK", "APPLICATION", [event(*end, "app", "a", parent) for end in (("START", 0), ("COMPLETE", 30))]
    )


def job(minute, *endings, output="clean", name="insert"):
    about = f"app.{name}", f"job at {minute}", ("app", "a"), [table("raw")], [table(output, 7)] if output else []
    ends = (
        event(end, minute + 1 + n, *about, errorMessage=ERROR if end == "FAIL" else {}) for n, end in enumerate(endings)
    )
    return of_type("SPARK", "SQL_JOB", [event("START", minute, *about), *ends])


def test_failed_write_fails_its_application_in_any_order(tmp_path):
    start, failed, completed = job(1, "FAIL", "COMPLETE")
    url = in_every_order(tmp_path, application(), [start, failed], completed)
    summary = "insert: Error: Task failed while writing rows"
    assert rows(url, "SELECT status, nodes_failed, error_summary FROM meta_pipeline_runs") == [("FAILURE", 1, summary)]
    assert rows(url, "SELECT node_name FROM meta_failures") == [("insert",)]
    assert not rows(url, "SELECT * FROM meta_dataset_metrics")


@pytest.mark.parametrize(
    ("later", "status"),
    [
        (job(5, "COMPLETE"), "SUCCESS"),
        (job(5, "COMPLETE", name="overwrite"), "SUCCESS"),
        ([*job(5, "FAIL", "COMPLETE"), *job(9, "COMPLETE")], "SUCCESS"),
        (job(5, "COMPLETE", output="other"), "FAILURE"),
        (job(5, "FAIL", "COMPLETE"), "FAILURE"),
        (job(5), "FAILURE"),
        (job(0, "RUNNING", "RUNNING", "COMPLETE"), "FAILURE"),
    ],
    ids=["retried", "by another name", "twice", "another table", "fails again", "never ends", "began before"],
)
def test_only_a_later_success_of_the_same_write_makes_a_failure_good(sqlite_url, later, status):
    with Ledger() as ledger:
        ledger.ingest([*application(), *job(1, "FAIL", "COMPLETE")])
        ledger.ingest(later)
    assert rows(sqlite_url, "SELECT status FROM meta_pipeline_runs") == [(status,)]


def test_dropping_the_table_does_not_make_its_failed_write_good(tmp_path):
    dropped = table("clean", lifecycleStateChange={"lifecycleStateChange": "DROP"})
    tidy = of_type("SPARK", "SQL_JOB", [event("COMPLETE", 5, "app.drop", "d", ("app", "a"), [], [dropped])])
    url = in_every_order(tmp_path, application(), job(1, "FAIL"), tidy)
    assert rows(url, "SELECT status FROM meta_pipeline_runs") == [("FAILURE",)]


@pytest.mark.parametrize(("name", "status"), [("count", "SUCCESS"), ("show", "FAILURE")])
def test_job_with_no_output_is_retried_by_one_of_its_name(ledger, store_url, name, status):
    ledger.ingest([*application(), *job(1, "FAIL", output=None, name="count"), *job(5, "COMPLETE", name=name)])
    assert rows(store_url, "SELECT status FROM meta_pipeline_runs") == [(status,)]


def test_application_that_is_a_node_fails_and_its_parent_keeps_its_own_verdict(tmp_path):
    flow = [event("START", 0, "flow", "f"), event("COMPLETE", 40, "flow", "f")]
    url = in_every_order(tmp_path, [*flow, *application(("flow", "f"))], [*job(1, "FAIL"), *job(5, name="drop")])
    assert rows(url, "SELECT status FROM meta_pipeline_runs") == [("SUCCESS",)]
    nodes = rows(url, "SELECT node_name, status FROM meta_node_runs ORDER BY run_start_at")
    assert nodes == [("app", "FAILURE"), ("app.insert", "FAILURE"), ("app.drop", "SKIPPED")]


def test_application_in_a_large_family_fails_when_it_ends(ledger, store_url):
    others = [event("COMPLETE", 0, f"step{number}", f"0{number}", ("flow", "f")) for number in range(20)]
    start, end = application(("flow", "f"))
    ledger.ingest([event("START", 0, "flow", "f"), *others, start, *job(1, "FAIL")])
    assert rows(store_url, "SELECT 1 FROM meta_openlineage_index")
    ledger.ingest(end)
    assert rows(store_url, "SELECT status FROM meta_node_runs WHERE node_name = 'app'") == [("FAILURE",)]
