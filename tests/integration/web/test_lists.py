"""Searching, sorting and exporting the lists, and telling equal names apart."""

import csv
import io
from dataclasses import replace
from urllib.parse import quote

import pytest

from pipeledger.model.datasets import parse_dataset
from pipeledger.model.declarations import Declaration
from pipeledger.model.events import CheckResult, PipelineDeclared
from pipeledger.model.ids import PipelineId
from pipeledger.web import listing
from pipeledger.web.access import User
from tests.support.cli import cli
from tests.support.page_reader import reading
from tests.support.past_runs import ago, flow, past_run, store

CONFIG = """
pipelines:
  - {pipeline: café_sales, owner: [Équipe Données, data@x.com]}
  - {pipeline: Zebra_daily, owner: bigdata@x.com}
  - {pipeline: étoile_daily_load, owner: data@x.com}
datasets:
  - {dataset: gold.crème, owner: Équipe Données, aliases: [legacy.dessert, "s3://lake/cream/*"]}
  - {dataset: shop.public.orders, owner: bigdata@x.com}
"""
EAST, WEST = (f"postgres://warehouse-production-primary-{side}-1.cluster.example.com:5432" for side in ("east", "west"))


def rows(page):
    return list(csv.DictReader(io.StringIO(page.markup.removeprefix("\ufeff"))))


def exported(get, path, field):
    return [row[field] for row in rows(get(f"{path}&format=csv"))]


@pytest.fixture
def get(store_url, write_config):
    write_config(CONFIG)
    store(
        past_run("café_sales", ago(hours=1), detail=flow(outputs=["gold.crème"])),
        past_run("Zebra_daily", ago(hours=1), detail=flow(outputs=["postgres://db/shop/public/orders"])),
        past_run("étoile_daily_load", ago(hours=1), detail=flow(outputs=["s3://lake/Events", "s3://lake-2/Events"])),
        past_run("apple", ago(hours=1)),
    )
    with reading() as get:
        yield get


def test_lists_and_the_search_page_find_the_same(get):
    for typed, pipelines, datasets in [
        ("Équipe", ["café_sales"], ["gold.crème"]),
        ("equipe donnees", ["café_sales"], ["gold.crème"]),
        ("cafe", ["café_sales"], []),
        ("CREME", [], ["gold.crème"]),
        ("data@x", ["café_sales", "étoile_daily_load"], []),
        ("load daily", ["étoile_daily_load"], []),
        ("default/default/apple", ["apple"], []),
        ("postgresql://db/shop/public/orders", [], ["shop.public.orders"]),
        ("postgres://db:5432/shop.public.orders", [], ["shop.public.orders"]),
        ("s3://lake/Events", [], ["Events"]),
        ("dessert", [], ["gold.crème"]),
        ("s3://lake/cream/2026-08-01", [], ["gold.crème"]),
        ("%", [], []),
        ("a://", [], []),
    ]:
        query = f"?q={quote(typed)}"
        assert exported(get, f"/pipelines{query}", "pipeline_name") == pipelines, typed
        assert exported(get, f"/datasets{query}", "dataset_name") == datasets, typed
        links = get(f"/search{query}").part("main").all("a")
        assert [one.text for one in links if "title=" in one.markup] == pipelines + datasets, typed


def test_alerts_and_incidents_are_searched_in_the_same_way(store_url, configure, clock):
    slas = "datasets: [{dataset: shop.orders, freshness_sla: 1h, aliases: [legacy.sales]}]"
    configure(CONFIG.partition("datasets:")[0] + slas)
    clock.store(past_run("load", ago(hours=3), detail=flow(outputs=["postgres://db/shop/orders"])))
    clock.store(*(past_run(name, ago(minutes=9), error="boom") for name in ("café_sales", "Zebra_daily")))
    clock.tick(ago())
    with reading() as get:
        for typed, subjects in [
            ("ÉQUIPE", ["café_sales"]),
            ("sales cafe", ["café_sales"]),
            ("data@x.com", ["café_sales"]),
            ("daily bigdata@", ["Zebra_daily"]),
            ("postgresql://db/shop/orders", ["shop.orders"]),
            ("legacy", ["shop.orders"]),
            ("_%", []),
        ]:
            for path in ("/alerts", "/incidents"):
                assert exported(get, f"{path}?q={quote(typed)}", "subject") == subjects, (path, typed)
        assert get("/alerts").all("select")[0].texts("option")[1:] == ["bigdata@x.com", "data@x.com", "Équipe Données"]


