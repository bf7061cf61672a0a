"""What the recording sensor reports of Dagster's own condition: triggers, the queue, and what is running."""

import time
from datetime import UTC, datetime

import dagster as dg
import pytest
from dagster._core.scheduler.instigation import (
    InstigatorState,
    InstigatorStatus,
    InstigatorType,
    SensorInstigatorData,
    TickData,
    TickStatus,
)
from dagster._core.test_utils import create_run_for_test
from dagster_shared.error import SerializableErrorInfo

from pipeledger.model import codec
from pipeledger_dagster import PipeledgerResource
from tests.support.dagster_ticks import Deployment
from tests.support.dagster_versions import origins
from tests.support.waiting import free_port

UI = PipeledgerResource(dagster_url="http://127.0.0.1:3000/", webserver_url="none")
MAIN = origins.RemoteRepositoryOrigin(origins.RegisteredCodeLocationOrigin("main"), "__repository__")
ON = dg.DefaultSensorStatus.RUNNING


@dg.asset(group_name="sales")
def orders():
    pass


@dg.asset(group_name="sales")
def refunds():
    pass


@dg.asset(automation_condition=dg.AutomationCondition.eager(), deps=[orders])
def revenue():
    pass


NIGHTLY = dg.define_asset_job("nightly", [orders, refunds])


def report_of(deployment):
    deployment.catch_up()
    assert deployment.rows("SELECT error_message FROM meta_observability_errors") == []
    [text] = deployment.column("SELECT report_json FROM meta_platform_reports")
    return codec.decode(text)


def triggers_of(deployment):
    return {
        one.name: ([job.name for job in one.pipelines], [asset.name for asset in one.datasets])
        for one in report_of(deployment).triggers
    }


def add_ticks(instance, sensor, *statuses, state=InstigatorStatus.RUNNING):
    """Store a sensor's state and its ticks as the daemon does. They are at 1, 2, 3... seconds after the epoch."""
    origin = origins.RemoteInstigatorOrigin(MAIN, sensor)
    stored = instance.add_instigator_state(
        InstigatorState(origin, InstigatorType.SENSOR, state, SensorInstigatorData())
    )
    for second, status in enumerate(statuses, 1):
        error = SerializableErrorInfo("OSError: no sftp://etl:hunter2-made-up@files\n", [], "OSError")
        details = {"error": error if status == TickStatus.FAILURE else None, "selector_id": stored.selector_id}
        instance.create_tick(TickData(origin.get_id(), sensor, InstigatorType.SENSOR, status, float(second), **details))


def test_triggers_that_are_off_are_reported_with_what_nothing_else_starts(deployment):
    schedule = dg.ScheduleDefinition(name="at_two", job=NIGHTLY, cron_schedule="0 2 * * *")
    working = dg.sensor(name="on_refund", asset_selection=["refunds"], default_status=ON)(lambda: None)
    notifier = dg.sensor(name="notifier")(lambda: None)
    deployment.define(resource=UI, assets=[orders, refunds, revenue], schedules=[schedule], sensors=[working, notifier])
    assert triggers_of(deployment) == {
        "at_two": (["nightly"], ["orders"]),
        "default_automation_condition_sensor": ([], ["revenue"]),
    }
    assert report_of(deployment).triggers[0].url == "http://127.0.0.1:3000/locations/main/schedules/at_two"


def test_sensor_fails_from_the_first_of_its_failed_ticks_in_a_row(deployment):
    sensors = [dg.sensor(name=name, target=asset)(lambda: None) for name, asset in (("a", orders), ("b", refunds))]
    deployment.define(assets=[orders, refunds], sensors=sensors)
    failed, skipped = TickStatus.FAILURE, TickStatus.SKIPPED
    add_ticks(deployment.instance, "a", failed, skipped, failed, failed, TickStatus.STARTED)
    add_ticks(deployment.instance, "b", failed, skipped)
    [trigger] = report_of(deployment).triggers
    assert (trigger.name, trigger.since, trigger.pipelines) == ("a", datetime.fromtimestamp(3, UTC), ())
    assert trigger.message == "OSError: no sftp://etl:***@files"


def test_sensor_that_is_on_by_default_can_be_turned_off(deployment):
    deployment.define(
        assets=[orders, refunds], sensors=[dg.sensor(name="a", job=NIGHTLY, default_status=ON)(lambda: None)]
    )
    assert triggers_of(deployment) == {}
    add_ticks(deployment.instance, "a", TickStatus.FAILURE, state=InstigatorStatus.STOPPED)
    assert triggers_of(deployment) == {"a": (["nightly"], ["orders", "refunds"])}
    assert report_of(deployment).triggers[0].message is None


@pytest.fixture
def queued(tmp_path, sqlite_url):
    limits = {"tag_concurrency_limits": [{"key": "warehouse", "limit": 1}]}
    with Deployment(tmp_path / "dagster", sqlite_url, run_queue=limits) as deployment:
        deployment.define(assets=[orders, refunds])
        yield deployment


