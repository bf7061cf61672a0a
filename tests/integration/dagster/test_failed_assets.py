"""Which assets, partitions and checks a run is recorded to have failed."""

import json
from datetime import UTC, date, datetime

import dagster as dg
import pytest

from pipeledger_dagster import PipeledgerResource
from tests.support.dagster_history import copy_run
from tests.support.dagster_versions import takes
from tests.support.sql import query

DAY = 86_400
DAYS = dg.DailyPartitionsDefinition(start_date="2024-03-01")


@dg.asset(owners=["team:sales"])
def broken():
    raise ValueError("broken")


@dg.asset(deps=[broken])
def below():
    pass


@dg.asset
def sound():
    pass


def failures(deployment, columns="dataset_name, node_name"):
    deployment.catch_up()
    assert deployment.rows("SELECT error_message FROM meta_observability_errors") == []
    return sorted(tuple(row[name] for name in columns.split(", ")) for row in table(deployment, "meta_asset_failures"))


def checks(deployment, *names):
    return sorted(tuple(row[name] for name in ("check_name", *names)) for row in table(deployment, "meta_checks"))


def table(deployment, name):
    return query(deployment.url, f"SELECT * FROM {name}")


def test_failed_asset_of_a_named_job_is_stored_with_its_owner_and_what_it_skipped_is_not(deployment):
    deployment.define(assets=[broken, below, sound], jobs=[dg.define_asset_job("nightly")])
    deployment.run("nightly")
    assert failures(deployment) == [("broken", "broken")]
    owners = "SELECT d.owner FROM meta_asset_failures f JOIN meta_datasets d ON d.dataset_key = f.dataset_key"
    assert deployment.column(owners) == ["team:sales"]


def test_multi_asset_fails_only_what_it_neither_wrote_nor_skipped(deployment):
    parents = {"written": [], "lost": ["written"], "below_lost": ["lost"], "below_rejected": ["rejected"]}
    specs = [dg.AssetSpec(name, deps=deps) for name, deps in (parents | {"rejected": [], "unselected": []}).items()]

    @dg.multi_asset(specs=specs, check_specs=[dg.AssetCheckSpec("unique", asset="rejected")], can_subset=True)
    def build():
        yield dg.MaterializeResult(asset_key="written")
        yield dg.MaterializeResult(asset_key="rejected")
        yield dg.AssetCheckResult(passed=False)
        raise ValueError("one model and one test failed")

    deployment.define(assets=[build])
    deployment.run(assets=[*parents, "rejected"])
    assert failures(deployment) == [("lost", "build")]
    assert checks(deployment, "dataset_name", "passed") == [("unique", "rejected", False)]


def test_graph_backed_asset_fails_with_any_op_that_it_needs(deployment):
    @dg.op(out=dg.DynamicOut())
    def split():
        yield from (dg.DynamicOutput(number, f"n{number}") for number in (0, 1))

    @dg.op
    def invert(number):
        return 1 / number

    @dg.op
    def total(numbers):
        return sum(numbers)

    @dg.graph_multi_asset(outs={"sums": dg.AssetOut(), "report": dg.AssetOut(), "count": dg.AssetOut()})
    def figures():
        numbers = split()
        sums = total(numbers.map(invert).collect())
        return {"sums": sums, "report": invert.alias("show")(sums), "count": total.alias("tally")(numbers.collect())}

    deployment.define(assets=[figures])
    deployment.run()
    assert failures(deployment) == [("sums", "figures.invert")]


@pytest.mark.filterwarnings("ignore:Property `OpDefinition.version` is deprecated")
def test_step_that_succeeds_on_a_retry_and_a_failed_observation_fail_no_asset(deployment):
    @dg.asset(retry_policy=dg.RetryPolicy(max_retries=1))
    def flaky(context: dg.AssetExecutionContext):
        assert context.retry_number

    @dg.observable_source_asset
    def source():
        raise ValueError("unreachable")

    deployment.define(assets=[flaky, broken, source])
    deployment.run(assets=["flaky", "broken", "source"])
    assert failures(deployment) == [("broken", "broken")]


def test_run_that_fails_before_any_step_fails_its_assets_and_a_cancelled_one_none(deployment):
    job = dg.Definitions(assets=[broken, below, sound]).resolve_implicit_global_asset_job_def()
    deployment.define(assets=[broken, below, sound])
    deployment.instance.report_run_failed(deployment.instance.create_run_for_job(job))
    deployment.instance.report_run_canceled(deployment.instance.create_run_for_job(job))
    assert failures(deployment) == [("broken", None), ("sound", None)]


