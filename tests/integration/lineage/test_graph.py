from dataclasses import replace
from datetime import timedelta
from itertools import pairwise, permutations

import pytest

from pipeledger import ConfigError
from pipeledger.model.datasets import parse_dataset as named
from pipeledger.model.declarations import Declaration
from pipeledger.model.events import Alias, ColumnEdge, DatasetDeclared, DatasetsListed, Detail
from tests.support.cli import cli
from tests.support.clock import at
from tests.support.comparing import settled
from tests.support.past_runs import ago, flow, past_run, store
from tests.support.sql import column, query

CHAIN = ["raw.orders_api", "bronze.orders", "silver.orders", "gold.daily_revenue", "dashboard.exec_summary"]
TABLE, PATH = "hive://metastore/gold/revenue", "s3://lake/gold/revenue"


def step(inputs, outputs, hours=1, name="p", node="load", **more):
    return past_run(name, at("2026-08-03") + timedelta(hours=hours), node=node, detail=flow(inputs, outputs), **more)


def names(found):
    return [(one.name, one.depth) for one in found]


def test_worked_example(ledger, write_config):
    write_config(
        "datasets: [{dataset: dashboard.exec_summary, kind: dashboard, upstream: [gold.daily_revenue], owner: ceo}]"
    )
    store(*(step([above], [below], node=below) for above, below in pairwise(CHAIN[:4])))
    assert names(ledger.upstream("exec_summary")) == list(zip(CHAIN[3::-1], (1, 2, 3, 4), strict=True))
    assert [one.name for one in ledger.downstream("bronze.orders")] == CHAIN[2:]
    assert names(ledger.upstream("exec_summary", depth=1)) == [("gold.daily_revenue", 1)]
    assert cli("lineage", "silver.orders", "--downstream").out.splitlines() == [
        "silver.orders",
        "",
        "Downstream",
        "└─ gold.daily_revenue  via p / gold.daily_revenue",
        "   └─ dashboard.exec_summary  declared; ceo",
    ]
    with pytest.raises(ConfigError, match=r"matches 2 datasets(?s:.*)bronze.orders"):
        ledger.upstream("orders")
    with pytest.raises(ConfigError, match=r'Did you mean "silver\.orders"'):
        ledger.upstream("silvr.orders")


def test_cycles_end_and_are_shown(ledger):
    store(step(["a"], ["b"], node="there"), step(["b"], ["a"], node="back"), step(["c"], ["c"], node="self"))
    assert names(ledger.upstream("a")) == [("b", 1), ("a", 2)]
    assert names(ledger.downstream("c")) == [("c", 1)]
    assert cli("lineage", "a").out.count("cycle") == cli("lineage", "c").out.count("cycle") == 2


@pytest.mark.slow
def test_six_thousand_jobs_take_a_query_for_each_level(ledger, mocker):
    store(*(step([f"t{job // 10}"], [f"t{job}"], name=f"job{job}") for job in range(1, 6_001)))
    statements = mocker.spy(type(ledger._channels.current.backend.store), "_note_answer")
    assert len(ledger.downstream("t0")) == 6_000
    assert statements.call_count < 30


def test_edge_ends_only_when_a_newer_success_reports_lineage_without_it(store_url):
    def current():
        return column(store_url, "SELECT upstream_name FROM meta_lineage_edges WHERE is_current ORDER BY 1")

    store(step(["a", "b"], ["t"], 1), step(["a"], ["t"], 2, error="no"), step([], [], 3))
    assert current() == ["a", "b"]
    store(step(["a"], ["t"], 4))
    assert current() == ["a"]
    assert query(store_url, "SELECT first_seen_at, last_seen_at FROM meta_lineage_edges WHERE is_current") == [
        {"first_seen_at": at("2026-08-03 01:00"), "last_seen_at": at("2026-08-03 04:00")}
    ]


def test_aliases_make_one_dataset_in_any_order(tmp_path):
    link = past_run(
        "spark", at("2026-08-03"), detail=Detail(aliases=(Alias(named(PATH), named(TABLE), is_catalog=True),))
    )
    parts = [step(["raw"], [PATH], 1), step(["raw"], [TABLE], 2), step([TABLE], ["report"], 3, node="read"), link]
    results = []
    for number, order in enumerate(list(permutations(parts))[::5]):
        url = f"sqlite:///{tmp_path}/{number}.db"
        for events in order:
            store(events, url=url)
        results.append(settled(url))
    assert all(result == results[0] for result in results)
    assert column(url, "SELECT dataset_name FROM meta_datasets ORDER BY 1") == ["gold.revenue", "raw", "report"]
    assert column(
        url, "SELECT reported_name FROM meta_dataset_metrics WHERE dataset_name = 'gold.revenue' ORDER BY 1"
    ) == ["gold.revenue", "gold/revenue"]
    assert len(results[0]["meta_lineage_edges"]) == 2


