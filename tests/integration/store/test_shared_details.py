from dataclasses import replace

from pipeledger.model.datasets import parse_dataset
from pipeledger.model.events import ColumnEdge, Detail
from tests.support.cli import cli
from tests.support.past_runs import ago, flow, past_run, store
from tests.support.sql import column

WIDTH = 200


def wide_run(ended_at, width=WIDTH):
    columns = tuple((f"column_{number}", "bigint") for number in range(width))
    edges = tuple(ColumnEdge(name, "direct", parse_dataset("source"), name) for name, _ in columns)
    return past_run("orders", ended_at, detail=flow(["source"], ["wide"], columns=columns, column_edges=edges))


def count(url, table):
    return column(url, f"SELECT count(*) FROM {table}")[0]


def test_unchanged_schema_and_column_lineage_are_stored_once(store_url):
    for hours in (3, 2, 1):
        store(wide_run(ago(hours=hours)))
    assert max(map(len, column(store_url, "SELECT detail_json FROM meta_node_notes"))) < 500
    tables = ("meta_shared_details", "meta_dataset_schemas", "meta_column_edges")
    assert [count(store_url, table) for table in tables] == [2, 1, WIDTH]


def test_later_report_of_an_attempt_keeps_its_shared_schema(store_url):
    report, finished = wide_run(ago(hours=1))
    store([replace(report, reporter="task")])
    store([replace(report, detail=Detail()), finished])
    assert column(store_url, "SELECT column_count FROM meta_dataset_metrics") == [WIDTH]


def test_text_that_looks_like_a_reference_stays_text(store_url):
    store(wide_run(ago(hours=2)))
    text = '"columns_id":"{}"'.format(*column(store_url, "SELECT detail_id FROM meta_shared_details"))
    report, finished = wide_run(ago(hours=1))
    store([replace(report, reporter="task", detail=replace(report.detail, metrics=(("note", text),)))])
    store([replace(report, detail=Detail()), finished])
    assert text.replace('"', '\\"') in "".join(column(store_url, "SELECT metrics_json FROM meta_node_runs"))


def test_cleanup_deletes_only_what_no_kept_report_uses(store_url, write_config):
    write_config("system: {retention_days: {runs: 40}}")
    store(wide_run(ago(days=100), width=50), wide_run(ago(days=90)))
    store(wide_run(ago(days=1)))
    assert count(store_url, "meta_shared_details") == 4
    assert cli("cleanup").code == 0
    contents = column(store_url, "SELECT content_json FROM meta_shared_details")
    assert [f"column_{WIDTH - 1}" in content for content in contents] == [True, True]
