"""Every table that grows has a retention, which spares what is open or current."""

import json
from dataclasses import fields, replace
from datetime import date, timedelta

import pytest

from pipeledger.control import ETLMonitor
from pipeledger.model.datasets import parse_dataset
from pipeledger.model.declarations import Retention
from pipeledger.model.events import CheckResult, Detail, FailedCheck, Failure, LogLine
from pipeledger.model.times import EPOCH
from pipeledger.rules.retention import horizons_of, store_age
from pipeledger.store import tables
from pipeledger.store.database import Store
from pipeledger.summaries import retention
from tests.support.cli import cli
from tests.support.contents import contents
from tests.support.past_runs import ago, flow, past_run, store
from tests.support.sql import column, query

KINDS = [field.name for field in fields(Retention)]
OLD_ERROR, OPEN_ERROR = "an-error-of-long-ago", "an-error-that-lasts"
SLAS = "pipelines: [{pipeline: orders, freshness_sla: 2d}, {pipeline: report, freshness_sla: 3h, upstream: [orders]}]"
#: Why each of the other tables needs no retention.
BOUNDED = {
    "a row for each pipeline": "meta_pipelines meta_pipeline_health meta_sla_status meta_archived_totals "
    "dim_pipeline_context meta_openlineage_names",
    "a row for each dataset, or name or declaration of one": "meta_datasets meta_dataset_names meta_dataset_aliases "
    "meta_dataset_declarations meta_dataset_freshness meta_dataset_queries meta_troubles meta_partition_checks",
    "a row for each owner of a pipeline or dataset": "meta_owners",
    "a row for each thing that is configured": "meta_projects meta_horizons meta_providers meta_probes "
    "meta_alert_reviews meta_sources meta_platform_reports meta_readers meta_dataset_listings",
    "a row for each thing that is registered": "ETLOrganisation ETLconfigProject ETLconfigSequence ETLconfigProcess "
    "ETLconfigTasks ETLconfigParameters",
    "a row for each edit of a config, which keeps a stale copy from being applied": "meta_config_versions",
    "a queue, whose rows go once they are dealt with": "meta_inbox meta_provider_outbox meta_unjudged_writes "
    "meta_alert_threads meta_dismissals meta_unsurveyed_writes meta_partition_changes",
    "an index of OpenLineage events, which goes with them": "meta_openlineage_members meta_openlineage_index",
    "a dataset's last 101 days, which cleanup deletes once it is no longer written": "meta_baselines "
    "meta_baseline_pages",
    "a fixed number of rows": "meta_locks meta_ticks",
    "a row for each day that a copied table has": "meta_synced_days",
    "one date a day, by which every retention is measured": "meta_active_days",
}


def count(url, table, where="1 = 1"):
    return column(url, f"SELECT count(*) FROM {table} WHERE {where}")[0]


def tables_with(url, text):
    return {name for name, rows in contents(url).items() if text in str(rows)}


def keeping(days, *kinds):
    return f"system: {{retention_days: {json.dumps(dict.fromkeys(kinds, days))}}}\n"


def test_every_table_has_a_retention_or_a_reason_to_need_none():
    age, project = store_age([EPOCH.date()], {}, trust_clock=False), ("default", "default")
    horizons = horizons_of(Retention(**dict.fromkeys(KINDS, 30)), age)
    cleaned = {
        *retention.expired_rows(project, horizons, age),
        *retention.expired_private_rows(project, horizons),
        *retention.expired_control_rows(horizons),
        *retention.expired_shared_rows(horizons, age),
        *(one.table for columns in retention.DELETED_WITH.values() for one in columns),
    }
    bounded = " ".join(BOUNDED.values()).split()
    assert sorted([*(table.name for table in cleaned), *bounded]) == sorted(tables.metadata.tables)


def failing_run(at):
    check = CheckResult(parse_dataset("orders"), "unique", False, detail=OLD_ERROR)
    failed, log = FailedCheck("unique", Failure("CheckFailed", OLD_ERROR)), LogLine(at, 0, "error", OLD_ERROR)
    return past_run("orders", at, error=OLD_ERROR, detail=Detail(checks=(check,), failed_checks=(failed,), logs=(log,)))


def good_run(at, *columns):
    detail = flow(outputs=["orders"], columns=tuple((name, "text") for name in columns))
    return past_run(
        "orders", at, detail=replace(detail, checks=(CheckResult(parse_dataset("orders"), "unique", True),))
    )


