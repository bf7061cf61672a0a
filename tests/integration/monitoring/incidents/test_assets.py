"""The failures of assets, partitions and checks."""

from contextlib import closing
from dataclasses import replace
from datetime import timedelta

import pytest

from pipeledger import Ledger
from pipeledger.model.datasets import parse_dataset
from pipeledger.model.events import CheckResult, Detail, Output
from pipeledger.reports.datasets import dataset_statuses
from pipeledger.reports.selection import Selection
from pipeledger.store.database import Store
from tests.support.cli import cli
from tests.support.past_runs import flow, past_run
from tests.support.sql import column
from tests.support.webhook import Webhook

OWNED = "datasets: [{dataset: sales, owner: finance}]\npipelines: [{pipeline: assets, owner: platform}]"


@pytest.fixture
def record(clock):
    def store(**run):
        events = past_run("assets", clock.now + timedelta(minutes=2), minutes=1, **run)
        clock.store([replace(event, run=replace(event.run, orchestrator="dagster")) for event in events])

    return store


@pytest.fixture
def fail(record):
    def store(name, partition=None, **run):
        record(error="no", failed_outputs=(("load", Output(parse_dataset(name), partition=partition)),), **run)

    return store


@pytest.fixture
def check(record):
    def store(passed, name="not_null", severity="error", **run):
        record(detail=Detail(checks=(CheckResult(parse_dataset("sales"), name, passed, severity, "3 nulls"),)), **run)

    return store


def test_other_partitions_and_assets_fix_nothing(store_url, clock, configure, fail, record, webhook):
    configure(OWNED)
    fail("sales", "apac")
    record(detail=flow(outputs=["sales", "other"], partition="us"))
    clock.tick()
    (body,) = webhook.bodies
    assert (body["subject"], body["partitions"], body["owner"]) == ("sales", ["apac"], "finance, platform")
    assert "apac" in cli("why", "sales").words
    assert "sales (partition apac) failed" in cli("status").words
    assert "Nothing is wrong" in cli("why", "other").words
    record(detail=flow(outputs=["sales"], partition="apac"))
    clock.tick()
    assert webhook.bodies[1]["outcome"] == "recovered"
    assert not any(column(store_url, "SELECT is_open FROM meta_asset_failures"))


def test_breach_that_ends_while_a_partition_is_failed_is_no_recovery_and_no_move(
    clock, write_config, fail, record, webhook
):
    route = f"{{match: {{kind: [sla_breach]}}, to: '{webhook.url}'}}"
    write_config(f"datasets: [{{dataset: sales, freshness_sla: 1h}}]\nalerts: {{routes: [{route}]}}")
    record(detail=flow(outputs=["sales"], partition="us"))
    clock.tick()
    fail("sales", "apac")
    clock.tick(hours=2)
    record(detail=flow(outputs=["sales"], partition="us"))
    clock.tick()
    assert [body["outcome"] for body in webhook.bodies] == [None, "superseded"]
    assert webhook.bodies[1]["message"].endswith("but the incident is still open. Still failed or late: sales.")


def test_partition_expires_after_a_week(clock, configure, fail, webhook):
    configure()
    fail("sales", "apac")
    clock.tick()
    clock.tick(days=6)
    assert len(webhook.bodies) == 1
    clock.tick(days=1)
    assert (webhook.bodies[1]["outcome"], webhook.bodies[1]["affected"]) == ("expired", [])


def test_alert_of_an_asset_matches_the_routes_of_its_pipeline(clock, write_config, fail, webhook):
    write_config(f"alerts: {{routes: [{{match: {{pipeline: assets}}, to: '{webhook.url}'}}]}}")
    fail("sales")
    clock.tick()
    assert webhook.events() == [("opened", "sales")]


@pytest.mark.parametrize(("retry_succeeds", "told"), [(True, []), (False, [("opened", "sales")])])
def test_failure_waits_15_minutes_for_its_retry(clock, configure, fail, record, webhook, retry_succeeds, told):
    configure()
    fail("sales", will_retry=True)
    assert clock.tick(minutes=12).opened == 0
    if retry_succeeds:
        record(detail=flow(outputs=["sales"]))
    clock.tick(minutes=3)
    assert webhook.events() == told


def test_failed_check_is_open_until_it_passes(store_url, clock, configure, check, webhook):
    configure(OWNED)
    check(False)
    check(True, name="unique")
    clock.tick()
    assert (webhook.told(), webhook.bodies[0]["owner"]) == ([("opened", "check_failed", "sales")], "finance")
    assert cli("why", "sales", "--json").json["fault"] == "check"
    with closing(Store(store_url)) as store:
        assert [row.state for row in store.read(lambda db: dataset_statuses(db, Selection(), clock.now))] == ["FAILED"]
    check(True)
    clock.tick()
    assert webhook.bodies[1]["message"].startswith('sales passed its check "not_null"')


def test_check_that_fails_its_run_raises_both_alerts_in_one_incident(store_url, clock, configure, check, webhook):
    configure()
    check(False, error="a blocking check failed")
    clock.tick()
    assert sorted(column(store_url, "SELECT kind FROM meta_alerts")) == ["check_failed", "run_failure"]
    assert (len(webhook.bodies), column(store_url, "SELECT count(*) FROM meta_incidents")) == (1, [1])


def test_warning_goes_only_to_routes_that_name_checks(clock, write_config, check, webhook):
    with Webhook() as quality:
        routes = f"{{to: '{webhook.url}'}}, {{match: {{kind: check_failed}}, to: '{quality.url}'}}"
        write_config(f"alerts: {{routes: [{routes}]}}")
        check(False, severity="warning")
        clock.tick()
    assert (webhook.bodies, quality.events()) == ([], [("opened", "sales")])


def test_check_that_a_script_stopped_reporting_is_retired(clock, configure, webhook):
    configure()
    with Ledger() as ledger:
        for reports in (True, False):
            with ledger.run("script") as run, run.node("load") as node:
                if reports:
                    node.check("sales", "not_null", False, detail="3 nulls")
            ledger.flush()
            clock.tick(minutes=1)
    assert len(webhook.bodies) == 1
    clock.tick(days=7)
    assert webhook.bodies[1]["outcome"] == "retired"


def test_why_names_a_failed_check_above_fresh_data(clock, configure, check, record):
    configure()
    check(False)
    record(detail=flow(["sales"], ["report"]), node="report")
    assert [step["name"] for step in cli("why", "report", "--json").json["path"]] == ["sales", "report"]