def test_partition_belongs_to_the_run_and_to_its_partitioned_assets(deployment):
    regions = dg.StaticPartitionsDefinition(["apac", "us"])

    @dg.asset(partitions_def=dg.MultiPartitionsDefinition({"date": DAYS, "region": regions}))
    def sales():
        raise ValueError("broken")

    deployment.define(assets=[sales, broken])
    deployment.run(partition_key=dg.MultiPartitionKey({"date": "2024-03-08", "region": "apac"}))
    assert failures(deployment, "dataset_name, partition, period_end") == [
        ("broken", None, None),
        ("sales", "2024-03-08|apac", datetime(2024, 3, 9, tzinfo=UTC)),
    ]
    assert [row["partition"] for row in table(deployment, "meta_pipeline_runs")] == ["2024-03-08|apac"]


def test_range_fails_each_partition_that_was_not_written(deployment):
    @dg.asset(partitions_def=DAYS, backfill_policy=dg.BackfillPolicy.single_run())
    def clicks(context: dg.AssetExecutionContext):
        context.log_event(dg.AssetMaterialization("clicks", partition="2024-03-08"))
        raise ValueError("broken")

    deployment.define(assets=[clicks])
    ends = {"start": "2024-03-08", "end": "2024-03-11"}
    deployment.run(tags={f"dagster/asset_partition_range_{end}": day for end, day in ends.items()})
    assert failures(deployment, "partition") == [(date(2024, 3, day),) for day in (9, 10, 11)]
    assert [row["partition"] for row in table(deployment, "meta_pipeline_runs")] == [None]


def test_every_check_has_a_result_and_none_fails_its_asset(deployment):
    # In Dagster 1.11 a check has no partitions.
    daily, day = ({"partitions_def": DAYS}, date(2024, 3, 8)) if takes(dg.asset_check, "partitions_def") else ({}, None)

    @dg.asset(partitions_def=DAYS)
    def orders(pipeledger: PipeledgerResource):
        pipeledger.check("orders", "own", False, detail="from the op")

    @dg.asset_check(asset=orders, **daily)
    def passes():
        return dg.AssetCheckResult(passed=True)

    @dg.asset_check(asset=orders)
    def warns():
        return dg.AssetCheckResult(passed=False, severity=dg.AssetCheckSeverity.WARN, description="few rows")

    @dg.asset_check(asset=orders, blocking=True)
    def blocks():
        return dg.AssetCheckResult(passed=False)

    @dg.asset_check(asset=orders, **daily, retry_policy=dg.RetryPolicy(max_retries=1))
    def crashes():
        raise ValueError("no table")

    deployment.define(assets=[orders], asset_checks=[passes, warns, blocks, crashes])
    deployment.run(partition_key="2024-03-08")
    assert failures(deployment) == []
    assert checks(deployment, "passed", "severity", "partition", "detail") == [
        ("blocks", False, "error", None, None),
        ("crashes", False, "error", day, "The check could not run. ValueError: no table"),
        ("own", False, "error", None, "from the op"),
        ("passes", True, "error", day, None),
        ("warns", False, "warning", None, "few rows"),
    ]


def test_location_lists_the_checks_that_it_has_now(deployment):
    @dg.asset_check(asset=sound)
    def unique():
        return dg.AssetCheckResult(passed=True)

    listed = []
    for defined in ([unique], []):
        deployment.define(assets=[sound], asset_checks=defined)
        deployment.catch_up()
        [listing] = deployment.column("SELECT checks_json FROM meta_dataset_listings")
        listed.append([name for _, name in json.loads(listing)])
    assert listed == [["unique"], []]


def test_mark_for_a_retry_is_read_although_it_follows_the_end(deployment):
    deployment.define(assets=[broken])
    run_id = deployment.run()
    deployment.catch_up()
    assert deployment.column("SELECT will_retry FROM meta_pipeline_runs") == [False]
    deployment.instance.add_run_tags(run_id, {"dagster/will_retry": "true"})
    deployment.catch_up()
    assert deployment.column("SELECT will_retry FROM meta_pipeline_runs") == [True]


def test_upgrade_reads_the_failures_of_a_week_again_once(deployment):
    @dg.asset_check(asset=sound)
    def unique():
        return dg.AssetCheckResult(passed=False)

    deployment.define(assets=[broken, sound], asset_checks=[unique], budget=1e-6)
    template = deployment.run()
    _, *recent = copy_run(deployment.instance, template, [-8 * DAY, -6 * DAY, -DAY])
    deployment.instance.delete_run(template)
    deployment.catch_up()

    # What the first release would have left.
    query(deployment.url, "DELETE FROM meta_asset_failures")
    query(deployment.url, "DELETE FROM meta_checks")
    cursor = json.loads(deployment.column("SELECT cursor_json FROM meta_readers")[0])
    del cursor["failures_to_reread"]
    query(deployment.url, "UPDATE meta_readers SET cursor_json = :text", text=json.dumps(cursor))

    deployment.catch_up()
    runs = "SELECT r.native_run_id FROM meta_asset_failures f JOIN meta_pipeline_runs r ON r.run_id = f.run_id"
    assert sorted(deployment.column(runs)) == sorted(recent)
    assert checks(deployment) == []
    assert deployment.tick() == "Recorded 0 finished runs."