def test_dated_paths_are_one_dataset_until_the_pattern_is_removed(store_url, ledger, write_config):
    store(step(["raw"], [f"{PATH}/2026-08-01"], 1))
    write_config(f"datasets: [{{dataset: gold.daily, aliases: ['{PATH}/*'], freshness_sla: 1d}}]")
    store(step(["raw"], [f"{PATH}/2026-08-02"], 2))
    assert names(ledger.downstream("raw")) == [("gold.daily", 1)]
    assert names(ledger.upstream(f"{PATH}/2030-01-01")) == [("raw", 1)]
    assert column(store_url, "SELECT last_success_at FROM meta_dataset_freshness") == [at("2026-08-03 02:00")]
    assert column(store_url, "SELECT count(*) FROM meta_lineage_edges") == [1]
    write_config("datasets: []")
    assert names(ledger.downstream("raw")) == [("gold/revenue/2026-08-02", 1)]
    assert column(store_url, "SELECT count(DISTINCT dataset_key) FROM meta_dataset_metrics") == [2]
    assert column(store_url, "SELECT count(*) FROM meta_dataset_freshness") == [0]


def test_snowflake_names_ignore_case_and_lineage_stays_in_its_environment(ledger):
    store(
        step(["raw"], ["snowflake://acct/db/s/t"]),
        step(["snowflake://ACCT/DB/S/T"], ["mart"], node="two", project="other"),
    )
    store(step(["mart"], ["leak"], project="default", environment="staging"))
    assert names(ledger.downstream("raw")) == [("DB.S.T", 1), ("mart", 2)]


def test_declared_dataset_that_vanishes_retires_only_without_an_sla(store_url):
    declared = {"kept": Declaration(freshness_sla="1h"), "dropped": Declaration(owner="me")}
    store(
        [DatasetDeclared(named(name), "dagster", ago(hours=2), one, (named("raw"),)) for name, one in declared.items()]
    )
    assert column(store_url, "SELECT count(*) FROM meta_lineage_edges") == [2]
    store([DatasetsListed("dagster", ago(hours=1), ())])
    assert column(store_url, "SELECT dataset_name FROM meta_datasets WHERE state = 'retired'") == ["dropped"]
    store(past_run("airflow_took_over", ago(minutes=1), detail=flow(outputs=["dropped"])))
    assert column(store_url, "SELECT dataset_name FROM meta_datasets WHERE state = 'retired'") == []


def with_columns(events, *edges):
    (output,) = events[0].detail.outputs
    traced = tuple(ColumnEdge(column, kind, source and named(source), field) for column, kind, source, field in edges)
    return [
        replace(events[0], detail=replace(events[0].detail, outputs=(replace(output, column_edges=traced),))),
        events[1],
    ]


def test_columns_are_traced_in_any_letter_case_and_gaps_are_marked(ledger):
    store(
        with_columns(
            step(["raw"], ["silver"]),
            ("AMOUNT", "direct", "raw", "cents"),
            ("AMOUNT", "untraced", None, None),
            ("*", "indirect", "raw", "status"),
        ),
        with_columns(
            step(["silver"], ["gold"], node="sum"),
            ("total", "direct", "silver", "amount"),
            ("day", "direct", "silver", "day"),
        ),
    )

    def traced(*where, **options):
        return [(one.name, one.column, one.depth) for one in ledger.column_lineage(*where, **options)]

    assert traced("gold", "total") == [("silver", "amount", 1), ("raw", "cents", 2)]
    assert traced("gold", "total", indirect=True)[2] == ("raw", "status", 2)
    assert traced("raw", "cents", downstream=True) == [("silver", "AMOUNT", 1), ("gold", "total", 2)]
    assert traced("raw", "status", downstream=True, indirect=True) == [
        ("silver", "*", 1),
        ("gold", "day", 2),
        ("gold", "total", 2),
    ]
    assert (
        "silver.amount via p / sum; has a source that cannot be traced"
        in cli("lineage", "gold", "--column", "total").words
    )


def test_names_stay_text_in_mermaid_and_dot():
    store(step(['a"]; click n0 <b>'], ["b\\"], node='x"|y'))
    assert cli("lineage", "b\\", "--format", "mermaid").out.splitlines()[2:] == [
        '  n1["a#34;#93;#59; click n0 #60;b#62;"]',
        '  n1 -->|"p / x#34;#124;y"| n0',
    ]
    assert cli("lineage", "b\\", "--format", "dot").out.splitlines()[3:5] == [
        '  n0 [label="b\\\\"];',
        '  n1 [label="a\\"]; click n0 <b>"];',
    ]
