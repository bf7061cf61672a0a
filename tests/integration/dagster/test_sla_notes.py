"""Each asset's SLA state is shown among its events, and Dagster otherwise sees the asset as before."""

import dagster as dg
import pytest

from pipeledger_dagster import PipeledgerResource
from tests.support.dagster import SLAS
from tests.support.server import TOKEN, Server
from tests.support.waiting import wait_for

TIGHT, LOOSE = {"pipeledger/sla": "1s"}, {"pipeledger/sla": "1d"}


@dg.asset(tags=LOOSE)
def orders(context: dg.AssetExecutionContext):
    if "broken" in context.run.tags:
        raise ValueError("no postgresql://etl:hunter2-made-up@db/shop")


@dg.asset(tags=TIGHT, deps=[orders])
def revenue():
    pass


@dg.asset
def plain():
    pass


def notes(deployment, name):
    records = deployment.instance.fetch_observations(dg.AssetKey(name), 99, ascending=True).records
    metadata = [record.asset_observation.metadata for record in records]
    return [{name: value.value for name, value in one.items()} for one in metadata if "SLA state" in one]


def wait_for_state(deployment, name, state):
    def is_shown():
        deployment.check_slas()
        return state in [note["SLA state"] for note in notes(deployment, name)[-1:]]

    wait_for(is_shown, f"{name} to be shown as {state}", 30)


def assert_breach_is_shown_with_its_cause(deployment):
    deployment.define(assets=[orders, revenue, plain])
    deployment.run(assets=["orders"], tags={"broken": "yes"})
    deployment.catch_up()
    wait_for_state(deployment, "revenue", "BREACHED")
    note = notes(deployment, "revenue")[-1]
    assert note["SLA"] == "1s"
    assert "orders" in note["SLA cause"]
    assert "hunter2" not in repr(note)


def test_note_is_added_only_when_the_state_or_cause_changes_and_is_no_fact(deployment):
    assert_breach_is_shown_with_its_cause(deployment)
    before = notes(deployment, "revenue"), notes(deployment, "orders")
    deployment.check_slas()
    del deployment.cursors[SLAS, "main"]
    deployment.check_slas()
    assert (notes(deployment, "revenue"), notes(deployment, "orders")) == before
    assert notes(deployment, "plain") == []
    deployment.catch_up()
    assert deployment.rows("SELECT * FROM meta_dataset_metrics") == []
    assert len(deployment.instance.get_runs()) == 1

    deployment.run(assets=["orders"])
    deployment.catch_up()
    deployment.check_slas()
    assert notes(deployment, "revenue")[:-1] == before[0]
    assert notes(deployment, "orders")[-1] == {"SLA state": "MET", "SLA": "1d"}

    deployment.define(assets=[orders, revenue.map_asset_specs(lambda spec: spec.replace_attributes(tags={}))])
    deployment.catch_up()
    wait_for_state(deployment, "revenue", "none")


@pytest.mark.matrix
def test_store_over_http_gives_the_same_note(deployment, monkeypatch):
    with Server() as server:
        monkeypatch.setenv("PIPELEDGER_URL", server.url)
        monkeypatch.setenv("PIPELEDGER_TOKEN", TOKEN)
        assert_breach_is_shown_with_its_cause(deployment)


def test_notes_start_nothing_and_change_no_data_version(deployment):
    feed = dg.observable_source_asset(name="feed", tags=TIGHT)(lambda: dg.DataVersion("1"))
    upload, unbuilt = dg.AssetSpec("upload", tags=TIGHT), dg.asset(name="unbuilt", tags=TIGHT)(lambda: None)
    condition = dg.AutomationCondition.any_deps_match(dg.AutomationCondition.newly_updated())

    @dg.asset(deps=[revenue, feed, upload, unbuilt], automation_condition=condition, code_version="1")
    def report():
        pass

    assets = [orders, revenue, feed, upload, unbuilt, report]
    instance = deployment.instance
    deployment.define(assets=assets)
    deployment.run(assets=["orders", "revenue", "feed"])
    instance.report_runless_asset_event(dg.AssetObservation("upload", tags={"dagster/data_version": "7"}))

    def version_of_a_new_report():
        deployment.run(assets=["report"])
        tags = instance.get_latest_materialization_event(report.key).asset_materialization.tags
        return {name: value for name, value in tags.items() if "data_version" in name}

    before, cursor = version_of_a_new_report(), dg.evaluate_automation_conditions(assets, instance).cursor
    deployment.catch_up()
    wait_for_state(deployment, "revenue", "BREACHED")
    wait_for_state(deployment, "unbuilt", "BREACHED")
    assert notes(deployment, "feed") == notes(deployment, "upload") == []
    unmoved = dg.evaluate_automation_conditions(assets, instance, cursor=cursor)
    assert unmoved.total_requested == 0
    assert version_of_a_new_report() == before
    deployment.run(assets=["revenue"])
    assert dg.evaluate_automation_conditions(assets, instance, cursor=unmoved.cursor).total_requested == 1


def test_notes_can_be_turned_off(deployment):
    deployment.define(resource=PipeledgerResource(show_slas=False), assets=[orders])
    deployment.catch_up()
    assert "of 1 SLA" in deployment.check_slas()
    assert notes(deployment, "orders") == []
