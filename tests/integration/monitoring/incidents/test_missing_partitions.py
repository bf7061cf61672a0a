"""The `partition_missing` alert: when it opens, what it names, and how it ends."""

from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from functools import partial

import pytest

from pipeledger.model.datasets import parse_dataset
from pipeledger.model.declarations import Declaration
from pipeledger.model.events import DatasetDeclared, Output
from pipeledger.model.partitions import Partitions
from pipeledger.monitoring.causes.gaps import check_partitions
from pipeledger.store.database import Store
from pipeledger.store.incidents import partition_checks
from tests.support.cli import cli
from tests.support.daily_runs import end_of
from tests.support.past_runs import flow, open_channel, past_run, store
from tests.support.sql import column

DAILY = "datasets: [{dataset: orders, partitions: {every: 1d, within: 6h}}]"
REGIONS = DAILY.replace("6h", "6h, by: {region: [eu, us]}")
OPENED, RESOLVED = ((event, "partition_missing", "orders") for event in ("opened", "resolved"))


def open_texts(url):
    return column(url, "SELECT message FROM meta_alerts WHERE resolved_at IS NULL AND kind = 'partition_missing'")


def test_overdue_days_are_one_alert_that_recovers_with_the_last_of_them(store_url, configure, loads, webhook):
    configure(f"{DAILY}\npipelines: [{{pipeline: load, owner: ingest}}]")
    for day in (3, 6, 8):
        loads.run(day)
    loads.tick()
    (body,) = webhook.bodies
    assert body["message"] == (
        "orders is missing 3 partitions: 2026-08-04 to 2026-08-05, 2026-08-07. "
        "The first was due at 2026-08-05 06:00:00 UTC. To repair: pipeledger repair --incident 1"
    )
    assert (body["partitions"], body["owner"]) == (["2026-08-04", "2026-08-05", "2026-08-07"], "ingest")
    assert "2026-08-04 to 2026-08-05" in cli("why", "orders").words
    assert "partition_missing" in cli("alerts", "explain", "orders").words
    loads.run(4)
    loads.run(7)
    loads.tick()
    assert open_texts(store_url) == [
        "orders is missing the partition 2026-08-05. It was due at 2026-08-06 06:00:00 UTC."
    ]
    loads.run(5)
    loads.tick()
    assert webhook.told() == [OPENED, RESOLVED]
    assert webhook.bodies[1]["outcome"] == "recovered"
    assert webhook.bodies[1]["message"] == "orders now has 3 partitions: 2026-08-04 to 2026-08-05, 2026-08-07."


def test_it_opens_only_once_the_wait_is_over(sqlite_url, configure, loads, clock, webhook):
    configure(DAILY)
    loads.run(3)
    clock.tick(end_of(4), hours=6)
    assert webhook.told() == []
    clock.tick(seconds=1)
    assert webhook.told() == [OPENED]
    clock.tick(minutes=-2)  # a ticker whose clock is behind
    assert (webhook.told(), len(open_texts(sqlite_url))) == ([OPENED], 1)


@pytest.mark.parametrize("partitions", ["{every: 1d}", "{by: {region: [eu, us]}, within: 1h}"])
def test_gaps_page_nobody_without_a_wait_or_without_periods(sqlite_url, configure, loads, webhook, partitions):
    configure(f"datasets: [{{dataset: orders, partitions: {partitions}}}]")
    loads.run(3, region="eu")
    loads.run(6, region="eu")
    loads.tick(9)
    assert webhook.told() == []


def test_days_off_and_the_time_before_the_first_partition_are_not_expected(sqlite_url, configure, loads, webhook):
    configure(DAILY.replace("orders,", "orders, calendar: office,") + "\ncalendars: {office: {}}")
    loads.tick(4)
    for day in (6, 7, 10):
        loads.run(day)
        loads.tick(day)
    assert webhook.told() == []
    loads.run(4)
    loads.tick()
    assert webhook.bodies[0]["partitions"] == ["2026-08-05"]


def test_region_is_named_while_the_other_keeps_writing(store_url, configure, loads, webhook):
    configure(REGIONS)
    loads.run(3, region="eu")
    for day in (3, 4, 5):
        loads.run(day, region="us")
    loads.tick(5)
    (body,) = webhook.bodies
    assert "missing 2 partitions: region=eu 2026-08-04 to 2026-08-05." in body["message"]
    assert body["partitions"] == ["2026-08-04/region=eu", "2026-08-05/region=eu"]


