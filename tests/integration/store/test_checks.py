import json
import re
from dataclasses import replace

import pytest

from pipeledger import Ledger, current_node
from pipeledger.model import codec
from pipeledger.model.datasets import parse_dataset
from pipeledger.model.events import Alias, CheckResult, DatasetsListed, Detail, Output
from tests.support.cli import cli
from tests.support.past_runs import ago, past_run, store
from tests.support.sql import column, query

ORDERS = parse_dataset("orders")
PASSWORD = "xK9-made-up-7q"


def failed_run(ended_at, *partitions, dataset=ORDERS, **finished):
    """Return a run that failed a check of the dataset, and did not write these partitions of it."""
    unwritten = tuple(("load", Output(dataset, partition=partition)) for partition in partitions or [None])
    detail = Detail(checks=(CheckResult(dataset, "has_rows", False),))
    return past_run("assets", ended_at, error="boom", detail=detail, failed_outputs=unwritten, **finished)


def rows(url, table, *names):
    return sorted(tuple(row[name] for name in names) for row in query(url, f"SELECT * FROM {table}"))


def close_all(url):
    for table in ("meta_checks", "meta_asset_failures"):
        query(url, f"UPDATE {table} SET is_open = '0'")


def test_every_result_is_stored_and_none_fails_the_run(store_url):
    with Ledger() as ledger, ledger.run("audit") as run, run.node("checks") as node:
        node.check("orders", "unique", False)
        node.check("orders", "unique", True)
        node.check("orders", "not_null", False, detail="3 nulls")
        current_node().check("orders", "size", 0, severity="warning")
    assert rows(store_url, "meta_checks", "check_name", "passed", "severity", "detail", "is_open") == [
        ("not_null", False, "error", "3 nulls", True),
        ("size", False, "warning", None, True),
        ("unique", True, "error", None, False),
    ]
    assert rows(store_url, "meta_failures", "error_code", "error_message") == [
        ("check_failed", "The check not_null of orders did not pass. 3 nulls"),
        ("check_failed", "The check size of orders did not pass."),
    ]
    assert column(store_url, "SELECT status FROM meta_pipeline_runs") == ["SUCCESS"]
    joined = "SELECT DISTINCT d.dataset_name FROM meta_checks c JOIN meta_datasets d ON d.dataset_key = c.dataset_key"
    assert column(store_url, joined) == ["orders"]


class Unprintable:
    def __str__(self):
        raise RuntimeError("no text")


@pytest.mark.parametrize(
    ("arguments", "options", "stored"),
    [
        (("", "unique", True), {}, []),
        (("orders", " ", True), {}, []),
        (("orders", "unique", "false"), {}, []),
        (("orders", "unique", 17), {}, []),
        (("orders", "unique", None), {}, []),
        (("orders", "unique", [True, False]), {}, []),
        (("orders", "unique", False), {"detail": Unprintable()}, []),
        (("orders", "unique", False), {"severity": "fatal"}, ["error"]),
    ],
)
def test_mistaken_call_warns_and_the_run_succeeds(sqlite_url, caplog, arguments, options, stored):
    with Ledger() as ledger, ledger.run("audit") as run, run.node("checks") as node:
        node.check(*arguments, **options)
    assert "pipeledger:" in caplog.text
    assert column(sqlite_url, "SELECT severity FROM meta_checks") == stored
    assert column(sqlite_url, "SELECT status FROM meta_pipeline_runs") == ["SUCCESS"]


def test_secret_in_a_detail_reaches_no_file(home, sqlite_url):
    def everything():
        return b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())

    with Ledger() as ledger, ledger.run("audit") as run:
        with run.node("checks") as node:
            node.check("orders", "reachable", False, detail=f"postgresql://etl:{PASSWORD}@db/shop refused")
        spooled = everything()
    assert PASSWORD.encode() not in spooled + everything()
    assert column(sqlite_url, "SELECT detail FROM meta_checks")[0].endswith("@db/shop refused")


def test_repeat_adds_no_row_and_reopens_none(store_url):
    events = failed_run(ago(hours=1), "apac", "us")
    store(events, events)
    assert rows(store_url, "meta_asset_failures", "partition", "node_name", "is_open") == [
        ("apac", "load", True),
        ("us", "load", True),
    ]
    close_all(store_url)
    store(events, [replace(events[0], reporter="task", reported_at=ago(minutes=59))])
    assert column(store_url, "SELECT is_open FROM meta_asset_failures") == [False, False]
    assert column(store_url, "SELECT is_open FROM meta_checks") == [False]


@pytest.mark.parametrize("step", [1, -1])
def test_records_of_one_run_add_up_in_any_order(store_url, step):
    _, record = failed_run(ago(hours=1), "apac", partition="apac")
    marked = replace(record, partition=None, will_retry=True, failed_outputs=((None, Output(parse_dataset("sums"))),))
    for event in [record, marked][::step]:
        store([event])
    assert rows(store_url, "meta_pipeline_runs", "partition", "will_retry") == [("apac", True)]
    assert rows(store_url, "meta_asset_failures", "dataset_name", "node_name") == [("orders", "load"), ("sums", None)]


def test_rows_follow_a_merge_of_datasets(store_url):
    table = parse_dataset("postgresql://db/shop/public/orders_v2")
    store(failed_run(ago(hours=2)), failed_run(ago(hours=2), dataset=table))
    assert len(set(column(store_url, "SELECT dataset_key FROM meta_checks"))) == 2
    store(past_run("sync", ago(hours=1), detail=Detail(aliases=(Alias(ORDERS, table),))))
    [merged] = column(store_url, "SELECT dataset_key FROM meta_datasets")
    for name in ("meta_checks", "meta_asset_failures"):
        assert column(store_url, f"SELECT dataset_key FROM {name}") == [merged, merged]


def test_cleanup_keeps_what_is_open_and_nothing_comes_back(store_url, write_config):
    write_config("system: {retention_days: {runs: 40, metrics: 40}}")
    closed = failed_run(ago(days=100))
    store(closed)
    close_all(store_url)
    store(failed_run(ago(days=90)))
    assert cli("cleanup").code == 0
    store(closed)
    for name in ("meta_checks", "meta_asset_failures"):
        assert column(store_url, f"SELECT is_open FROM {name}") == [True]


def test_newest_listing_names_the_checks(store_url):
    older = DatasetsListed("dagster", ago(hours=2), (ORDERS,), checks=((ORDERS, "old"),))
    store([replace(older, listed_at=ago(hours=1), checks=((ORDERS, "unique"),))])
    store([older])
    [listing] = query(store_url, "SELECT * FROM meta_dataset_listings")
    assert json.loads(listing["checks_json"]) == [[*json.loads(listing["name_keys_json"]), "unique"]]


def test_spooled_form_names_only_classes_that_the_first_release_knows():
    events = (*failed_run(ago(hours=1)), DatasetsListed("dagster", ago(hours=1), (), checks=((ORDERS, "unique"),)))
    text = codec.encode(events)
    assert codec.decode(text) == events
    assert set(re.findall(r'"@":"(\w+)"', text)) == {
        "AttemptReported", "DatasetId", "DatasetsListed", "Detail", "Failure", "Outcome", "Output", "PipelineId",
        "RunFinished", "RunKey", "time",
    }  # fmt: skip
