"""A table that the real first release stored under its URI's path keeps its history."""

from datetime import timedelta

import pytest

from tests.support import first_release
from tests.support.cli import cli
from tests.support.past_runs import flow, past_run
from tests.support.sql import column, query

pytestmark = pytest.mark.matrix

URI, PROVIDERS_NAME = "databricks://h/cat/s/t", "databricks://h/cat.s.t"
#: Each URI, and the name that is now shown.
NAMES = {URI: "cat.s.t", "mariadb://h/db/a": "db.a", "mssql://h/instance/db/s/b": "db.s.b"}
SLA = f"datasets: [{{dataset: '{URI}', freshness_sla: 6h}}]"


@pytest.fixture
def old_host(first_release_source, tmp_path, store_url, clock, configure):
    with first_release.running(first_release_source, tmp_path / "old_host", configure(SLA), clock) as old:
        old.run("first")
        yield old


def writes(store_url):
    rows = query(store_url, "SELECT dataset_name, count(*) AS n FROM meta_dataset_metrics GROUP BY dataset_name")
    return {row["dataset_name"]: row["n"] for row in rows}


@pytest.mark.parametrize("order", [("old", "old", "new"), ("old", "new", "old")], ids="-".join)
def test_old_and_new_names_are_one_dataset(order, old_host, store_url, clock, webhook):
    for release in order:
        clock.now += timedelta(hours=4)
        if release == "new":
            clock.store(past_run("load", clock.now, minutes=1, detail=flow(["raw"], NAMES)))
        else:
            old_host.run("load", reads=["raw"], writes=list(NAMES))
    assert writes(store_url) == dict.fromkeys(NAMES.values(), 3)
    assert sorted(column(store_url, "SELECT downstream_name FROM meta_lineage_edges")) == sorted(NAMES.values())
    assert (clock.tick(hours=5).slas, webhook.events()) == (1, [])
    assert cli("verify").code == 0


def test_breach_of_a_table_that_was_never_written_ends_with_its_first_write(old_host, clock, webhook):
    old_host.tick()
    clock.now += timedelta(hours=7)
    old_host.tick()
    clock.store(past_run("load", clock.now + timedelta(minutes=5), minutes=1, detail=flow([], [URI])))
    assert clock.tick().slas == 1
    assert [body["event"] for body in webhook.bodies] == ["opened", "resolved"]
    assert webhook.bodies[1]["outcome"] == "recovered"


def test_two_datasets_that_the_first_release_made_of_one_table_are_joined(old_host, store_url, clock, webhook):
    old_host.run("load", writes=[URI])
    old_host.run("sql", writes=[PROVIDERS_NAME])
    assert writes(store_url) == {"cat/s/t": 1, "cat.s.t": 1}
    clock.store(past_run("load", clock.now + timedelta(hours=5), minutes=1, detail=flow([], [URI])))
    assert (clock.tick(hours=5).slas, webhook.events()) == (1, [])
    assert writes(store_url) == {"cat.s.t": 3}
