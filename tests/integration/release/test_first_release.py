"""The alerts of the real first release survive an upgrade, also while its ticker runs beside the new one."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta

import pytest

from pipeledger.model.datasets import parse_dataset
from pipeledger.model.declarations import Declaration
from pipeledger.model.events import Output, PipelineDeclared
from pipeledger.model.ids import PipelineId
from pipeledger.model.partitions import Partitions
from tests.support import first_release
from tests.support.cli import cli
from tests.support.past_runs import flow, past_run
from tests.support.sql import column
from tests.support.webhook import Webhook

pytestmark = pytest.mark.slow

#: What each pipeline reads and writes, upstream first.
FLOWS = {
    "source": ([], ["raw"]),
    "orders": (["raw"], ["silver_orders"]),
    "refunds": (["raw"], ["silver_refunds"]),
    "weekly": (["raw"], ["gold_weekly"]),
    "stopped": ([], []),
    "broken": ([], []),
    "mended": ([], []),
}
TICKERS = {"new alone": ["new"], "old then new": ["old", "new"], "new then old": ["new", "old"]}


@pytest.fixture
def flaky():
    with Webhook() as server:
        yield server


@pytest.fixture
def old(first_release_source, tmp_path, store_url, clock, write_config, webhook, flaky):
    config = write_config(f"""
        pipelines:
          - {{pipeline: orders, freshness_sla: 6h}}
          - {{pipeline: refunds, freshness_sla: 6h}}
          - {{pipeline: stopped, freshness_sla: 6h}}
          - {{pipeline: weekly, freshness_sla: 12h}}
        alerts:
          routes: [{{to: ['{webhook.url}', '{flaky.url}']}}]
    """)
    with first_release.running(first_release_source, tmp_path / "old_host", config, clock) as release:
        for name, (reads, writes) in FLOWS.items():
            clock.now += timedelta(minutes=2)
            release.run(name, reads=reads, writes=writes)
        release.tick()
        yield release


@pytest.fixture(params=TICKERS)
def tick(request, old, clock):
    """Let each ticker tick twice, a minute apart."""

    def both(minutes=0):
        clock.now += timedelta(minutes=minutes)
        for ticker in TICKERS[request.param] * 2:
            clock.now += timedelta(minutes=1)
            {"old": old, "new": clock}[ticker].tick()

    return both


@pytest.fixture
def bad_day(old, clock, store_url, webhook, flaky):
    """The first release tells `webhook` everything, and `flaky` only the first two failures."""
    clock.now += timedelta(hours=1)
    old.run("source", error="division by zero")
    old.run("mended", error="bad row")
    old.tick()
    flaky.status = 503
    clock.now += timedelta(hours=1)
    old.run("broken", error="bad column")
    old.run("mended")
    old.tick()
    clock.now += timedelta(hours=4, minutes=30)
    old.tick()
    assert (len(webhook.bodies), len(flaky.bodies)) == (6, 2)
    assert Counter(open_kinds(store_url)) == {"run_failure": 2, "sla_breach": 3, "sla_at_risk": 1}
    upgrade()
    flaky.status = 200


def upgrade():
    assert cli("db", "upgrade").code == 0


def open_kinds(url):
    return column(url, "SELECT kind FROM meta_alerts WHERE resolved_at IS NULL")


def succeed(clock, *names):
    for name in names:
        clock.store(past_run(name, clock.now + timedelta(minutes=2), minutes=1, detail=flow(*FLOWS.get(name, ()))))


def asset_run(clock, asset, partition=None, *, error=None, native_id=None):
    """Return a run of the pipeline that all of Dagster's ad-hoc runs share."""
    detail = flow([], [] if error else [asset], partition=partition)
    attempt, end = past_run("assets", clock.now, minutes=1, error=error, native_id=native_id, detail=detail)
    unmade = (("load", Output(parse_dataset(asset), partition=partition, at=clock.now)),) if error else ()
    key = replace(end.run, orchestrator="dagster")
    return [replace(attempt, run=key), replace(end, run=key, partition=partition, failed_outputs=unmade)]


def summary(receiver):
    return Counter((body["event"], body["kind"], body["group_id"]) for body in receiver.bodies)


def called_recovered(receiver):
    closings = [body for body in receiver.bodies if body["event"] == "resolved"]
    return {name for body in closings if body.get("outcome", "recovered") == "recovered" for name in body["affected"]}


def assert_told_once_and_closed(receiver):
    opened = [body["id"] for body in receiver.bodies if body["event"] == "opened" and not body.get("is_update")]
    closings = [body for body in receiver.bodies if body["event"] == "resolved"]
    assert len(opened) == len(set(opened))
    assert len(closings) == len({body["id"] for body in closings})
    assert {one for body in closings for one in body["resolves"]} == set(opened)


def test_upgrade_sends_what_was_pending_once_and_nothing_again(bad_day, tick, webhook, flaky):
    sent_before = summary(webhook)
    tick(minutes=11)
    tick(minutes=20)
    assert summary(webhook) == sent_before
    assert summary(flaky) == sent_before