def test_alert_is_found_by_the_owner_of_its_time(sqlite_url, configure, clock):
    for hours, owner in ((30, "before@x"), (3, "since@x")):
        configure(f"pipelines: [{{pipeline: load, owner: {owner}}}]")
        for minutes, error in ((50, "boom"), (10, None)):
            clock.store(past_run("load", ago(hours=hours, minutes=minutes), error=error))
            clock.tick(ago(hours=hours, minutes=minutes - 1))
    with reading() as get:
        assert exported(get, "/alerts?q=load", "owner") == ["since@x", "before@x"]
        assert exported(get, "/alerts?q=before@x", "owner") == ["before@x"]


def test_sorting_and_the_choice_of_an_owner(get):
    names = ["apple", "café_sales", "étoile_daily_load", "Zebra_daily"]
    assert exported(get, "/pipelines?sort=", "pipeline_name") == names
    assert exported(get, "/pipelines?sort=-pipeline_name", "pipeline_name") == names[::-1]
    assert exported(get, "/pipelines?owner=data@x.com", "pipeline_name") == names[1:3]
    assert exported(get, f"/datasets?owner={quote('Équipe Données')}", "dataset_name") == ["gold.crème"]
    for path in ("/pipelines?owner=data@x.com", "/datasets"):
        assert get(path).all("select")[0].texts("option")[1:] == ["bigdata@x.com", "data@x.com", "Équipe Données"]
    assert "Nothing matches" in get("/datasets?owner=data@x.com")


def test_commands_take_a_name_without_its_accents(get):
    assert [one["pipeline_name"] for one in cli("runs", "CAFE_sales", "--json").json] == ["café_sales"]
    assert "gold.crème" in cli("lineage", "creme").out
    assert len(cli("runs", "--owner", "equipe donnees", "--json").json) == 1


def test_export_that_is_cut_says_so(sqlite_url, monkeypatch):
    store(*(past_run(f"job_{number}", ago(minutes=1), error="boom") for number in range(4)))
    cli("tick")
    with reading() as get:
        for limit, cut in ((4, []), (3, ["Only the first 3 rows are here. Narrow the filter to export the others."])):
            monkeypatch.setattr(listing, "_EXPORT_ROWS", limit)
            for path in ("/pipelines", "/alerts"):
                assert [next(iter(row.values())) for row in rows(get(f"{path}?format=csv"))][limit:] == cut


def test_search_puts_the_exact_name_first_and_leads_to_the_rest(sqlite_url):
    store(
        *(past_run(f"orders_{number}", ago(minutes=1), error="boom") for number in range(12)),
        past_run("orders", ago(minutes=1)),
        [PipelineDeclared(PipelineId("new_orders"), "python", ago(hours=2), Declaration())],
    )
    with reading() as get:
        found = get("/search?q=orders").part("pipelines")
        assert found.texts("li")[0].startswith("OK orders ")
        everything = found.follow("4 more pipelines")
        assert len(everything.all("tr")) == 1 + 14
        assert "No run yet new_orders" in everything
        assert "No run yet" in everything.follow("new_orders")


