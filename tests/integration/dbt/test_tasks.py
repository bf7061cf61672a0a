"""dbt inside a node, and who is told when it fails."""

import shutil
import subprocess
from contextlib import suppress
from datetime import timedelta

import pytest

from pipeledger import current_node
from tests.support.cli import cli
from tests.support.sql import column, query

FAILING_TEST = {"not_null_sales_id": ("fail", 3), "daily": "skipped"}
EXIT = subprocess.CalledProcessError(1, "make")


@pytest.fixture
def nightly(ledger, shop, clock, configure):
    configure("pipelines: [{pipeline: nightly, owner: platform}]")

    def run(*builds, error=None, other_error=None):
        clock.now += timedelta(hours=1)
        with suppress(Exception), ledger.run("nightly") as run:
            if other_error:
                with suppress(Exception), run.node("export"):
                    raise other_error
            with run.node("dbt"):
                for outcomes in builds:
                    shop.build(clock.now, **outcomes)
                    clock.now += timedelta(minutes=1)
                    current_node().dbt(shop.folder)
                if error:
                    raise error
        ledger.tick()

    return run


def told(webhook):
    return [(body["event"], body["kind"], body["subject"], body["owner"]) for body in webhook.bodies]


def test_failing_test_is_one_message_to_the_models_owner(nightly, webhook, store_url):
    nightly({})
    nightly(FAILING_TEST, error=EXIT)
    nightly(FAILING_TEST, error=EXIT)
    assert told(webhook) == [("opened", "check_failed", "dw.marts.sales", "finance")]
    assert webhook.bodies[0]["message"] == (
        'dw.marts.sales failed its check "not_null_sales_id" at 2026-08-03 02:01:03 UTC. 3 rows failed. '
        "Dashboards below: overview. To repair: pipeledger repair --incident 1"
    )
    assert column(store_url, "SELECT DISTINCT owner FROM meta_alerts") == ["finance"]
    assert column(store_url, "SELECT error_type FROM meta_failures") == ["DbtTestFailed"] * 2
    assert column(store_url, "SELECT DISTINCT node_name FROM meta_node_runs") == ["dbt"]
    assert cli("status").words.count("failed its check") == 1
    assert all(step["refreshed_at"] for step in cli("why", "nightly", "--json").json["path"])
    nightly({})
    assert [(body["event"], body["outcome"]) for body in webhook.bodies[1:]] == [("resolved", "recovered")]


def test_each_broken_model_has_its_own_error_and_owner_and_is_mended_alone(nightly, store_url, webhook):
    def still_open():
        found = query(store_url, "SELECT subject, owner, cause FROM meta_alerts WHERE resolved_at IS NULL")
        return sorted(tuple(row.values()) for row in found)

    nightly({"daily": ("error", "no column x"), "refunds": ("error", "division by zero")}, error=EXIT)
    assert still_open() == [
        ("dw.marts.daily", "analytics", "DbtModelFailed: no column x"),
        ("dw.marts.refunds", "support", "DbtModelFailed: division by zero"),
    ]
    assert len(query(store_url, "SELECT 1 FROM meta_failures")) == 2
    assert sorted(column(store_url, "SELECT dataset_name FROM meta_dataset_metrics")) == [
        "dw.marts.sales",
        "dw.marts.staged",
    ]
    nightly({"only": ["daily"]})
    assert [subject for subject, *_ in still_open()] == ["dw.marts.refunds"]
    assert "recovered" not in [body["outcome"] for body in webhook.bodies]


def test_model_with_no_owner_is_the_pipelines(nightly, webhook):
    nightly({"staged": ("error", "no table"), "sales": "skipped", "not_null_sales_id": "skipped"}, error=EXIT)
    assert told(webhook) == [("opened", "run_failure", "dw.marts.staged", "platform")]


def test_model_that_failed_in_a_task_that_succeeded_is_still_told(nightly, webhook):
    nightly({"refunds": ("error", "division by zero")})
    assert told(webhook) == [("opened", "run_failure", "dw.marts.refunds", "support")]


def test_retry_in_the_same_task_leaves_nothing_to_tell(nightly, webhook, store_url):
    nightly({"refunds": ("error", "deadlock")}, {"only": ["refunds"]})
    assert told(webhook) == []
    assert len(query(store_url, "SELECT 1 FROM meta_dataset_metrics")) == 4


@pytest.mark.parametrize("errors", [{"error": KeyError("region")}, {"error": EXIT, "other_error": KeyError("region")}])
def test_failure_that_is_not_dbts_is_still_the_pipelines(nightly, store_url, errors):
    nightly(FAILING_TEST, **errors)
    alerts = query(store_url, "SELECT subject, owner FROM meta_alerts WHERE subject_type = 'pipeline'")
    assert alerts == [{"subject": "nightly", "owner": "platform"}]


def test_removed_test_closes_its_alert(nightly, shop, webhook):
    nightly(FAILING_TEST, error=EXIT)
    shop.remove("not_null_sales_id")
    nightly({})
    assert [body["event"] for body in webhook.bodies] == ["opened", "resolved"]


def test_skipped_models_breach_names_the_test(nightly, shop, webhook, clock, ledger):
    shop.model("daily", "sales", meta={"sla": "3h"})
    nightly({})
    nightly(FAILING_TEST, error=EXIT)
    clock.now += timedelta(hours=3)
    ledger.tick()
    first, breach = webhook.bodies
    assert (breach["kind"], breach["incident"], breach["cause_subject"]) == ("sla_breach", 1, first["subject"])
    assert "not_null_sales_id" in breach["message"]


