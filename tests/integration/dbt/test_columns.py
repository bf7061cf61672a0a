"""Column lineage from compiled SQL."""

from datetime import timedelta

import pytest

from pipeledger.openlineage import sql
from tests.support.clock import at
from tests.support.contents import contents
from tests.support.dbt_artifacts import DbtProject
from tests.support.sql import column

START, HOUR = at("2026-08-02 06:00"), timedelta(hours=1)
pytestmark = pytest.mark.usefixtures("clock")


def sources(ledger, dataset, name):
    return [f"{one.name.rpartition('.')[2]}.{one.column}" for one in ledger.column_lineage(dataset, name)]


def test_star_stands_for_what_the_model_above_selects(shop, ingest, ledger):
    ingest(shop.build(START))
    assert sources(ledger, "daily", "total") == ["sales.amount", "staged.amount", "payments.cents"]


def test_query_is_parsed_again_only_if_it_or_its_inputs_changed(shop, ingest, ledger, mocker):
    parse = mocker.spy(sql, "trace_query")

    def parsed(when, staged):
        parse.reset_mock()
        shop.model("staged", "payments", sql=f"select {staged} from dw.raw.payments where day < '{when}'")
        ingest(shop.build(when))
        return parse.call_count

    assert parsed(START, "cents as amount") == 3
    assert parsed(START + HOUR, "cents as amount") == 0
    assert parsed(START + 2 * HOUR, "gross as amount") == 1
    assert parsed(START + 3 * HOUR, "gross as amount, id") == 3
    assert sources(ledger, "sales", "id") == ["staged.id", "payments.id"]
    assert sources(ledger, "staged", "amount") == ["payments.gross"]


def test_catalog_expands_a_star_over_a_source(tmp_path, ingest, ledger):
    project = DbtProject(tmp_path / "shop").source("payments")
    project.model("copy", "payments", sql='select * from "dw"."raw"."payments"')
    ingest(project.build(START))
    assert sources(ledger, "copy", "id") == []
    ingest(project.catalog(START + HOUR, payments={"id": "int"}))
    assert sources(ledger, "copy", "id") == ["payments.id"]


def test_query_that_cannot_be_parsed_costs_only_itself(shop, ingest, ledger, store_url):
    shop.model("refunds", "payments", sql="select select from from (")
    assert "The SQL of dw.marts.refunds could not be parsed" in ingest(shop.build(START)).words
    assert sources(ledger, "staged", "amount") == ["payments.cents"]


def test_task_leaves_the_parsing_to_the_tick_and_no_literal_is_stored(shop, ledger, store_url, clock, mocker):
    parse = mocker.spy(sql, "trace_query")
    shop.model("staged", "payments", sql="select md5(cents || 'Pepper91') as amount /* Salt73 */ from dw.raw.payments")
    with ledger.run("nightly") as run, run.node("dbt") as node:
        node.dbt(shop.build(clock.now))
    ledger.flush()
    assert parse.call_count == 0
    stored = repr(contents(store_url))
    assert [word for word in ("md5", "Pepper91", "Salt73", "Zq81x") if word in stored] == ["md5"]
    ledger.tick()
    assert sources(ledger, "staged", "amount") == ["payments.cents"]
    assert column(store_url, "SELECT DISTINCT query_json FROM meta_dataset_queries") == [None]
