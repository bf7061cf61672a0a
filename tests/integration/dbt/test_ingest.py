"""`pipeledger ingest` on dbt's target folder."""

import json
import shutil
from datetime import timedelta

import pytest

from tests.support import dbt_artifacts
from tests.support.cli import cli
from tests.support.clock import at
from tests.support.dbt_artifacts import SERVER, DbtProject
from tests.support.openlineage import event, table
from tests.support.sql import column, query

START = at("2026-08-02 06:00")
HOUR = timedelta(hours=1)
EDGES = "SELECT DISTINCT upstream_name || ' > ' || downstream_name FROM meta_lineage_edges WHERE is_current ORDER BY 1"
pytestmark = pytest.mark.usefixtures("clock")


def rows(url, statement):
    return sorted(tuple(row.values()) for row in query(url, statement))


def test_models_are_nodes_and_writes_with_rows_and_times(shop, ingest, store_url):
    shop.build(
        START, staged=-1, sales=40, daily=("error", "Database Error\n  no such column\n     ^"), refunds="skipped"
    )
    assert ingest(shop.target).words == (
        f"Ingested the dbt project shop on {SERVER}: 5 tables; 2 built; 1 failed; 1 test, 0 failed. "
        "Its run ended at 2026-08-02 06:00:05 UTC."
    )
    ingest(shop.folder)
    assert rows(store_url, "SELECT pipeline_name, orchestrator, status, duration_ms FROM meta_pipeline_runs") == [
        ("shop", "dbt", "FAILURE", 5_000)
    ]
    assert rows(store_url, "SELECT node_name, status, duration_ms FROM meta_node_runs") == [
        ("model.shop.daily", "FAILURE", 1_000),
        ("model.shop.refunds", "SKIPPED", None),
        ("model.shop.sales", "SUCCESS", 1_000),
        ("model.shop.staged", "SUCCESS", 1_000),
        ("tests", "SUCCESS", None),
    ]
    assert rows(store_url, "SELECT namespace, dataset_name, row_count, observed_at FROM meta_dataset_metrics") == [
        (SERVER, "dw.marts.sales", 40, START + timedelta(seconds=2)),
        (SERVER, "dw.marts.staged", None, START + timedelta(seconds=1)),
    ]
    assert column(store_url, "SELECT error_message FROM meta_failures") == ["Database Error\n  no such column"]


def test_manifest_alone_gives_the_edges_past_ephemeral_models(shop, ingest, sqlite_url):
    assert "no run was recorded" in ingest(shop.parse(START)).words
    assert column(sqlite_url, EDGES) == [
        "dw.marts.daily > overview",
        "dw.marts.sales > dw.marts.daily",
        "dw.marts.staged > dw.marts.sales",
        "dw.raw.payments > dw.marts.refunds",
        "dw.raw.payments > dw.marts.staged",
    ]
    assert rows(sqlite_url, "SELECT dataset_name, owner FROM meta_datasets WHERE kind = 'dashboard'") == [
        ("overview", "sales@example.com")
    ]


def test_newer_manifest_wins_in_either_order(shop, ingest, sqlite_url, tmp_path):
    old = shutil.copytree(shop.parse(START), shop.folder / "old")
    shop.remove("refunds")
    shop.model("daily", "staged", meta={"owner": "bi"})
    ingest(shop.parse(START + HOUR))
    ingest(old)
    assert "dw.marts.staged > dw.marts.daily" in column(sqlite_url, EDGES)
    assert not [edge for edge in column(sqlite_url, EDGES) if "refunds" in edge or edge.startswith("dw.marts.sales")]
    states = rows(sqlite_url, "SELECT dataset_name, owner, state FROM meta_datasets WHERE owner IN ('bi', 'support')")
    assert states == [("dw.marts.daily", "bi", "active"), ("dw.marts.refunds", "support", "retired")]


