import random
from datetime import timedelta

import pytest

from pipeledger import Ledger
from tests.support.cli import cli
from tests.support.clock import at
from tests.support.openlineage import event, table
from tests.support.server import Server
from tests.support.sql import column

DROP = {"lifecycleStateChange": {"lifecycleStateChange": "DROP"}}


def step(job, day, minute, source, target):
    """Return the event of a job that copies one table's amount to another, or with no source drops it."""
    field = {"namespace": "postgres://db:5432", "name": source, "field": "AMOUNT"}
    facets = {"columnLineage": {"fields": {"amount": {"inputFields": [field]}}}} if source else DROP
    made = event("COMPLETE", 0, job, f"{job} {day}", None, [table(source)] * bool(source), [table(target, **facets)])
    return made | {"eventTime": (at("2026-08-01") + timedelta(days=day, minutes=minute)).isoformat()}


def night(day, source="raw", stamp=None, suffix=""):
    first, second = (f"{name}_{day if stamp is None else stamp}" for name in ("stage", "clean"))
    jobs = [("land", source, first), ("clean", first, second), ("merge", second, "mart")]
    jobs += [("drop stage", None, first), ("drop clean", None, second)]
    return [step(job + suffix, day, minute, *tables) for minute, (job, *tables) in enumerate(jobs)]


def listed(url):
    return sorted(column(url, "SELECT dataset_name FROM vw_table_freshness"))


def names(datasets):
    return [(one.name, one.depth) for one in datasets]


@pytest.mark.parametrize("are_jobs_dated", [False, True])
def test_dropped_tables_leave_the_lists_and_lineage_leads_through_them(ledger, store_url, are_jobs_dated):
    events = [one for day in range(3) for one in night(day, suffix=str(day) * are_jobs_dated)]
    for one in random.Random(1).sample(events, len(events)):
        ledger.ingest(one)
    assert listed(store_url) == ["mart", "raw"]
    assert (names(ledger.upstream("mart")), names(ledger.downstream("raw"))) == ([("raw", 1)], [("mart", 1)])
    assert names(ledger.column_lineage("mart", "amount")) == [("raw", 1)]
    assert names(ledger.column_lineage("raw", "amount", downstream=True)) == [("mart", 1)]
    assert cli("lineage", "mart").out.count("raw") == 1
    assert names(ledger.upstream("clean_0")) == [("raw", 1)]

    # The next night has begun, so the edge into the last staging table has expired.
    ledger.ingest(night(3)[0])
    assert listed(store_url) == ["mart", "raw", "stage_3"]
    assert names(ledger.upstream("mart")) == [("raw", 1)]
    assert names(ledger.downstream("raw")) == [("mart", 1), ("stage_3", 1)]
    ledger.ingest(step("restore", 4, 0, "raw", "stage_0"))
    assert "stage_0" in listed(store_url)


def test_table_that_is_made_each_night_under_one_name_forgets_its_former_source(ledger):
    ledger.ingest([*night(0, "old", stamp=""), *night(1, "new", stamp="")])
    assert (names(ledger.upstream("mart")), ledger.downstream("old")) == ([("new", 1)], [])


def test_dropped_table_stays_if_it_has_an_sla_or_an_entry(store_url, clock, configure, webhook):
    configure(
        "datasets: [{dataset: stage_0, freshness_sla: 1h}, {dataset: clean_0, owner: a}, "
        "{match: {name: '*'}, owner: b}]"
    )
    with Ledger() as ledger:
        ledger.ingest([*night(0), *night(1)])
    clock.tick()
    assert listed(store_url) == ["clean_0", "mart", "raw", "stage_0"]
    assert webhook.told() == [("opened", "sla_breach", "stage_0")]


def test_cleanup_does_not_bring_a_dropped_table_back(store_url, clock, configure):
    configure("system: {retention_days: {metrics: 30}}")
    with Ledger() as ledger:
        ledger.ingest(night(0))
    clock.tick("2026-12-01")
    assert (cli("cleanup").code, listed(store_url)) == (0, ["mart", "raw"])


@pytest.mark.slow
def test_pages_leave_it_out_and_its_own_page_says_that_it_was_dropped(sqlite_url):
    with Ledger() as ledger:
        ledger.ingest(night(0))
    (key,) = column(sqlite_url, "SELECT dataset_key FROM meta_datasets WHERE dataset_name = 'stage_0'")
    with Server() as server:
        for path in ("/", "/datasets", "/search?q=_0", "/lineage", "/api/v1/datasets", "/api/v1/status", "/metrics"):
            answer = server.client.get(path)
            assert (path, answer.status_code, "stage_0" in answer.text) == (path, 200, False)
        assert "Dropped" in server.client.get(f"/datasets/{key}").text
        assert "mart" in server.client.get(f"/lineage?dataset={key}").text
