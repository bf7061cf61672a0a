"""Jobs of one name in several namespaces."""

import pytest

from pipeledger import Ledger
from pipeledger.store.runs import openlineage_names
from tests.support import first_release
from tests.support.cli import cli
from tests.support.openlineage import event, ingest_with_first_release, of_type, table
from tests.support.orders import in_every_order, rows
from tests.support.sql import column

RUNS = "SELECT pipeline_name, native_run_id FROM meta_pipeline_runs ORDER BY run_end_at"
EDGES = "SELECT pipeline_name, node_name, downstream_name FROM meta_lineage_edges WHERE is_current ORDER BY 3"


def within(namespace, made):
    if parent := made["run"]["facets"].get("parent"):
        parent["job"]["namespace"] = namespace
    return made | {"job": made["job"] | {"namespace": namespace}}


def load(namespace, minute, state="COMPLETE", run=None):
    datasets = [table(f"{run or namespace}.raw")], [table(f"{run or namespace}.clean")]
    return within(namespace, event(state, minute, "load", f"{run or namespace}{minute}", None, *datasets))


def job_event(namespace, minute):
    return {name: value for name, value in load(namespace, minute).items() if name not in ("run", "eventType")}


def test_namespace_with_the_earliest_event_has_the_plain_name_in_any_order(tmp_path):
    url = in_every_order(tmp_path, load("eu", 1), load("us", 2), load("ap", 3, "FAIL"))
    assert rows(url, RUNS) == [("load", "eu1"), ("load@us", "us2"), ("load@ap", "ap3")]
    assert rows(url, "SELECT pipeline_name, node_name FROM meta_failures") == [("load@ap", "load")]
    assert column(url, "SELECT pipeline_name FROM meta_pipelines ORDER BY 1") == ["load", "load@ap", "load@us"]


def test_children_follow_their_run_and_keep_their_names(tmp_path):
    child = within("us", event("COMPLETE", 2, "load.copy", "c", ("load", "us3"), [table("a")], [table("b")]))
    url = in_every_order(tmp_path, child, [load("eu", 1), within("us", event("COMPLETE", 3, "load", "us3"))])
    assert rows(url, EDGES) == [("load@us", "copy", "b"), ("load", "load", "eu.clean")]


def test_parent_facet_with_a_wrong_namespace_makes_no_second_pipeline(tmp_path):
    child = within("default", event("COMPLETE", 1, "load.copy", "c", ("load", "eu2")))
    url = in_every_order(tmp_path, child, load("eu", 2))
    assert rows(url, "SELECT pipeline_name, nodes_total FROM meta_pipeline_runs") == [("load", 1)]


def test_dags_keep_their_names_in_every_namespace(tmp_path):
    def dag(namespace, minute):
        facet = {"dagRun": {"dag_id": "load", "run_id": namespace}}
        made = event("COMPLETE", minute, "load", namespace, airflowDagRun=facet)
        return of_type("AIRFLOW", "DAG", [within(namespace, made)])

    url = in_every_order(tmp_path, load("cron", 1), [*dag("one", 2), *dag("two", 3)])
    assert rows(url, RUNS) == [("load@cron", "cron1"), ("load", "one"), ("load", "two")]


def test_job_events_follow_the_same_rule(ledger, store_url):
    ledger.ingest([job_event("us", 2), job_event("eu", 1)])
    ledger.ingest(load("us", 0))
    edges = rows(store_url, "SELECT DISTINCT pipeline_name, downstream_name FROM meta_lineage_edges ORDER BY 2")
    assert edges == [("load", "eu.clean"), ("load@us", "us.clean")]
    assert [one.name for one in ledger.upstream("eu.clean")] == ["eu.raw"]


@pytest.mark.parametrize("reason", ["a day", "many runs", "cleanup"])
def test_name_that_has_settled_stays_when_earlier_history_arrives(sqlite_url, clock, mocker, reason):
    with Ledger() as ledger:
        clock.tick("2026-08-03 03:00", days=100 if reason == "cleanup" else 0)
        ledger.ingest([load("us", 2), load("us", 3)])
        if reason == "a day":
            clock.tick(days=1)
        elif reason == "many runs":
            mocker.patch.object(openlineage_names, "_MOST_MOVED", 1)
        else:
            assert cli("cleanup", "--trust-clock").code == 0
        ledger.ingest(load("eu", 1))
    assert rows(sqlite_url, RUNS) == [("load@eu", "eu1"), ("load", "us2"), ("load", "us3")]


def test_history_with_no_namespace_goes_on_in_the_first_that_reports(ledger, store_url):
    ledger.ingest([load(None, 1, run="old"), within(None, event("START", 2, "load", "us4"))])
    ledger.ingest(load("eu", 3))
    ledger.ingest(load("us", 4))
    assert rows(store_url, RUNS) == [("load", "old1"), ("load", "eu3"), ("load@us", "us4")]
    assert not rows(store_url, "SELECT * FROM meta_active_runs")


def test_entry_for_the_plain_name_covers_every_namespace_and_its_own_wins(sqlite_url, write_config):
    write_config("pipelines: [{pipeline: load, owner: ana, freshness_sla: 1d}, {pipeline: load@us, owner: bo}]")
    with Ledger() as ledger:
        ledger.ingest([load("eu", 1), load("us", 2), load("ap", 3)])
    found = rows(sqlite_url, "SELECT pipeline_name, owner, freshness_sla FROM meta_pipelines ORDER BY 1")
    assert found == [("load", "ana", "1d"), ("load@ap", "ana", "1d"), ("load@us", "bo", "1d")]


def test_password_in_a_namespace_is_not_stored(ledger, store_url):
    ledger.ingest([load("eu", 1), load("spark://etl:made-up-pw7@host:7077", 2, run="x")])
    assert column(store_url, "SELECT count(*) FROM meta_pipelines") == [2]
    for name in ("pipelines", "openlineage_runs", "openlineage_names"):
        assert "made-up-pw7" not in str(rows(store_url, f"SELECT * FROM meta_{name}"))


@pytest.mark.slow
def test_first_releases_history_goes_on_and_a_replay_parts_what_it_merged(sqlite_url, tmp_path):
    earlier = [load("eu", 1), load("us", 2)]
    ingest_with_first_release(first_release.extract(tmp_path / "first"), earlier)
    with Ledger() as ledger:
        ledger.ingest([load("eu", 3), load("us", 4)])
        assert column(sqlite_url, RUNS) == ["load", "load", "load", "load@us"]
        ledger.ingest(earlier)
    assert column(sqlite_url, RUNS) == ["load", "load@us", "load", "load@us"]
    assert rows(sqlite_url, EDGES) == [("load", "load", "eu.clean"), ("load@us", "load", "us.clean")]
    assert cli("verify").code == 0
