"""Asset SLAs, column lineage, gates, and the ways of setting the resource up."""

import dagster as dg
import pytest

from pipeledger import Ledger
from pipeledger_dagster import PipeledgerComponent, PipeledgerResource, dataset_gate
from tests.support.cli import cli
from tests.support.dagster import RECORDER, SLAS
from tests.support.waiting import free_port, wait_for


@dg.asset(tags={"pipeledger/sla": "8s"}, owners=["team:sales"])
def stale():
    pass


@dg.asset(tags={"pipeledger/sla": "8s"})
def never():
    pass


@dg.asset
def orders(context: dg.AssetExecutionContext):
    return dg.MaterializeResult(metadata={"dagster/row_count": int(context.run.tags.get("rows", 1))})


@dg.asset(deps=[orders])
def revenue():
    lineage = dg.TableColumnLineage({"total": [dg.TableColumnDep(dg.AssetKey("orders"), "amount")]})
    return dg.MaterializeResult(metadata={"dagster/column_lineage": lineage})


def test_stale_and_never_materialized_assets_each_alert_once_and_recover(deployment, configure, webhook):
    configure()
    deployment.define(assets=[stale, never])
    deployment.run(assets=["stale"])
    deployment.catch_up()
    wait_for(lambda: deployment.check_slas() and len(webhook.bodies) > 1, "the breaches")
    deployment.check_slas()
    assert sorted(webhook.events()) == [("opened", "never"), ("opened", "stale")]
    assert {body["subject"]: body["owner"] for body in webhook.bodies}["stale"] == "team:sales"
    deployment.run()
    deployment.catch_up()
    deployment.check_slas()
    deployment.check_slas()
    assert sorted(webhook.events()[2:4]) == [("resolved", "never"), ("resolved", "stale")]


def test_column_lineage_is_read_from_the_standard_metadata(deployment):
    deployment.define(assets=[orders, revenue])
    deployment.run()
    deployment.catch_up()
    with Ledger() as ledger:
        assert [(one.name, one.column) for one in ledger.column_lineage("revenue", "total")] == [("orders", "amount")]


def test_gate_judges_the_write_of_its_own_run_with_no_tick_between(deployment):
    deployment.define(assets=[orders, revenue], asset_checks=[dataset_gate(orders)])
    runs = [deployment.run(tags={"rows": str(rows)}) for rows in (1_000, 1_020, 990)]
    deployment.catch_up()
    runs.append(deployment.run(tags={"rows": "12"}))
    assert [deployment.instance.get_run_by_id(run).status.value for run in runs] == ["SUCCESS"] * 3 + ["FAILURE"]
    assert len(deployment.instance.fetch_materializations(revenue.key, 9).records) == 3


def test_gate_blocks_on_a_suspect_input_and_lets_its_repair_through(deployment):
    deployment.define(assets=[orders, revenue], asset_checks=[dataset_gate(revenue, block_on="suspect")])
    runs = [deployment.run()]
    deployment.catch_up()
    assert cli("mark-bad", "orders", "--since", "1h", "--reason", "doubled rows").code == 0
    runs.append(deployment.run(assets=["revenue"]))
    deployment.catch_up()
    runs.append(deployment.run())
    assert [deployment.instance.get_run_by_id(run).status.value for run in runs] == ["SUCCESS", "FAILURE", "SUCCESS"]
    assert (
        "built from orders, which was marked as bad"
        in deployment.rows("SELECT max(detail) FROM meta_checks WHERE NOT passed")[0][0]
    )


def test_gate_of_a_partition_with_no_row_count_names_that_partition(deployment):
    @dg.asset(partitions_def=dg.StaticPartitionsDefinition(["eu", "us"]))
    def visits():
        pass

    deployment.define(assets=[visits], asset_checks=[dataset_gate(visits)])
    for region in ("eu", "us"):
        deployment.run(partition_key=region)
        deployment.catch_up()
    [(detail,)] = deployment.rows("SELECT detail FROM meta_checks ORDER BY checked_at DESC LIMIT 1")
    assert detail.startswith("visits (partition us)")


@pytest.mark.parametrize(("choice", "status"), [("pass", "SUCCESS"), ("block", "FAILURE")])
def test_gate_does_as_it_was_told_while_the_store_is_down(deployment, choice, status):
    resource = PipeledgerResource(url=f"postgresql://x@127.0.0.1:{free_port()}/x")
    gate = dataset_gate(orders, when_unavailable=choice, timeout_seconds=2)
    deployment.define(resource=resource, assets=[orders, revenue], asset_checks=[gate])
    assert deployment.instance.get_run_by_id(deployment.run()).status.value == status


def test_resource_with_an_unset_variable_fails_no_run(deployment):
    @dg.asset
    def counted(pipeledger: PipeledgerResource):
        pipeledger.metric("rejected", 3)

    deployment.define(resource=PipeledgerResource(url=dg.EnvVar("NO_SUCH_VARIABLE")), assets=[counted])
    assert deployment.instance.get_run_by_id(deployment.run()).status.value == "SUCCESS"


def test_each_location_can_be_a_project_of_its_own(deployment):
    for location in ("eu", "us"):
        job = dg.define_asset_job("nightly", [orders])
        deployment.define(location, resource=PipeledgerResource(project_per_location=True), assets=[orders], jobs=[job])
        deployment.run("nightly", location=location)
    deployment.catch_up("eu")
    found = deployment.rows("SELECT project, pipeline_name, total_runs FROM meta_pipeline_health ORDER BY 1")
    assert found == [("eu", "nightly", 1), ("us", "nightly", 1)]


@pytest.mark.filterwarnings("ignore:`parse_obj_as` is deprecated")
def test_component_gives_both_sensors_from_yaml():
    component = PipeledgerComponent.resolve_from_yaml("{env: staging, sla_interval_seconds: 7}")
    definitions = component.build_defs(None)
    assert {one.name: one.minimum_interval_seconds for one in definitions.sensors} == {RECORDER: 30, SLAS: 7}
    assert definitions.resources["pipeledger"].env == "staging"