def test_meta_and_groups_give_owners_and_slas_and_the_config_wins(tmp_path, ingest, sqlite_url, write_config):
    write_config("datasets: [{dataset: c, owner: config}]")
    project = DbtProject(tmp_path / "shop").add("group", "money", (), "groups", owner={"email": "cfo@example.com"})
    project.model("a", meta={"owner": ["x", "y"], "sla": "gold", "pipeledger": {"sla": "6h"}})
    project.model("b", group="money", meta={"freshness_sla": "soon"}).model("c", meta={"Owner": "z", "due_by": "07:00"})
    assert 'In the meta of model.shop.b: sla: "soon" is not a duration' in ingest(project.parse(START)).words
    assert rows(sqlite_url, "SELECT dataset_name, owner, freshness_sla, due_by FROM meta_datasets") == [
        ("dw.marts.a", "x, y", "6h", None),
        ("dw.marts.b", "cfo@example.com", None, None),
        ("dw.marts.c", "config", None, "0 7 * * *"),
    ]


def test_meta_takes_a_deadline_with_its_working_day(tmp_path, ingest, sqlite_url):
    project = DbtProject(tmp_path / "shop").model("a", meta={"due_by": {"at": "07:00", "working_day": -1}})
    ingest(project.parse(START))
    assert rows(sqlite_url, "SELECT sla_label FROM meta_dataset_freshness") == [("last working day by 0 7 * * *",)]


def test_each_test_is_a_check_of_the_table_that_it_is_about(shop, ingest, sqlite_url):
    shop.test("tidy", "refunds", severity="warn").test("broken", "payments").test("never", "daily")
    shop.test("totals_agree", "daily", "sales", "payments").test("settled_ids", "settled")
    shop.add("unit_test", "adds_up", ["daily"], "unit_tests")
    outcomes = {"tidy": ("warn", 1), "broken": ("error", "no column"), "never": "skipped"}
    ingest(shop.build(START, not_null_sales_id=("fail", 1_200), adds_up=("fail", "secret row"), **outcomes))
    assert rows(sqlite_url, "SELECT check_name, dataset_name, passed, severity, detail FROM meta_checks") == [
        ("adds_up", "dw.marts.daily", 0, "error", None),
        ("broken", "dw.raw.payments", 0, "error", "The test could not run. no column"),
        ("not_null_sales_id", "dw.marts.sales", 0, "error", "1,200 rows failed."),
        ("settled_ids", "dw.marts.sales", 1, "error", None),
        ("tidy", "dw.marts.refunds", 0, "warning", "1 row failed."),
        ("totals_agree", "dw.marts.daily", 1, "error", None),
    ]


def test_source_freshness_is_an_sla_only_once_it_has_been_checked(tmp_path, ingest, ledger, store_url, clock):
    clock.now = START + HOUR
    thresholds = {"warn_after": {"count": 6, "period": "hour"}, "error_after": {"count": 1, "period": "day"}}
    project = DbtProject(tmp_path / "shop").source("payments", freshness=thresholds)
    ingest(project.parse(START))
    assert ledger.freshness() == []
    ingest(project.freshness(START + HOUR, payments=START))
    for hours, kinds in {5: [], 7: ["sla_at_risk"], 25: ["sla_breach"]}.items():
        clock.tick(START + hours * HOUR)
        assert column(store_url, "SELECT kind FROM meta_alerts WHERE resolved_at IS NULL") == kinds

    project.source("payments")
    ingest(project.parse(START + 2 * HOUR))
    assert ledger.freshness() == []


def test_load_dated_in_the_future_refreshes_nothing(tmp_path, ingest, sqlite_url):
    project = DbtProject(tmp_path / "shop").source("payments", freshness={"warn_after": {"count": 6, "period": "hour"}})
    ingest(project.freshness(START, payments=at("2099-01-01")))
    assert column(sqlite_url, "SELECT refreshed_at FROM meta_dataset_metrics") == [None]


def test_catalog_gives_schemas_and_documented_columns_do_not(shop, ingest, sqlite_url, configure, webhook):
    configure()
    shop.model("sales", "staged", columns={"id": {"name": "id"}})
    ingest(shop.build(START))
    assert "which loads no data" in ingest(shop.catalog(START + HOUR, sales={"id": "int", "amount": "numeric"})).words
    shop.model("sales", "staged", columns={})
    ingest(shop.build(START + 2 * HOUR))
    cli("tick")
    assert webhook.told() == []
    assert len(query(sqlite_url, "SELECT 1 FROM meta_pipeline_runs")) == 2

    ingest(shop.catalog(START + 3 * HOUR, sales={"id": "int"}))
    cli("tick")
    assert webhook.told() == [("opened", "schema_change", "dw.marts.sales")]