def test_error_text_follows_failures_and_the_rest_goes_only_when_asked(store_url, clock, configure, webhook, tmp_path):
    configure(SLAS)
    clock.now = start = ago(days=200).replace(hour=1)
    clock.store(good_run(start, "a"), past_run("report", start))
    clock.store(failing_run(start + timedelta(hours=1)))
    clock.tick(hours=4)
    for hours, columns in ((6, "ab"), (7, "abc")):
        clock.store(good_run(start + timedelta(hours=hours), *columns), past_run("report", clock.now))
        clock.tick(minutes=1)
    (tmp_path / "bill.csv").write_text(f"date,pipeline,amount\n{start.date()},orders,7")
    assert cli("cost", "import", tmp_path / "bill.csv", "--source", "cloud").code == 0
    assert cli("mute", "other", "--for", "1h").code == 0
    assert cli("retire", "report").code == 0
    clock.tick(hours=3)
    clock.store(past_run("monthly", clock.now, error=OPEN_ERROR))
    clock.tick(minutes=1)
    clock.store(good_run(ago(hours=1), *"abc"))
    clock.tick()
    query(store_url, "UPDATE meta_alert_deliveries SET last_error = :text WHERE event = 'resolved'", text=OLD_ERROR)
    holders = {"meta_alerts", "meta_alert_deliveries", "meta_checks", "meta_node_notes", "meta_pipeline_runs"}
    assert tables_with(store_url, OLD_ERROR) == {*holders, "meta_failures"}
    before, sent = {name: len(rows) for name, rows in contents(store_url).items()}, len(webhook.bodies)

    assert cli("cleanup", "--trust-clock").code == 0
    assert tables_with(store_url, OLD_ERROR) == set()
    assert tables_with(store_url, OPEN_ERROR) == {"meta_alerts", "meta_alert_deliveries", "meta_pipeline_runs"}
    assert {name for name, rows in contents(store_url).items() if len(rows) < before[name]} == {"meta_failures"}

    configure(keeping(100, "alerts", "anomalies", "checks", "costs", "schemas", "sla_history") + SLAS)
    planned = cli("cleanup", "--dry-run", "--json").json
    assert cli("cleanup", "--json").json == planned
    kinds = ("alerts", "alert_deliveries", "incidents", "anomalies", "checks", "costs", "sla_history")
    assert {name: number for name, number in planned.items() if number} == {
        name: before[name] - count(store_url, name) for name in (f"meta_{kind}" for kind in kinds)
    }
    assert cli("rebuild-summaries", "--all", "--since", "1970-01-01").code == 0
    clock.tick(minutes=1)
    assert column(store_url, "SELECT subject FROM meta_alerts") == ["monthly"]
    assert column(store_url, "SELECT event FROM meta_alert_deliveries WHERE reason = 'opening'") == ["opened"]
    assert min(column(store_url, "SELECT date FROM meta_sla_history")) == clock.now.date() - timedelta(100)
    left = ("meta_anomalies", "meta_costs", "meta_checks", "meta_dataset_schemas", "meta_sla_terms")
    assert [count(store_url, name) for name in left] == [0, 0, 1, 1, 1]
    assert count(store_url, "meta_mutes", "pattern = 'other'") == 0
    assert column(store_url, "SELECT sum(actual_cost_usd) FROM meta_daily_stats") == [7]
    assert (len(webhook.bodies), cli("verify").code, cli("alerts").code) == (sent, 0, 0)


def test_incident_with_a_message_to_send_stays_and_no_number_is_used_twice(sqlite_url, clock, configure):
    configure(keeping(7, "alerts"))
    clock.now = ago(days=50)
    for name in ("unsent", "sent", "newest"):
        for error in ("no", None):
            clock.store(past_run(name, clock.now + timedelta(hours=1), error=error))
            clock.tick(minutes=1)
    of_unsent = "alert_id IN (SELECT alert_id FROM meta_alerts WHERE subject = 'unsent')"
    query(sqlite_url, f"UPDATE meta_alert_deliveries SET status = 'queued' WHERE event = 'resolved' AND {of_unsent}")
    clock.now = ago()
    assert cli("cleanup", "--trust-clock").code == 0
    assert column(sqlite_url, "SELECT subject FROM meta_alerts") == ["unsent"]
    assert count(sqlite_url, "meta_alert_deliveries") == 2
    clock.store(past_run("later", clock.now, error="no"))
    clock.tick()
    assert column(sqlite_url, "SELECT number FROM meta_incidents ORDER BY 1") == [1, 3, 4]