def submit(deployment, job, *events, **details):
    """Queue a run, and take it through these further events. Return it with the time of each."""
    instance = deployment.instance
    origin = origins.RemoteJobOrigin(MAIN, job)
    run = create_run_for_test(instance, job_name=job, remote_job_origin=origin, **details)
    for kind in ("PIPELINE_ENQUEUED", *events):
        instance.report_dagster_event(dg.DagsterEvent(kind, job), run.run_id)
    return run, [datetime.fromtimestamp(entry.timestamp, UTC) for entry in instance.all_logs(run.run_id)]


def waiting_in(deployment):
    [queue] = report_of(deployment).queues
    return {one.pipeline.name: one.since for one in queue.waiting}, queue.moved_at


START = "PIPELINE_STARTING", "PIPELINE_START"


def test_queued_runs_have_the_name_that_they_will_get_and_their_assets(queued):
    assets = frozenset([orders.key, refunds.key])
    [(_, [first]), _] = (submit(queued, "__ASSET_JOB", asset_selection=assets) for _ in range(2))
    [queue] = report_of(queued).queues
    [waiting] = queue.waiting
    assert (waiting.pipeline.name, waiting.since, waiting.count) == ("sales", first, 2)
    assert [one.name for one in waiting.datasets] == ["orders", "refunds"]


def test_only_a_launched_run_that_starts_moves_the_queue(queued):
    _, [queued_at] = submit(queued, "waits")
    submit(queued, "cancelled", "PIPELINE_CANCELED")
    queued.run(assets=["orders"])
    _, [_, launched_at] = submit(queued, "finds_no_worker", "PIPELINE_STARTING")
    assert waiting_in(queued) == ({"waits": queued_at, "finds_no_worker": launched_at}, None)
    _, [*_, started_at] = submit(queued, "starts", *START)
    assert waiting_in(queued) == ({"waits": started_at, "finds_no_worker": launched_at}, started_at)


@pytest.mark.parametrize("tag", ["warehouse", "dagster/backfill"])
def test_run_that_waits_its_turn_on_purpose_is_not_stuck_until_its_turn_has_come(queued, tag):
    holder, _ = submit(queued, "holds", *START, tags={tag: "a"})
    _, [queued_at] = submit(queued, "waits", tags={tag: "a"})
    assert waiting_in(queued)[0] == {"waits": None}
    queued.instance.report_run_failed(holder)
    assert waiting_in(queued)[0] == {"waits": queued_at}


def test_running_step_has_its_assets_strictest_limit_in_any_job(deployment):
    seen = []
    specs = [dg.AssetSpec(name, tags={"pipeledger/max_duration": limit}) for name, limit in (("a", "2h"), ("b", "20m"))]

    @dg.multi_asset(specs=specs, partitions_def=dg.StaticPartitionsDefinition(["eu"]))
    def both():
        seen.extend(report_of(deployment).in_flight)

    deployment.define(resource=UI, assets=[both])
    run_id = deployment.run(partition_key="eu")
    assert [(one.run.native_run_id, one.node_name, one.item, one.max_duration) for one in seen] == [
        (run_id, None, "eu", None),
        (run_id, "both", "eu", "20m"),
    ]
    assert seen[1].url == f"http://127.0.0.1:3000/runs/{run_id}?logs=step%3Aboth"
    assert report_of(deployment).in_flight == ()


def test_tags_of_a_job_and_of_its_ops_are_declared(deployment):
    @dg.op(tags={"pipeledger/max_duration": "20m", "pipeledger/due_by": "06:30"})
    def extract():
        pass

    @dg.graph
    def inner():
        extract.tag({"pipeledger/max_duration": "5m"})()

    @dg.job(tags={"pipeledger/max_duration": "1h"})
    def load():
        extract()
        inner()

    deployment.define(jobs=[load])
    deployment.catch_up()
    [text] = deployment.column("SELECT code_json FROM meta_pipelines")
    declaration = codec.decode(text)[0]
    assert declaration.max_duration == "1h"
    assert declaration.node_max_duration == (("extract", "20m"), ("inner.extract", "5m"))
    assert declaration.node_due_by == (("extract", "30 6 * * *"), ("inner.extract", "30 6 * * *"))


def test_unchanged_report_is_repeated_only_after_a_minute(deployment, monkeypatch):
    first = report_of(deployment).reported_at
    assert report_of(deployment).reported_at == first
    later = time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    assert report_of(deployment).reported_at > first


def test_report_that_cannot_be_made_stops_no_recording_and_replaces_nothing(deployment, mocker):
    schedule = dg.ScheduleDefinition(name="at_two", job=NIGHTLY, cron_schedule="0 2 * * *")
    deployment.define(assets=[orders, refunds], schedules=[schedule])
    before = codec.encode(report_of(deployment))
    mocker.patch.object(dg.DagsterInstance, "all_instigator_state", side_effect=OSError("disk"))
    deployment.run("nightly")
    assert deployment.catch_up() == "Recorded 1 finished run."
    assert deployment.column("SELECT report_json FROM meta_platform_reports") == [before]


def test_webserver_that_does_not_answer_is_named_once(deployment):
    deployment.define(resource=PipeledgerResource(dagster_url=f"http://127.0.0.1:{free_port()}"))
    for _ in range(2):
        assert "webserver cannot be asked which code locations fail to load: Connection refused" in deployment.tick()
    assert deployment.column("SELECT component FROM meta_observability_errors") == ["dagster_platform"]
