"""No run is lost or doubled, whatever happens to Dagster's storage, the cursor or the store."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dagster as dg
import pytest
from dagster._core.storage.event_log.schema import SqlEventLogStorageTable as Events
from dagster._core.storage.runs.schema import RunsTable as Runs
from sqlalchemy import event, func
from sqlalchemy.engine import Engine

from pipeledger_dagster import PipeledgerResource
from tests.support.dagster import RECORDER
from tests.support.dagster_history import copy_run
from tests.support.dagster_record import assert_facts_equal_dagster, assert_runs_equal_dagster
from tests.support.dagster_ticks import Deployment
from tests.support.relay import Relay
from tests.support.waiting import wait_for

DAY = 86_400


@dg.op
def work(context: dg.OpExecutionContext):
    if "broken" in context.run.tags:
        raise ValueError("broken")


@dg.job
def nightly():
    work()


def pausing_job(started, release):
    @dg.op
    def write_then_wait():
        yield dg.AssetMaterialization("first_part", metadata={"dagster/row_count": 5})
        started.set()
        release.wait(120)
        yield dg.Output(None)

    @dg.job
    def slow():
        write_then_wait()

    return slow


def started_run(deployment):
    """A run whose process was killed, which Dagster shows as started for ever."""
    run = deployment.instance.create_run_for_job(nightly)
    deployment.instance.report_dagster_event(dg.DagsterEvent("PIPELINE_START", "nightly"), run.run_id)
    return run


def recorded(deployment):
    return sorted(deployment.column("SELECT native_run_id FROM meta_pipeline_runs"))


def assert_counted_once(deployment):
    runs = assert_runs_equal_dagster(deployment.instance, deployment.url)
    assert deployment.column("SELECT sum(total_runs) FROM meta_pipeline_health") == [len(runs)]


def history(deployment, count, **arguments):
    """Return the ids of a real run and of old copies of it."""
    run_id = deployment.run(nightly, **arguments)
    return [run_id, *copy_run(deployment.instance, run_id, [number - 30 * DAY for number in range(count - 1)])]


def test_history_is_imported_newest_first_and_live_runs_do_not_wait_for_it(deployment):
    deployment.define(budget=1e-6)
    template, *old = history(deployment, 5)
    deployment.instance.delete_run(template)

    assert deployment.tick() == "Recorded 1 finished run. More are waiting for the next tick."
    assert recorded(deployment) == [old[-1]]
    live = deployment.run(nightly)
    deployment.tick()
    assert recorded(deployment) == sorted([old[-1], live])
    deployment.catch_up()
    assert_counted_once(deployment)


def test_old_failures_send_no_alert_and_a_new_one_does(deployment, write_config, webhook):
    write_config(f"alerts: {{routes: [{{to: ['{webhook.url}']}}]}}")
    deployment.define(jobs=[nightly])
    template, *_ = history(deployment, 6, tags={"broken": "yes"})
    deployment.instance.delete_run(template)
    deployment.catch_up()
    deployment.check_slas()
    assert (len(recorded(deployment)), webhook.bodies) == (5, [])

    deployment.run(nightly, tags={"broken": "yes"})
    deployment.catch_up()
    assert webhook.events() == [("opened", "nightly")]


@pytest.mark.slow
def test_concurrent_writers_lose_no_run(any_storage):
    any_storage.catch_up()
    instance = any_storage.instance

    def write():
        for _ in range(8):
            instance.report_run_failed(started_run(any_storage))

    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write) for _ in range(4)]
        while not all(writer.done() for writer in writers):
            any_storage.tick()
    assert [writer.result() for writer in writers] == [None] * 4
    any_storage.catch_up()
    assert len(recorded(any_storage)) == 32
    assert_counted_once(any_storage)
    assert any_storage.rows("SELECT * FROM meta_active_runs") == []


def test_run_that_is_committed_after_a_newer_one_is_found(any_storage):
    late = history(any_storage, 5)[2]
    with any_storage.instance.run_storage.connect() as connection:
        row = dict(connection.execute(Runs.select().where(Runs.c.run_id == late)).mappings().one())
        connection.execute(Runs.delete().where(Runs.c.run_id == late))
    any_storage.catch_up()
    assert late not in recorded(any_storage)

    with any_storage.instance.run_storage.connect() as connection:
        connection.execute(Runs.insert(), row)
    any_storage.catch_up()
    assert_counted_once(any_storage)


def test_deleted_run_stays_recorded_and_hides_no_other(any_storage):
    first, deleted = any_storage.run(nightly), any_storage.run(nightly)
    any_storage.catch_up()
    any_storage.instance.delete_run(deleted)
    in_its_row = any_storage.run(nightly)
    any_storage.catch_up()
    assert recorded(any_storage) == sorted([first, deleted, in_its_row])


def test_import_goes_on_when_the_run_that_marked_its_place_is_deleted(any_storage):
    any_storage.define(budget=1e-6)
    old = history(any_storage, 5)
    wait_for(lambda: any_storage.tick().startswith("Recorded 1"), "the first run")
    any_storage.instance.delete_run(old[-1])
    any_storage.catch_up()
    assert recorded(any_storage) == sorted(old)


def test_run_deleted_in_flight_is_closed_as_cancelled(deployment):
    run = started_run(deployment)
    deployment.catch_up()
    assert deployment.column("SELECT native_run_id FROM meta_active_runs") == [run.run_id]

    deployment.instance.delete_run(run.run_id)
    deployment.catch_up()
    assert deployment.rows("SELECT * FROM meta_active_runs") == []
    assert deployment.column("SELECT native_status FROM meta_pipeline_runs") == ["cancelled"]
    assert deployment.column("SELECT error_type FROM meta_failures") == ["RunDeleted"]


def test_queued_run_is_followed_until_it_ends_however_many_come_after(deployment):
    waiting = deployment.instance.create_run_for_job(nightly)
    history(deployment, 110)
    deployment.catch_up()
    deployment.instance.report_run_canceled(waiting)
    deployment.catch_up()
    assert waiting.run_id in recorded(deployment)


def test_second_ending_corrects_the_run(deployment):
    run_id = deployment.run(nightly)
    deployment.catch_up()
    deployment.instance.report_run_failed(deployment.instance.get_run_by_id(run_id), "Marked as failed.")
    deployment.catch_up()
    assert_counted_once(deployment)
    assert deployment.rows("SELECT total_successes, total_failures FROM meta_pipeline_health") == [(0, 1)]


def test_write_is_recorded_while_its_step_still_runs(deployment):
    started, release = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(deployment.run, pausing_job(started, release))
        try:
            assert started.wait(120)
            deployment.catch_up()
            assert 5 in deployment.column("SELECT row_count FROM meta_dataset_metrics")
            assert recorded(deployment) == []
        finally:
            release.set()
    deployment.catch_up()
    assert recorded(deployment) == [running.result()]
    assert deployment.column("SELECT sum(row_count) FROM meta_dataset_metrics") == [5]


def test_range_of_partitions_that_is_read_halfway_counts_its_rows_once(deployment):
    started, release = threading.Event(), threading.Event()

    @dg.op
    def write_days():
        for day in ("2024-03-08", "2024-03-09"):
            yield dg.AssetMaterialization("clicks", partition=day, metadata={"dagster/row_count": 900})
            started.set()
            release.wait(120)
        yield dg.Output(None)

    @dg.job
    def backfill():
        write_days()

    tags = {"dagster/asset_partition_range_start": "2024-03-08", "dagster/asset_partition_range_end": "2024-03-09"}
    with ThreadPoolExecutor(1) as pool:
        pool.submit(deployment.run, backfill, tags=tags)
        try:
            assert started.wait(120)
            deployment.catch_up()
        finally:
            release.set()
    deployment.catch_up()
    assert deployment.column("SELECT sum(row_count) FROM meta_dataset_metrics") == [900]


def test_reset_cursor_reads_everything_again_and_doubles_nothing(any_storage):
    history(any_storage, 3, tags={"broken": "yes"})
    any_storage.catch_up()
    tables = ("meta_pipeline_runs", "meta_node_runs", "meta_failures", "meta_daily_stats")
    before = [sorted(any_storage.rows(f"SELECT * FROM {table}"), key=repr) for table in tables]
    assert any_storage.catch_up() == "Recorded 0 finished runs."

    del any_storage.cursors[RECORDER, "main"]
    assert any_storage.catch_up() == "Recorded 3 finished runs."
    assert [sorted(any_storage.rows(f"SELECT * FROM {table}"), key=repr) for table in tables] == before


def test_new_store_is_filled_with_nobody_asking(deployment, tmp_path):
    history(deployment, 3)
    deployment.catch_up()
    deployment.url = f"sqlite:///{tmp_path / 'new.db'}"
    deployment.define(resource=PipeledgerResource(url=deployment.url))
    deployment.catch_up()
    assert_facts_equal_dagster(deployment.instance, deployment.url)


@pytest.mark.real_waits
@pytest.mark.parametrize("fault", ["refuse", "hang"])
def test_store_outage_fails_no_tick_and_loses_no_run(postgres, tmp_path, mocker, fault):
    url = postgres.create_database()
    with Relay(url) as relay, Deployment(tmp_path / "dagster", url) as deployment:
        deployment.define(resource=PipeledgerResource(url=relay.url))
        deployment.run(nightly)
        deployment.catch_up()
        getattr(relay, fault)()
        deployment.run(nightly)
        mocker.patch("pipeledger_dagster.store_calls._TIMEOUT_SECONDS", 0.5)
        assert deployment.tick().startswith("The next tick will try again. The store")
        assert len(recorded(deployment)) == 1

        mocker.stopall()
        relay.mend()
        deployment.catch_up()
        assert_counted_once(deployment)
        assert "dagster_recorder" in deployment.column("SELECT component FROM meta_observability_errors")


def test_batch_that_fails_to_commit_is_read_again(deployment, mocker):
    deployment.catch_up()
    history(deployment, 3)
    mocker.patch("pipeledger.delivery.channel.Channel.deliver_directly", side_effect=OSError("disk full"))
    assert deployment.tick() == "The next tick will try again. OSError: disk full"
    mocker.stopall()
    deployment.catch_up()
    assert_counted_once(deployment)


@pytest.mark.parametrize("part", ["record", "events"])
def test_unreadable_run_blocks_no_other_and_is_tried_again(any_storage, mocker, part):
    runs = history(any_storage, 5)
    damaged, instance = runs[2], any_storage.instance
    text = Runs.c.run_body if part == "record" else Events.c.event

    def rewrite(old, new):
        opened = (
            instance.run_storage.connect() if part == "record" else instance.event_log_storage.run_connection(damaged)
        )
        with opened as connection:
            changed = {text.name: func.replace(text, old, new)}
            connection.execute(text.table.update().where(text.table.c.run_id == damaged).values(changed))

    rewrite('"__class__": "', '"__class__": "FromTheFuture')
    any_storage.catch_up()
    # With its record intact, a run's status and times are still known.
    assert recorded(any_storage) == sorted(run for run in runs if run != damaged or part == "events")
    assert any_storage.column("SELECT count(*) FROM meta_node_runs") == [4]
    [message] = any_storage.column("SELECT error_message FROM meta_observability_errors")
    assert damaged in message

    rewrite("FromTheFuture", "")
    mocker.patch("time.time", side_effect=lambda real=time.time: real() + 90)
    any_storage.catch_up()
    assert_facts_equal_dagster(instance, any_storage.url)


def test_runless_events_are_recorded_once_around_a_damaged_one(any_storage, mocker):
    instance = any_storage.instance

    def report(rows):
        instance.report_runless_asset_event(dg.AssetMaterialization("uploads", metadata={"dagster/row_count": rows}))

    def damage(rows):
        with instance.event_log_storage.run_connection("") as connection:
            of_rows = Events.c.event.contains(f'"value": {rows}}}')
            assert connection.execute(Events.update().where(of_rows).values(event="{")).rowcount == 1

    for rows in (11, 12, 13):
        report(rows)
    damage(12)
    any_storage.catch_up()
    for rows in (14, 15, 16):
        any_storage.run(nightly)  # on PostgreSQL, this leaves a hole in the ids
        report(rows)
    damage(15)
    any_storage.catch_up()
    mocker.patch("time.time", side_effect=lambda real=time.time: real() + 600)
    any_storage.catch_up()
    assert any_storage.column("SELECT row_count FROM meta_dataset_metrics ORDER BY 1") == [11, 13, 14, 16]


@pytest.mark.slow
def test_idle_tick_does_the_same_work_however_long_the_history(any_storage):
    def idle_statements():
        statements = []

        def note(connection, cursor, statement, *_):
            statements.append(statement)

        any_storage.catch_up()
        any_storage.catch_up()
        event.listen(Engine, "before_cursor_execute", note)
        try:
            assert any_storage.tick() == "Recorded 0 finished runs."
        finally:
            event.remove(Engine, "before_cursor_execute", note)
        [cursor] = any_storage.column("SELECT cursor_json FROM meta_readers")
        return len(statements), round(len(cursor), -2)

    template = history(any_storage, 101)
    any_storage.instance.delete_run(template[0])
    short = idle_statements()
    copy_run(any_storage.instance, template[1], range(-150, 0))
    assert idle_statements() == short
    assert_counted_once(any_storage)