def test_tables_are_the_datasets_that_other_tools_name(shop, ingest, ledger):
    payments = {"namespace": SERVER, "name": "dw.raw.payments"}
    ledger.ingest(event("COMPLETE", 1, "spark", "r1", inputs=[table("in")], outputs=[payments]))
    with ledger.run("export") as run, run.node("copy", inputs=["dw.marts.daily"]) as node:
        node.output("report")
    ingest(shop.build(START))
    above = ["dw.marts.daily", "dw.marts.sales", "dw.marts.staged", "dw.raw.payments", "in"]
    assert [one.name for one in ledger.upstream("report")] == above


def test_bare_names_join_the_only_server_that_has_them(tmp_path, ingest, sqlite_url):
    def namespaces():
        return column(
            sqlite_url, "SELECT namespace FROM meta_datasets WHERE dataset_name = 'dw.marts.sales' ORDER BY 1"
        )

    project = dbt_artifacts.shop(tmp_path / "shop", profiles=None)
    assert "--namespace postgres://" in ingest(project.build(START)).words
    assert namespaces() == ["default"]
    ingest(project.build(START + HOUR), "--namespace", "postgresql://etl:made-up@DB.example.com/dw")
    assert namespaces() == [SERVER]
    ingest(project.build(START + 2 * HOUR), "--namespace", "postgres://other:5432")
    assert namespaces() == ["default", SERVER, "postgres://other:5432"]


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("file", "change", "said"),
    [
        ("manifest", None, "manifest.json: no such file. dbt's other files need it."),
        ("manifest", "", "manifest.json:1: the file is empty."),
        ("manifest", '{"metadata": ', "manifest.json:1: not valid JSON, or cut short, at column 14."),
        ("manifest", "[]", "manifest.json: not one of dbt's artifacts"),
        ("manifest", "[" * 100_000, "manifest.json: not JSON as dbt writes it"),
        ("manifest", lambda m: m["nodes"].update(x={"name": "x"}), "it lacks 'resource_type'"),
        ("manifest", lambda m: m["nodes"].pop("model.shop.refunds"), "model.shop.refunds is not in manifest.json"),
        ("manifest", lambda m: m["metadata"].update(invocation_id="other"), "is of an earlier run of dbt"),
        ("manifest", lambda m: m["nodes"]["model.shop.sales"].update(relation_name="dev.sales"), "has dev.sales"),
        (
            "manifest",
            lambda m: m["metadata"].update(dbt_schema_version="https://schemas.getdbt.com/dbt/manifest/v10.json"),
            "with dbt 1.7 or later",
        ),
        ("run_results", lambda r: r.update(results=None), "run_results.json: results is missing"),
        ("run_results", lambda r: r["results"].append(3), "run_results.json: an entry is not as dbt writes it"),
        ("run_results", lambda r: r["metadata"].update(generated_at="today"), "generated_at is not a time"),
    ],
)
def test_missing_or_mismatched_artifact_is_named(shop, sqlite_url, file, change, said):
    path = shop.build(START) / f"{file}.json"
    if callable(change):
        edit(path, change)
    elif change is None:
        path.unlink()
    else:
        path.write_text(change)
    result = cli("ingest", shop.target)
    assert (result.code, said in result.words) == (1, True), result.words
    assert query(sqlite_url, "SELECT 1 FROM meta_pipeline_runs") == []
    assert cli("ingest", shop.target, "--json").json["rejected"] == 1


def test_manifest_that_a_later_command_rewrote_is_no_mismatch(shop, ingest, sqlite_url):
    shop.build(START)
    ingest(shop.parse(START + HOUR) / "run_results.json", "--pipeline", "nightly")
    assert column(sqlite_url, "SELECT pipeline_name FROM meta_pipeline_runs") == ["nightly"]


def test_events_and_artifacts_can_share_a_folder(shop, ingest, sqlite_url):
    (shop.build(START) / "graph_summary.json").write_text("{}")
    (shop.target / "spark.jsonl").write_text(json.dumps(event("COMPLETE", 1, "spark", "r1")))
    assert ingest(shop.target).words.endswith("Ingested 1 event.")
    assert column(sqlite_url, "SELECT pipeline_name FROM meta_pipeline_runs ORDER BY 1") == ["shop", "spark"]