def test_artifacts_of_an_earlier_invocation_are_never_counted(shop, ledger, clock, store_url, caplog):
    shop.build(clock.now - timedelta(minutes=1))
    with ledger.run("nightly") as run, run.node("dbt") as node:
        node.dbt(shop.target)
    ledger.flush()
    assert query(store_url, "SELECT 1 FROM meta_dataset_metrics") == []
    assert "has no results of dbt from this attempt" in caplog.text


def test_broken_artifact_fails_no_task_and_is_reported(shop, ledger, clock, store_url):
    with ledger.run("nightly") as run, run.node("dbt") as node:
        (shop.build(clock.now) / "manifest.json").write_text("{")
        node.dbt(shop.target)
    ledger.flush()
    assert column(store_url, "SELECT status FROM meta_pipeline_runs") == ["SUCCESS"]
    [error] = column(store_url, "SELECT error_message FROM meta_observability_errors")
    assert "manifest.json:1: not valid JSON" in error


@pytest.mark.parametrize("is_task_first", [True, False])
def test_invocation_that_is_also_ingested_counts_once_under_its_task(
    shop, ledger, clock, store_url, ingest, is_task_first
):
    with suppress(Exception), ledger.run("nightly") as run, run.node("dbt") as node:
        copy = shutil.copytree(shop.build(clock.now, refunds=("error", "no"), **FAILING_TEST), shop.folder / "copy")
        if not is_task_first:
            ingest(copy)
        node.dbt(shop.target)
        raise EXIT
    ledger.flush()
    ingest(copy)
    counts = {"meta_pipeline_runs": 1, "meta_node_runs": 1, "meta_failures": 2, "meta_pipelines": 1}
    for table, count in counts.items():
        assert column(store_url, f"SELECT pipeline_name FROM {table}") == ["nightly"] * count, table
    for table, count in {"meta_dataset_metrics": 2, "meta_checks": 1, "meta_asset_failures": 1}.items():
        assert column(store_url, f"SELECT node_name FROM {table}") == ["dbt"] * count, table
    assert set(column(store_url, "SELECT pipeline_name FROM meta_lineage_edges")) == {None, "nightly"}
    assert cli("verify").code == 0


def test_host_declares_a_project_again_only_once_it_has_changed(nightly, shop, store_url):
    def declared_at():
        return column(store_url, "SELECT max(declared_at) FROM meta_dataset_declarations")[0].hour

    times = []
    for owner in ("a", "a", "b", "a"):
        shop.model("refunds", "payments", meta={"owner": owner})
        nightly({})
        times.append(declared_at())
    assert times == [1, 1, 3, 4]


def test_pass_of_a_test_hides_no_failure_of_its_namesake(nightly, shop, webhook):
    for digest in ("a1", "b2"):
        shop.test(f"margin.{digest}", "sales").sections["nodes"][f"test.shop.margin.{digest}"]["name"] = "margin"
    nightly({"test.shop.margin.a1": ("fail", 1)}, error=EXIT)
    assert 'failed its check "margin.a1"' in webhook.bodies[0]["message"]


def test_hook_that_fails_beside_a_test_is_told_to_the_pipelines_owner(nightly, shop, store_url):
    shop.add("operation", "grants")
    nightly(FAILING_TEST | {"grants": ("error", "permission denied")}, error=EXIT)
    alerts = query(store_url, "SELECT owner, cause FROM meta_alerts ORDER BY owner")
    assert [alert["owner"] for alert in alerts] == ["finance", "platform"]
    assert alerts[1]["cause"] == "dbt: DbtError: operation.shop.grants failed. permission denied"


@pytest.mark.parametrize(
    ("builds", "output", "error_type"),
    [
        ([FAILING_TEST], "12:00:01  Done. PASS=1 ERROR=1\nuploaded logs\nmake: *** [all] Error 1", "DbtTestFailed"),
        ([FAILING_TEST], "12:00:01  Done. PASS=1 ERROR=1\ncp: cannot stat 'x.csv'", "CalledProcessError"),
        ([FAILING_TEST], "12:00:01  Done. PASS=1 ERROR=1\n12:00:03  Encountered an error:", "CalledProcessError"),
        ([FAILING_TEST, {"only": ["refunds"]}], "", "CalledProcessError"),
    ],
)
def test_task_that_tolerated_dbts_failure_keeps_its_own_error(nightly, store_url, builds, output, error_type):
    nightly(*builds, error=subprocess.CalledProcessError(1, "make", output))
    assert column(store_url, "SELECT error_type FROM meta_failures WHERE failure_id = node_id") == [error_type]
    has_own_alert = "platform" in column(store_url, "SELECT owner FROM meta_alerts")
    assert has_own_alert == (error_type != "DbtTestFailed")


def test_build_of_no_rows_mends_nothing(nightly, webhook, store_url):
    nightly(FAILING_TEST, error=EXIT)
    nightly({"arguments": {"empty": True}})
    assert [body["event"] for body in webhook.bodies] == ["opened"]
    assert len(query(store_url, "SELECT 1 FROM meta_dataset_metrics WHERE dataset_name = 'dw.marts.sales'")) == 1


def test_secrets_that_an_error_quotes_are_not_sent(nightly, webhook):
    error = 'invalid key "k9Xq77LmZp0Rt5Vw"\n  LINE 3: ...select nope, \'Zk29xq1Lm8Rt5...\n     ^\n  LINE 4: from t'
    nightly({"refunds": ("error", error), "arguments": {"vars": {"api_key": "k9Xq77LmZp0Rt5Vw"}}}, error=EXIT)
    assert webhook.bodies[0]["cause"] == 'DbtModelFailed: invalid key "***"\n  LINE 4: from t'


def test_explanation_of_a_models_routes_has_its_failure(nightly):
    nightly({})
    assert "run_failure" in cli("alerts", "explain", "daily").words