def test_pipeline_has_the_regions_that_its_runs_wrote(store_url, configure, loads, webhook):
    configure(REGIONS.replace("datasets: [{dataset: orders", "pipelines: [{pipeline: load"))
    for day, region in ((3, "eu"), (3, "us"), (4, "us"), (5, None)):
        loads.run(day, region=region)
    loads.tick(5)
    assert [(body["subject"], body["partitions"]) for body in webhook.bodies] == [("load", ["2026-08-04/region=eu"])]
    assert "1 pipeline: 1 missing" in cli("status").words


def test_it_expires_if_one_of_its_days_was_never_written(sqlite_url, configure, loads, webhook):
    configure(DAILY.replace("6h", "6h, look_back: 3d"))
    loads.run(3)
    loads.tick(5)
    for day in (6, 7):
        loads.run(day)
        loads.tick(day)
    assert "the partition 2026-08-05." in open_texts(sqlite_url)[0]
    loads.run(5)
    loads.tick()
    assert (webhook.told()[-1], webhook.bodies[-1]["outcome"]) == (RESOLVED, "expired")
    assert "never got the partition 2026-08-04" in webhook.bodies[-1]["message"]


@pytest.mark.parametrize(
    "edited",
    ["", DAILY.replace(", within: 6h", ""), REGIONS.replace("eu, us", "us")],
    ids=["gone", "no wait", "region"],
)
def test_it_is_retired_with_its_declaration(sqlite_url, configure, loads, webhook, edited):
    configure(REGIONS)
    for day, region in ((3, None), (4, "us")):
        loads.run(day, region=region)
    loads.tick(4)
    configure(edited)
    loads.tick()
    assert [body["outcome"] for body in webhook.bodies] == [None, "retired"]


def test_failed_day_has_only_its_failure_alert_also_after_that_expires(store_url, configure, loads, webhook):
    configure(DAILY)
    for day in range(3, 13):
        loads.run(day, error="no" if day == 4 else None)
        loads.tick(day)
    assert [(body["kind"], body["outcome"]) for body in webhook.bodies] == [
        ("run_failure", None),
        ("run_failure", "expired"),
    ]


def test_missing_day_whose_rerun_fails_is_well_only_when_it_is_written(sqlite_url, configure, loads, webhook):
    configure(DAILY)
    loads.run(3)
    loads.tick(4)
    loads.run(4, error="no")
    loads.tick()
    assert (open_texts(sqlite_url), webhook.told()) == ([], [OPENED])
    loads.run(4)
    loads.tick()
    assert [body["outcome"] for body in webhook.bodies] == [None, "recovered"]


def test_closing_gives_up_the_present_days_and_a_later_one_is_news(store_url, configure, loads, webhook):
    configure(DAILY)
    for day in (3, 6):
        loads.run(day)
    loads.tick(6)
    assert cli("incident", "close", "1", "--by", "ann").code == 0
    loads.run(5)
    loads.tick()
    assert [body["outcome"] for body in webhook.bodies] == [None, "closed_by_hand"]
    assert "2026-08-04" in cli("why", "orders").words
    loads.tick(7)
    loads.run(7)
    loads.tick()
    loads.tick()
    later = [(body["incident"], body["partitions"], body["outcome"]) for body in webhook.bodies[2:]]
    assert later == [(2, ["2026-08-07"], None), (2, ["2026-08-07"], "recovered")]


def test_old_hole_hides_neither_a_new_stop_nor_a_new_failure(sqlite_url, configure, loads, webhook):
    configure(DAILY.replace("datasets: [{dataset: orders", "pipelines: [{pipeline: load"))
    for day in (3, 5, 6):
        loads.run(day)
        loads.tick(day)
    loads.wait_for(7, hours=7)
    loads.run(7, "other", error="no")
    with open_channel() as channel:
        channel.backend.alert_failures()  # a review between ticks, which opens no alert for lateness
    loads.tick(7)
    loads.tick(8)
    opened = [(body["incident"], body["partitions"]) for body in webhook.bodies if body["event"] == "opened"]
    assert opened == [(1, ["2026-08-04"]), (2, []), (3, ["2026-08-04", "2026-08-07"])]
    loads.run(9)
    loads.tick(9)
    loads.run(10, error="no")
    loads.tick()
    assert (webhook.bodies[-1]["kind"], webhook.bodies[-1]["incident"]) == ("run_failure", 4)


def test_it_waits_after_an_outage_and_for_a_mute(sqlite_url, configure, loads, clock, webhook, monkeypatch):
    configure(DAILY, "source_silent_after: none")
    loads.run(3)
    with open_channel() as channel:
        channel.backend.check_in("airflow", None)
    clock.tick()
    monkeypatch.setattr("pipeledger.monitoring.slas.outages.SUSPICIOUS_GAP", timedelta(hours=12))
    assert clock.tick(end_of(4), hours=7).is_waiting
    assert open_texts(sqlite_url) == []
    cli("mute", "orders", "--for", "1h")
    clock.tick(minutes=6)
    assert (len(open_texts(sqlite_url)), webhook.told()) == (1, [])
    clock.tick(hours=1)
    assert webhook.told() == [OPENED]