def test_open_alerts_are_closed_after_an_upgrade_and_not_before_they_end(
    bad_day, tick, clock, store_url, webhook, flaky
):
    tick(minutes=11)
    succeed(clock, "source")
    tick()
    assert called_recovered(webhook) == called_recovered(flaky) == {"mended"}
    succeed(clock, *FLOWS)
    tick()
    assert not open_kinds(store_url)
    for receiver in (webhook, flaky):
        assert called_recovered(receiver) >= {"source", "orders", "refunds", "stopped", "broken"}
        assert len({body["group_id"] for body in receiver.bodies}) == 4
        assert_told_once_and_closed(receiver)


def test_failure_that_the_first_release_stored_and_never_judged_is_told(old, tick, clock, webhook):
    clock.now += timedelta(minutes=5)
    old.run("broken", error="bad column")
    clock.now += timedelta(seconds=30)
    upgrade()
    tick()
    assert webhook.told() == [("opened", "run_failure", "broken")]


def test_trouble_after_an_upgrade_is_told_once(tick, clock, webhook):
    upgrade()
    clock.store(past_run("source", clock.now + timedelta(hours=1), error="division by zero"))
    tick()
    tick(minutes=330)
    succeed(clock, *FLOWS)
    tick()
    openings = [(body["kind"], body["cause_subject"]) for body in webhook.bodies if body["event"] == "opened"]
    assert sorted(openings) == [("run_failure", "source"), ("sla_breach", "source"), ("sla_breach", "stopped")]
    assert_told_once_and_closed(webhook)


def test_failed_partition_stays_open_when_its_pipeline_succeeds(tick, clock, webhook):
    upgrade()
    clock.now += timedelta(minutes=5)
    clock.store(asset_run(clock, "sales", "apac", error="division by zero"))
    tick()
    clock.store(asset_run(clock, "sales", "us"))
    tick()
    assert [body["event"] for body in webhook.bodies if body.get("outcome") != "superseded"] == ["opened"]
    clock.store(asset_run(clock, "sales", "apac"))
    tick()
    assert "sales" in called_recovered(webhook)
    assert_told_once_and_closed(webhook)


def test_alert_of_an_asset_that_replaces_its_pipelines_counts_as_told(old, tick, clock, webhook):
    old.run("assets", error="division by zero", orchestrator="dagster", native_id="first")
    read_again = asset_run(clock, "sales", error="division by zero", native_id="first")
    old.tick()
    upgrade()
    clock.store(read_again)
    tick()
    assert webhook.told() == [("opened", "run_failure", "assets")]
    clock.store(asset_run(clock, "sales"))
    tick()
    assert [event for event, _ in webhook.events()] == ["opened", "resolved"]
    assert_told_once_and_closed(webhook)


def test_its_ticker_closes_neither_missing_partitions_nor_a_failed_period(old, tick, store_url, clock, webhook):
    declaration = Declaration(partitions=Partitions("0 * * * *", "UTC"), partitions_within="1m")
    clock.store([PipelineDeclared(PipelineId("hourly"), "airflow", clock.now, declaration)])
    first_end = clock.now.replace(minute=0)
    for hours_back, error in ((3, None), (1, "no"), (0, None)):
        clock.now += timedelta(minutes=2)
        clock.store(past_run("hourly", clock.now, error=error, period_end=first_end - timedelta(hours=hours_back)))
    for _ in range(2):
        tick()
    assert sorted(told[:2] for told in webhook.told() if told[2] == "hourly") == [
        ("opened", "partition_missing"),
        ("opened", "run_failure"),
    ]
    clock.tick()
    still_open = "SELECT kind FROM meta_alerts WHERE subject = 'hourly' AND resolved_at IS NULL ORDER BY kind"
    assert column(store_url, still_open) == ["partition_missing", "run_failure"]


def test_healthy_platform_has_no_alert_and_no_plan_after_the_upgrade(
    first_release_source, tmp_path, store_url, clock, configure, webhook
):
    chain = {"extract": ([], ["raw"]), "clean": (["raw"], ["orders"]), "report": (["orders"], ["totals"])}
    config, start = configure("pipelines: [{pipeline: report, freshness_sla: 26h}]"), clock.now
    with first_release.running(first_release_source, tmp_path / "old_host", config, clock) as old:
        for day in range(6):
            end = clock.now = start + timedelta(days=day)
            for name, (reads, writes) in chain.items():
                run = {"orchestrator": "airflow", "run_type": "scheduled", "period_end": end.isoformat()}
                # One day failed, and was rerun in good time.
                for error in ["timeout", None] if (day, name) == (2, "extract") else [None]:
                    clock.now += timedelta(minutes=10)
                    old.run(name, reads=reads, writes=writes, rows=100, error=error, **run)
            old.tick()
    told = len(webhook.bodies)

    # The next day's runs are not yet due as the new plugin declares the DAGs' catch-up.
    clock.now = end + timedelta(days=1, minutes=5)
    catchup = Declaration(partitions=Partitions("0 0 * * *", "UTC", style="airflow"))
    clock.store([PipelineDeclared(PipelineId(name), "airflow", clock.now, catchup) for name in ("extract", "clean")])

    assert (clock.tick().opened, clock.tick(minutes=1).opened, len(webhook.bodies)) == (0, 0, told)
    assert [cli("repair", name, "--json").json["steps"] for name in chain] == [[], [], []]
    assert cli("status", "--json").json["troubles"] == []