def test_table_whose_load_failed_is_not_ok(sqlite_url):
    store(
        past_run("load", ago(hours=2), detail=flow(outputs=["orders"])),
        past_run("load", ago(hours=1), error="boom"),
        past_run("other", ago(hours=1), detail=flow(outputs=["customers"])),
    )
    with reading() as get:
        assert exported(get, "/datasets?sort=", "state") == ["LOAD_FAILED", "OK"]
        assert "orders Load failed" in get("/datasets?state=LOAD_FAILED").follow("orders")


def test_table_with_a_failing_warning_is_not_ok_and_a_dashboard_is_not_called_unwritten(write_config):
    write_config("datasets: [{dataset: board, kind: dashboard, upstream: [orders]}, {dataset: plan, kind: sheet}]")
    check = CheckResult(parse_dataset("orders"), "in_range", False, severity="warning")
    store(past_run("load", ago(hours=1), detail=replace(flow(outputs=["orders"]), checks=(check,))))
    with reading() as get:
        assert [row.texts("td")[0] for row in get("/datasets").all("tr")[1:]] == [
            "Warning",
            "Dashboard",
            "Never written",
        ]


@pytest.fixture
def namesakes(store_url):
    def run(name, table, **scope):
        events = past_run(name, ago(hours=1), detail=flow(outputs=[table]), **scope)
        return [replace(event, run=replace(event.run, orchestrator="airflow")) for event in events]

    store(
        run("load", f"{EAST}/shop/orders"),
        run("load", f"{WEST}/shop/orders", project="web"),
        run("copy", "events"),
        run("copy", "events", environment="test"),
        run("single", "only"),
    )


def test_equal_names_are_told_apart(namesakes):
    with reading() as get:
        found = [row.text.removeprefix("OK ").partition(" 1h")[0] for row in get("/search").all("li")]
        assert sorted(found) == [
            *("copy default", "copy test", "events default", "events test", "load default", "load web", "only"),
            *(f"shop.orders {EAST}", f"shop.orders {WEST}", "single"),
        ]
        for path in ("/pipelines", "/datasets"):
            assert len({row.texts("td")[1] for row in get(path).all("tr")[1:]}) == 5
            assert len({tuple(row.values())[:3] for row in rows(get(f"{path}?format=csv"))}) == 5
        assert {EAST, WEST} < set(get("/datasets").texts("option"))


def test_user_learns_nothing_of_a_namesake_that_they_may_not_see(namesakes):
    with reading(User(frozenset(["read"]), frozenset(["load"]))) as get:
        assert [row.text.partition(" 1h")[0] for row in get("/search").all("li")] == ["OK load", "OK shop.orders"]
        assert "Nothing matches" in get(f"/search?q={WEST}/shop/orders")


def test_commands_and_exports_give_equal_names_in_full(sqlite_url, configure, clock, monkeypatch):
    monkeypatch.setenv("COLUMNS", "250")
    east, west = (f"{namespace}/shop.orders" for namespace in (EAST, WEST))
    configure(f"datasets: [{{dataset: '{east}', freshness_sla: 1h}}, {{dataset: '{west}', freshness_sla: 1h}}]")
    clock.store(
        past_run("load", ago(hours=4), detail=flow(outputs=[east, west], columns=(("a", "int"), ("b", "int")))),
        past_run("load", ago(hours=3), detail=flow(outputs=[east, west], columns=(("a", "int"),))),
        past_run("load", ago(hours=2), project="web", error="boom"),
    )
    clock.tick(ago())
    for command in ("sla", "alerts", "anomalies", "status"):
        shown = cli(*command.split()).out
        assert (east in shown, west in shown) == (True, True), command
    for command in ("runs --limit 1", "failures", "status"):
        assert "web/default/load" in cli(*command.split()).out, command
    assert 'project "web"' in cli("sla", "suggest").out
    assert [one["dataset"] for one in cli("sla", "suggest", west, "--json").json] == [west]
    with reading() as get:
        assert set(exported(get, "/alerts?kind=sla_breach", "full_name")) == {east, west}
        assert "web/default/load" in exported(get, "/incidents?state=open", "full_name")