def test_control_tables_keep_what_decides_the_next_execution(store_url, clock, write_config):
    write_config(keeping(30, "control"))
    clock.now = ago(days=200)
    with ETLMonitor() as monitor:
        monitor.setup()
        monitor.register_organisation("acme")
        monitor.register_project("hr", "acme")
        monitor.register_process("hr", "load")
        monitor.register_task("hr", "load", 1, 1, 2, "copy")

        def execute(name, day, error=None):
            clock.now += timedelta(hours=1)
            with monitor.task(name, "hr", "load", 1, 1, processing_date=date(2020, 1, day)):
                if error:
                    raise KeyError(error)

        execute("old", 1)
        execute("last done", 2)
        monitor.generate_execution_steps("unfinished", "hr", "load", date(2020, 1, 3))
        for name, day in (("failed", 4), ("newest", 5)):
            with pytest.raises(KeyError):
                execute(name, day, OLD_ERROR)
        assert {"ETLsysLogs", "ETLProcessingSteps"} < tables_with(store_url, OLD_ERROR)
        clock.now = ago()
        write_config("{}")
        cli("config", "apply")
        cli("cleanup", "--trust-clock")
        assert (tables_with(store_url, OLD_ERROR), count(store_url, "ETLProcessingSteps")) == (set(), 5)
        write_config(keeping(31, "control"))
        assert cli("cleanup", "--json").json["ETLProcessingSteps"] == 2
        kept = ["last done", "newest", "unfinished"]
        assert column(store_url, "SELECT ExecutionID FROM ETLProcessingSteps ORDER BY 1") == kept
        assert column(store_url, "SELECT execution_id FROM meta_control_executions ORDER BY 1") == kept
        assert count(store_url, "ETLsysLogs") == 0
        assert monitor.get_pending_tasks("again", "hr", "load", date(2020, 1, 2)) == []


def test_private_rows_of_no_project_expire(sqlite_url, clock, write_config):
    write_config(keeping(30, "runs", "sla_history"))
    clock.now = ago(days=40)
    clock.tick()
    query(sqlite_url, "INSERT INTO meta_run_names (name_key, pipeline_name) VALUES ('old', 'orders')")
    for name, days in (("oldest", 50), ("old", 45), ("new", -1)):
        values = {"name": name, "at": f"{ago(days=days):%F %T.%f}"}
        query(sqlite_url, "INSERT INTO meta_sla_readings VALUES (:name, 'probe', :at, :at)", **values)
        query(sqlite_url, "INSERT INTO meta_ended_sessions VALUES (:name, :at)", **values)
    cli("cleanup")
    query(sqlite_url, "INSERT INTO meta_run_names (name_key, pipeline_name) VALUES ('new', 'orders')")
    clock.now = ago()
    cli("cleanup", "--trust-clock")
    assert column(sqlite_url, "SELECT name_key FROM meta_run_names") == ["new"]
    assert column(sqlite_url, "SELECT session_key FROM meta_ended_sessions") == ["new"]
    assert column(sqlite_url, "SELECT reading_id FROM meta_sla_readings ORDER BY 1") == ["new", "old"]


def test_no_transaction_deletes_or_erases_more_than_a_batch(sqlite_url, write_config, mocker):
    write_config("system: {retention_days: {failures: 10, daily_stats: 30, runs: 60}}")
    store(*(past_run("orders", ago(days=days), error="no") for days in range(40, 80)))
    mocker.patch.multiple("pipeledger.summaries.cleanup", _BATCH=3, _PAGE=7)
    write, changes = Store.write, []

    def counting(self, work, *keys, **options):
        def counted(connection):
            before = connection.exec_driver_sql("SELECT total_changes()").scalar()
            result = work(connection)
            changes.append(connection.exec_driver_sql("SELECT total_changes()").scalar() - before)
            return result

        return write(self, counted, *keys, **options)

    mocker.patch.object(Store, "write", counting)
    assert cli("cleanup", "--json").json["meta_daily_stats"] == 40
    # A run has three claims, and its batch changes the archived totals and the health.
    assert max(changes) <= 3 * 4 + 2
    assert [count(sqlite_url, "meta_pipeline_runs", where) for where in ("1 = 1", "error_summary <> ''")] == [21, 0]
