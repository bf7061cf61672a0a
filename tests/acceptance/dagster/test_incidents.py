"""Under a real daemon, a failure belongs to its asset, partition or check, and only their success closes it."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.cli import cli
from tests.support.dagster import RECORDER, SLAS, Dagster
from tests.support.sql import query
from tests.support.webhook import Webhook

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("dagster_incidents")]

YESTERDAY = (datetime.now(UTC) - timedelta(days=1)).date()
APAC, US = f"{YESTERDAY}|apac", f"{YESTERDAY}|us"
ALL_CLEAR = "Nothing is wrong"


@pytest.fixture(scope="module")
def teams(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dagster")
    url, config = f"sqlite:///{folder / 'ledger.db'}", folder / "pipeledger.yaml"
    locations = {"teams": Path(__file__).with_name("locations") / "teams.py"}
    with Webhook() as webhook:
        config.write_text(json.dumps({"alerts": {"routes": [{"to": [webhook.url]}]}}))
        with Dagster(folder, locations, env={"PIPELEDGER_URL": url, "PIPELEDGER_CONFIG": config}) as dagster:

            def launch(*assets, job="__ASSET_JOB", broken="", partition=None):
                tags = {"broken": broken} | ({"dagster/partition": partition} if partition else {})
                return dagster.launch(job, assets=list(assets) or None, tags=tags)

            def settle(*run_ids):
                statuses = [dagster.wait_for_run(run_id) for run_id in run_ids]
                dagster.wait_for_ticks(RECORDER)
                dagster.wait_for_ticks(SLAS)
                return statuses

            first = settle(
                launch("orders", "stock", broken="orders,stock"),
                launch("bookings", partition=APAC, broken="bookings"),
                launch(job="month_end", broken="invoices"),
                launch("refunds", broken="refunds"),
                launch("clicks", "sessions"),
                launch("customers"),
            )
            assert first == ["FAILURE"] * 5 + ["SUCCESS"]
            # Like the very first run, the last two span groups, so they too are of the pipeline "assets".
            second = settle(
                launch("bookings", partition=US),
                launch("refunds", "returns"),
                launch("payroll", "leads", broken="payroll"),
            )
            assert second + settle(launch("leads", "contracts")) == ["SUCCESS", "SUCCESS", "FAILURE", "SUCCESS"]
    return SimpleNamespace(url=url, messages=webhook.bodies)


def told(teams, subject):
    return [message for message in teams.messages if message["subject"] == subject]


def why(teams, subject):
    return cli("why", subject, "--db", teams.url).words


def assert_still_open(teams, subject, owner, kind="run_failure"):
    [message] = told(teams, subject)
    assert (message["event"], message["kind"]) == ("opened", kind)
    assert owner in message["owner"]
    assert ALL_CLEAR not in why(teams, subject)
    return message


def test_facts_name_each_failed_asset_partition_and_check(teams):
    failures = query(
        teams.url,
        """SELECT f.dataset_name, f.partition, d.owner, r.pipeline_name FROM meta_asset_failures f
        JOIN meta_datasets d ON d.dataset_key = f.dataset_key JOIN meta_pipeline_runs r ON r.run_id = f.run_id
        ORDER BY 1""",
    )
    assert [tuple(row.values()) for row in failures] == [
        ("bookings", APAC, "team:regions", "bookings"),
        ("invoices", None, "team:finance", "month_end"),
        ("orders", None, "team:sales", "assets"),
        ("payroll", None, "team:people", "assets"),
        ("refunds", None, "team:support", "refunds"),
        ("sessions", None, "team:apps", "assets"),
        ("stock", None, "team:supply", "assets"),
    ]
    assert query(teams.url, "SELECT dataset_name, check_name, passed, severity FROM meta_checks") == [
        {"dataset_name": "customers", "check_name": "unique_ids", "passed": False, "severity": "error"}
    ]
    assert query(teams.url, "SELECT error_message FROM meta_observability_errors") == []


def test_failures_of_two_groups_outlast_the_success_of_unrelated_assets(teams):
    assert_still_open(teams, "orders", "team:sales")
    assert_still_open(teams, "stock", "team:supply")
    assert {message["subject"] for message in teams.messages if message["event"] == "resolved"} <= {"refunds"}


def test_second_failure_under_the_same_name_is_told_to_its_own_team(teams):
    assert_still_open(teams, "payroll", "team:people")
    assert told(teams, "leads") == []


def test_failed_partition_outlasts_the_success_of_another(teams):
    assert assert_still_open(teams, "bookings", "team:regions")["partitions"] == [APAC]
    assert APAC in why(teams, "bookings")


def test_failure_of_a_named_job_is_told_to_its_assets_owners(teams):
    assert_still_open(teams, "invoices", "team:finance")


def test_asset_that_failed_alone_recovers_in_a_run_of_its_group(teams):
    opened, closed = told(teams, "refunds")
    assert (opened["event"], closed["event"], closed["outcome"]) == ("opened", "resolved", "recovered")
    assert ALL_CLEAR in why(teams, "refunds")


def test_check_that_blocks_nothing_is_told_and_explained(teams):
    assert_still_open(teams, "customers", "team:crm", "check_failed")
    assert "unique_ids" in why(teams, "customers")


def test_one_output_of_a_multi_asset_fails_alone(teams):
    assert_still_open(teams, "sessions", "team:apps")
    assert "sessions is broken" in why(teams, "sessions")
    assert told(teams, "clicks") == []


def test_plan_leads_to_the_code_that_the_daemon_loaded(teams):
    [step] = cli("repair", "bookings", "--db", teams.url, "--json").json["steps"]
    code = Path(__file__).with_name("locations") / "teams.py"
    assert step["command"].startswith(f"dagster asset materialize --select bookings --partition '{APAC}' -f {code} -d ")
