"""dagster-dbt with no line of ours, and an op that runs dbt itself. Dagster and dbt are real, and run in process."""

import subprocess
from collections import Counter
from functools import partial
from pathlib import Path

import dagster as dg
import pytest

from pipeledger_dagster import PipeledgerResource
from tests.support.cli import cli
from tests.support.dagster_ticks import Deployment
from tests.support.shop import Shop

# dbt, and what it imports, warn of much.
pytestmark = [pytest.mark.xdist_group("dbt in airflow"), pytest.mark.filterwarnings("ignore")]
OPEN = "SELECT kind, subject, owner FROM meta_alerts WHERE resolved_at IS NULL ORDER BY 1, 2"


@pytest.fixture
def shop(tmp_path, postgres, monkeypatch):
    shop = Shop(tmp_path, postgres)
    for name, value in shop.env.items():
        monkeypatch.setenv(name, value)
    return shop


@pytest.fixture
def deployment(tmp_path, sqlite_url, configure):
    configure()
    with Deployment(tmp_path / "dagster", sqlite_url) as opened:
        yield opened


def define_assets(deployment, shop, *, reads_artifacts=False):
    from dagster_dbt import DbtCliResource, dbt_assets

    @dbt_assets(manifest=shop.project / "parsed" / "manifest.json")
    def models(context: dg.AssetExecutionContext, dbt: DbtCliResource, pipeledger: PipeledgerResource):
        invocation = dbt.cli(["build"], context=context)
        try:
            yield from invocation.stream()
        finally:
            if reads_artifacts:
                pipeledger.dbt(invocation.target_path)

    job = dg.define_asset_job("nightly", tags={"pipeledger/owner": "platform"})
    deployment.define(assets=[models], jobs=[job], resources={"dbt": DbtCliResource(project_dir=shop.project)})


def define_op(deployment, shop):
    @dg.op
    def models(pipeledger: PipeledgerResource):
        try:
            subprocess.run(["dbt", "build"], cwd=shop.project, check=True, capture_output=True)
        finally:
            pipeledger.dbt(shop.project)

    @dg.job(tags={"pipeledger/owner": "platform"})
    def nightly():
        models()

    deployment.define(jobs=[nightly])


@pytest.mark.parametrize("define", [define_assets, partial(define_assets, reads_artifacts=True), define_op])
def test_broken_model_and_failing_source_test_are_each_told_once(deployment, shop, webhook, define):
    def run(statement):
        shop.execute(statement)
        deployment.run("nightly")
        deployment.catch_up()
        return deployment.rows(OPEN)

    define(deployment, shop)
    model = ("run_failure", "shop.marts.stg_payments", "analytics@example.com")
    snapshot = ("run_failure", "shop.history.payment_history", "platform")
    assert run("ALTER TABLE billing.payments RENAME status TO state") == [snapshot, model]
    causes = deployment.column("SELECT cause FROM meta_alerts ORDER BY subject")
    for cause, place in zip(causes, ("snapshot payment_history", "model stg_payments"), strict=True):
        assert cause.startswith(f"DbtModelFailed: Database Error in {place}")
        assert cause.count('column "status" does not exist') == 1
    assert run("ALTER TABLE billing.payments RENAME state TO status") == []
    assert run("UPDATE billing.payments SET id = 1 WHERE id = 2") == [
        (kind, "shop.billing.payments", "platform") for kind in ("check_failed", "run_failure")
    ]
    assert [body["event"] for body in webhook.bodies] == ["opened", "resolved", "opened"]
    assert (
        "1 row failed. At risk: shop.marts.daily_sales. Dashboards below: sales_overview."
        in webhook.bodies[2]["message"]
    )
    assert deployment.column("SELECT DISTINCT namespace FROM meta_datasets ORDER BY 1") == [
        "dbt://shop",
        shop.namespace,
    ]
    assert len(deployment.rows("SELECT 1 FROM meta_datasets")) == 7
    assert len(deployment.rows("SELECT 1 FROM meta_dataset_metrics WHERE dataset_name = 'shop.marts.sales'")) == 1
    assert deployment.rows("SELECT error_message FROM meta_observability_errors") == []


def test_command_of_a_plan_builds_the_broken_model_and_those_below_it(deployment, shop):
    def writes():
        deployment.catch_up(location)
        return Counter(deployment.column("SELECT dataset_name FROM meta_dataset_metrics WHERE kind = 'write'"))

    location = deployment.load_file(Path(__file__).with_name("location.py"))
    deployment.run(location=location)
    shop.execute("ALTER TABLE billing.payments RENAME status TO state")
    deployment.run(location=location)
    shop.execute("ALTER TABLE billing.payments RENAME state TO status")
    before = writes()
    for step in cli("repair", "stg_payments", "--json").json["steps"]:
        deployment.shell(step["command"])
    assert writes() - before == {f"shop.marts.{name}": 1 for name in ("stg_payments", "sales", "daily_sales")}
    assert cli("repair", "stg_payments", "--json").json["steps"] == []
