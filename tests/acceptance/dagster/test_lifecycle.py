"""Every way that a run can go, under a real daemon on each of Dagster's storages."""

import json
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import dagster as dg
import pytest

from tests.support.dagster import RECORDER, SLAS, Dagster
from tests.support.dagster_history import copy_run
from tests.support.dagster_record import assert_facts_equal_dagster, assert_runs_equal_dagster
from tests.support.otlp import OtlpReceiver
from tests.support.sql import column, query
from tests.support.webhook import Webhook

pytestmark = pytest.mark.slow

LOCATIONS = {name: Path(__file__).with_name("locations") / f"{name}.py" for name in ("shop", "finance")}
JOBS = [
    *("succeeds", "fails", "retries", "skips", "fans_out", "worker_dies", "step_dies"),
    *("resource_fails", "resource_fails_in_step", "observe"),
]
STORAGES = [
    pytest.param("sqlite", marks=pytest.mark.xdist_group("dagster_sqlite")),
    pytest.param("postgres", marks=[pytest.mark.xdist_group("dagster_postgres"), pytest.mark.matrix]),
]


@pytest.fixture(scope="module", params=STORAGES)
def shop(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dagster")
    url, storage_url = f"sqlite:///{folder / 'ledger.db'}", None
    if request.param == "postgres":
        server = request.getfixturevalue("postgres")
        url, storage_url = server.create_database(), server.create_database()
        server.execute(f"ALTER DATABASE {storage_url.rpartition('/')[2]} SET timezone = 'UTC'")
    with Webhook() as webhook, OtlpReceiver() as otlp:
        config = folder / "pipeledger.yaml"
        providers = [{"type": "opentelemetry", "endpoint": otlp.url}]
        config.write_text(json.dumps({"alerts": {"routes": [{"to": [webhook.url]}]}, "providers": providers}))
        env = {"LEDGER_URL": url, "PIPELEDGER_CONFIG": config}
        dagster = Dagster(folder, LOCATIONS, env=env, storage_url=storage_url)
        runs = {"cancelled_in_queue": dagster.launch("succeeds")}
        dagster.cancel(runs["cancelled_in_queue"])
        backfills = {
            asset: dagster.backfill(asset, ["2024-03-08", "2024-03-09", "2024-03-10"][:count])
            for asset, count in (("daily_orders", 2), ("daily_clicks", 3))
        }
        with dagster:
            active = _run_everything(dagster, url, runs)
            for backfill_id in backfills.values():
                tagged = dg.RunsFilter(tags={"dagster/backfill": backfill_id})
                for run in dagster.wait_for(lambda tagged=tagged: dagster.instance.get_runs(tagged), "a backfill"):
                    dagster.wait_for_run(run.run_id)
            dagster.wait_for_ticks(RECORDER)
            dagster.wait_for_ticks(SLAS)
            yield SimpleNamespace(
                dagster=dagster, url=url, runs=runs, active=active, webhook=webhook, otlp=otlp, folder=folder
            )


def _run_everything(dagster, url, runs):
    runs["hangs"] = dagster.launch("hangs")
    dagster.wait_for(lambda: dagster.instance.all_logs(runs["hangs"], dg.DagsterEventType.STEP_START), "the step")
    runs |= {job: dagster.launch(job) for job in JOBS}
    dagster.wait_for_ticks(RECORDER)
    active = column(url, "SELECT native_run_id FROM meta_active_runs")
    dagster.cancel(runs["hangs"])
    runs["stock"] = dagster.launch(assets=["stock_levels", "stock_report"])
    dagster.wait_for_run(runs["stock"])
    runs["stock_broken"] = dagster.launch(assets=["stock_report"], tags={"broken": "yes"})
    runs["finance"] = dagster.launch(assets=["finance/stock_value"], location="finance")
    dagster.wait_for_run(runs["fails"])
    dagster.wait_for_ticks(RECORDER)
    runs["rerun"] = dagster.rerun_from_failure(runs["fails"])
    dagster.instance.report_runless_asset_event(dg.AssetMaterialization("uploads", metadata={"dagster/row_count": 9}))
    for run_id in runs.values():
        dagster.wait_for_run(run_id)
    return active


def run_of(shop, name):
    [row] = query(shop.url, "SELECT * FROM meta_pipeline_runs WHERE native_run_id = :id", id=shop.runs[name])
    return row


def rows_of(shop, name, table, columns):
    statement = f"SELECT {columns} FROM {table} WHERE run_id = :id"
    rows = query(shop.url, statement, id=run_of(shop, name)["run_id"])
    return sorted((tuple(row.values()) for row in rows), key=repr)


def attempts_of(shop, name):
    return rows_of(shop, name, "meta_node_runs", "node_name, attempt, status, native_status")


def failures_of(shop, name):
    return rows_of(shop, name, "meta_failures", "node_name, error_type, error_message")


def test_facts_equal_dagsters_own_record(shop):
    assert_facts_equal_dagster(shop.dagster.instance, shop.url)
    assert query(shop.url, "SELECT * FROM meta_observability_errors") == []


def test_success_keeps_its_declarations_link_and_what_its_op_reported(shop):
    run = run_of(shop, "succeeds")
    assert (run["pipeline_name"], run["owner"], run["layer"]) == ("succeeds", "team:orders", "bronze")
    assert (run["terminal_nodes"], run["rows_processed"], run["run_type"]) == ("load", 120, "manual")
    assert run["url"] == f"http://dagster.example.com/runs/{shop.runs['succeeds']}"
    metrics = dict(rows_of(shop, "succeeds", "meta_node_runs", "node_name, metrics_json"))
    assert json.loads(metrics["load"]) == {"rejected": 3}


def test_failure_shows_the_users_exception_and_skips_what_lies_behind(shop):
    assert attempts_of(shop, "fails") == [
        ("extract", 1, "SUCCESS", "success"),
        ("publish", 0, "SKIPPED", "upstream_failed"),
        ("transform", 1, "FAILURE", "failure"),
    ]
    assert failures_of(shop, "fails") == [
        ("transform", "OrdersMissingError", "No orders at postgresql://etl:***@db/shop")
    ]
    [(trace,)] = rows_of(shop, "fails", "meta_failures", "stack_trace")
    assert "in transform" in trace


def test_password_in_an_error_is_in_no_file_alert_or_span_of_ours(shop):
    files = [*shop.folder.glob("ledger.db*"), *(shop.folder / "pipeledger").rglob("*.*")]
    assert not [path for path in files if path.is_file() and b"hunter2" in path.read_bytes()]
    assert "hunter2" not in repr([shop.webhook.bodies, shop.otlp.spans, shop.otlp.logs])


def test_each_retry_is_an_attempt_with_its_own_error(shop):
    assert [attempt[1:3] for attempt in attempts_of(shop, "retries")] == [
        (1, "FAILURE"),
        (2, "FAILURE"),
        (3, "SUCCESS"),
    ]
    assert failures_of(shop, "retries") == [("flaky", "ConnectionError", f"refused on try {n}") for n in (1, 2)]
    assert (run_of(shop, "retries")["nodes_succeeded"], run_of(shop, "retries")["nodes_failed"]) == (1, 0)


def test_branch_not_taken_is_skipped(shop):
    assert ("passed_over", 0, "SKIPPED", "skipped") in attempts_of(shop, "skips")


def test_dynamic_steps_have_a_row_for_each_key(shop):
    assert rows_of(shop, "fans_out", "meta_node_runs", "node_name, map_key, native_status") == [
        ("clean_region", "asia", "success"),
        ("clean_region", "eu", "success"),
        ("clean_region", "us", "upstream_failed"),
        ("fetch_region", "asia", "success"),
        ("fetch_region", "eu", "success"),
        ("fetch_region", "us", "failure"),
        ("list_regions", None, "success"),
        ("publish", None, "upstream_failed"),
    ]


def test_run_in_flight_is_active_until_it_is_cancelled(shop):
    assert shop.runs["hangs"] in shop.active
    assert query(shop.url, "SELECT * FROM meta_active_runs") == []
    assert run_of(shop, "hangs")["native_status"] == "cancelled"
    assert attempts_of(shop, "hangs") == [("hang", 1, "FAILURE", "failure"), ("publish", 0, "SKIPPED", "not_started")]
    assert rows_of(shop, "hangs", "meta_failures", "error_code") == [("killed",)]


def test_run_cancelled_in_the_queue_has_no_start(shop):
    run = run_of(shop, "cancelled_in_queue")
    assert (run["native_status"], run["run_start_at"], run["nodes_skipped"]) == ("cancelled", None, 2)


@pytest.mark.parametrize("job", ["worker_dies", "step_dies"])
def test_killed_process_fails_its_step(shop, job):
    assert [attempt[:3] for attempt in attempts_of(shop, job)] == [("die", 1, "FAILURE"), ("publish", 0, "SKIPPED")]
    assert rows_of(shop, job, "meta_failures", "node_name, error_code") == [("die", "killed")]


@pytest.mark.parametrize(("job", "node"), [("resource_fails", None), ("resource_fails_in_step", "query_warehouse")])
def test_resource_failure_shows_the_users_exception(shop, job, node):
    assert failures_of(shop, job) == [(node, "PermissionError", "the warehouse refused the login")]


def test_reexecution_is_a_new_run_of_the_steps_that_ran_again(shop):
    assert attempts_of(shop, "rerun") == [("publish", 1, "SUCCESS", "success"), ("transform", 1, "SUCCESS", "success")]
    assert [run_of(shop, name)["status"] for name in ("fails", "rerun")] == ["FAILURE", "SUCCESS"]
    assert [run_of(shop, name)["rerun_of"] for name in ("fails", "rerun")] == [None, shop.runs["fails"]]


def test_failures_alert_once_a_rerun_recovers_and_a_cancel_is_silent(shop):
    events = shop.webhook.events("run_failure")
    assert [event for event, subject in events if subject == "fails"] == ["opened", "resolved"]
    # The two logins that the warehouse refused are one outage, told under whichever ended first.
    opened = sorted(subject.removesuffix("_in_step") for event, subject in events if event == "opened")
    assert opened == ["fails", "fans_out", "resource_fails", "step_dies", "worker_dies"]


def test_failures_with_one_cause_share_an_incident(shop):
    alerts = query(shop.url, "SELECT subject, incident_id FROM meta_alerts WHERE resolved_at IS NULL")
    incident = {alert["subject"]: alert["incident_id"] for alert in alerts}
    assert incident["resource_fails"] == incident["resource_fails_in_step"] != incident["step_dies"]
    # The report read stock levels that had failed their check.
    assert incident["stock_report"] == incident["stock_levels"] != incident["step_dies"]
    assert shop.webhook.events("check_failed") == [("opened", "stock_levels")]


def test_backfill_with_a_run_for_each_partition(shop):
    statement = "SELECT * FROM meta_pipeline_runs WHERE pipeline_name = 'daily_orders' ORDER BY period_end"
    assert [(run["run_type"], run["period_end"], run["rows_processed"]) for run in query(shop.url, statement)] == [
        ("backfill", datetime(2024, 3, 9, 5, tzinfo=UTC), 108),
        ("backfill", datetime(2024, 3, 10, 5, tzinfo=UTC), 109),
    ]


def test_single_run_backfill_counts_its_rows_once(shop):
    [run] = query(shop.url, "SELECT * FROM meta_pipeline_runs WHERE pipeline_name = 'daily_clicks'")
    # New York's clocks went forward on the last of these days.
    assert (run["run_type"], run["period_end"]) == ("backfill", datetime(2024, 3, 11, 4, tzinfo=UTC))
    assert run["rows_processed"] == 900
    writes = query(shop.url, "SELECT * FROM meta_dataset_metrics WHERE dataset_name = 'daily_clicks'")
    assert sorted((str(write["partition"]), write["row_count"]) for write in writes) == [
        ("2024-03-08", None),
        ("2024-03-09", None),
        ("2024-03-10", 900),
    ]


def test_backfill_of_old_days_leaves_the_sla_breached(shop):
    [sla] = query(shop.url, "SELECT * FROM meta_dataset_freshness WHERE dataset_name = 'daily_orders'")
    assert (sla["state"], sla["last_success_at"]) == ("BREACHED", None)
    assert shop.webhook.events("sla_breach") == [("opened", "daily_orders")]


def test_freshness_policy_is_an_sla(shop):
    [sla] = query(shop.url, "SELECT * FROM meta_dataset_freshness WHERE dataset_name = 'with_policy'")
    assert (sla["freshness_sla_minutes"], sla["state"]) == (26 * 60, "MET")


def test_asset_run_is_named_after_its_group_and_keeps_counts_and_failed_checks(shop):
    run = run_of(shop, "stock")
    assert (run["pipeline_name"], run["owner"], run["status"]) == ("stock", "stock@example.com", "SUCCESS")
    assert rows_of(shop, "stock", "meta_dataset_metrics", "dataset_name, row_count, column_count") == [
        ("stock_levels", 40, 2),
        ("stock_report", 4, None),
    ]
    assert rows_of(shop, "stock", "meta_failures", "error_code, error_message") == [
        ("check_failed", "The check no_negative_units of stock_levels did not pass. 2 rows are negative.")
    ]


def test_edges_cross_code_locations_and_outlive_a_failure(shop):
    assert run_of(shop, "stock_broken")["status"] == "FAILURE"
    assert run_of(shop, "finance")["pipeline_name"] == "finance.stock_value"
    edges = query(shop.url, "SELECT * FROM meta_lineage_edges WHERE pipeline_name IS NOT NULL AND is_current")
    assert {(edge["upstream_name"], edge["downstream_name"], edge["pipeline_name"]) for edge in edges} == {
        ("raw.orders", "bronze.orders", "succeeds"),
        ("stock_levels", "stock_report", "stock"),
        ("stock_levels", "finance.stock_value", "finance.stock_value"),
    }


def test_observations_and_runless_events_are_recorded(shop):
    assert rows_of(shop, "observe", "meta_dataset_metrics", "dataset_name, kind") == [("supplier_feed", "observation")]
    [upload] = query(shop.url, "SELECT * FROM meta_dataset_metrics WHERE dataset_name = 'uploads'")
    assert (upload["run_id"], upload["row_count"]) == (None, 9)


@pytest.mark.parametrize("name", ["fails", "retries", "skips", "fans_out", "worker_dies", "step_dies", "hangs"])
def test_run_is_one_trace_with_a_span_for_each_attempt(shop, name):
    run = run_of(shop, name)

    def spans():
        return [span for span in shop.otlp.spans if span.attributes["pipeledger.run.id"] == run["run_id"]]

    [root] = shop.dagster.wait_for(lambda: [span for span in spans() if span.parent_id is None], "the root span")
    steps = [span for span in spans() if span.parent_id is not None]
    assert (root.name, root.is_error) == (name, run["status"] == "FAILURE")
    assert {span.trace_id for span in spans()} == {shop.runs[name].replace("-", "")}
    assert {span.parent_id for span in steps} == {root.span_id}
    assert len({span.span_id for span in steps}) == len(steps)
    said = ("pipeledger.node", "pipeledger.attempt", "pipeledger.status", "pipeledger.native_status")
    assert sorted((tuple(map(span.attributes.get, said)) for span in steps), key=repr) == attempts_of(shop, name)
    assert [span.is_error for span in steps] == [span.attributes["pipeledger.status"] == "FAILURE" for span in steps]


def test_thousand_runs_that_end_between_two_ticks_are_each_recorded_once(shop):
    instance = shop.dagster.instance
    copies = copy_run(instance, shop.runs["skips"], [number / 1_000 for number in range(1, 1_001)])
    shop.dagster.wait_for_ticks(RECORDER)
    assert set(copies) < assert_runs_equal_dagster(instance, shop.url).keys()
    assert column(shop.url, "SELECT count(*) FROM meta_node_runs WHERE pipeline_name = 'skips'") == [3_003]
    assert column(shop.url, "SELECT total_runs FROM meta_pipeline_health WHERE pipeline_name = 'skips'") == [1_001]