def test_run_that_is_corrected_after_its_period_was_checked_leaves_a_gap(store_url, configure, loads, webhook):
    configure(f"{DAILY}\npipelines: [{{pipeline: load, partitions: {{every: 1d, within: 6h}}}}]")
    loads.run(3)
    loads.wait_for(4)
    run = past_run("load", loads.clock.now, detail=flow(outputs=["orders"]), period_end=end_of(4))
    store(run)
    loads.run(5)
    loads.tick(5)
    store([replace(run[-1], period_end=end_of(3), reported_at=loads.clock.now)])
    loads.tick()
    assert sorted(text.partition(".")[0] for text in open_texts(store_url)) == [
        f"{name} is missing the partition 2026-08-04" for name in ("load", "orders")
    ]
    assert column(store_url, "SELECT count(*) FROM meta_partition_changes") == [0]


def test_merged_names_fill_each_others_gaps_and_bring_their_own(store_url, configure, loads, webhook):
    configure(DAILY)
    for day, name in ((3, "legacy"), (5, "orders"), (6, "legacy"), (7, "orders")):
        loads.run(day, writes=[name])
    loads.tick(7)
    assert webhook.bodies[0]["partitions"] == ["2026-08-06"]
    configure(DAILY.replace("orders,", "orders, aliases: [legacy],"))
    loads.tick()
    assert [text.partition(".")[0] for text in open_texts(store_url)] == ["orders is missing the partition 2026-08-04"]


def test_writes_that_cleanup_deleted_are_not_missed(store_url, configure, loads, webhook):
    text = f"{DAILY}\nsystem: {{retention_days: {{metrics: 3}}}}"
    configure(text)
    for day in range(3, 11):
        loads.run(day, error="no" if day == 3 else None)
        loads.tick(day)
    assert cli("cleanup").code == 0
    assert column(store_url, "SELECT count(*) FROM meta_dataset_metrics")[0] < 7
    configure(text.replace("6h", "5h"))
    loads.tick()
    assert webhook.events("partition_missing") == []


def test_dagster_partition_counts_by_its_key_and_a_failed_one_is_not_missing(store_url, configure, clock, webhook):
    configure()
    partitions = Partitions("0 0 * * *", "UTC", (("region", ("eu", "us")),), "dagster", "%Y-%m-%d")
    declaration = Declaration(partitions=partitions, partitions_within="6h")
    store([DatasetDeclared(parse_dataset("sales"), "dagster", clock.now, declaration)])
    clock.now = end_of(5) + timedelta(hours=7)
    failed = Output(parse_dataset("sales"), partition="2026-08-05|eu", period_end=end_of(5))
    runs = [past_run("assets", clock.now, error="no", failed_outputs=(("load", failed),))]
    for key, end in (("03|eu", end_of(3)), ("03|us", end_of(3)), ("04|us", None), ("05|us", end_of(9))):
        runs.append(
            past_run("assets", clock.now, detail=flow(outputs=["sales"], partition=f"2026-08-{key}", period_end=end))
        )
    store([replace(event, run=replace(event.run, orchestrator="dagster")) for run in runs for event in run])
    clock.tick()
    assert [text.partition(". ")[0] for text in open_texts(store_url)] == [
        "sales is missing the partition region=eu 2026-08-04"
    ]


def test_check_on_an_older_snapshot_is_not_stored_over_a_newer_one(store_url, configure, loads, clock, monkeypatch):
    configure(DAILY)
    loads.run(5)
    loads.tick(5)
    loads.run(6)
    loads.wait_for(6, hours=7)
    save = partition_checks.save_checks
    with closing(Store(store_url)) as stored, monkeypatch.context() as patch:
        held = []
        patch.setattr(partition_checks, "save_checks", lambda results, _: held.append(results))
        check_partitions(stored, clock.now)
        patch.undo()
        loads.run(3)
        loads.tick()
        stored.write(partial(save, *held))
    loads.tick()
    assert column(store_url, "SELECT count(*) FROM meta_partition_checks WHERE unwritten_json IS NOT NULL") == [1]


def test_digest_names_it_while_it_is_open(sqlite_url, write_config, loads, chat):
    write_config(f"{DAILY}\nalerts: {{routes: [{{to: '{chat.to}', digest: '09:00'}}]}}")
    loads.run(3)
    loads.tick(4)
    loads.tick(4, hours=9)
    assert chat.titles()[0].endswith("Partitions missing: orders")
    assert "#1 orders: Partitions missing, error" in chat.texts()[-1]
