from contextlib import closing
from datetime import timedelta
from functools import partial

from pipeledger.model.gates import UnrecordedWrite
from pipeledger.monitoring.anomalies import review
from pipeledger.reports.datasets import dataset_statuses
from pipeledger.reports.selection import Selection
from pipeledger.store import tables
from pipeledger.store.database import Store
from pipeledger.store.datasets.expected_loads import expect_anomalies
from tests.support.cli import cli
from tests.support.sql import column
from tests.support.volumes import flagged, gate, write

DAY = timedelta(days=1)
USUAL = [12_000, 12_300, 11_950, 12_100, 11_800, 12_200, 12_050]


def load(clock, *counts, every=DAY, **options):
    clock.store(*(write(clock.now + n * every, rows, **options) for n, rows in enumerate(counts, 1)))
    clock.tick()


def expect_newest(url):
    newest = column(url, "SELECT anomaly_id FROM meta_anomalies ORDER BY observed_at")[-1:]
    with closing(Store(url)) as store:
        store.write(partial(expect_anomalies, anomaly_ids=newest), [tables.anomalies.name])


def state(url, now):
    with closing(Store(url)) as store:
        statuses = store.read(lambda connection: dataset_statuses(connection, Selection(), now))
    return next(one.state for one in statuses if one.dataset_name == "silver.orders")


def test_streak_is_normal_at_once_and_stays_so(store_url, clock, configure):
    configure()
    load(clock, *USUAL * 3, 50, 12_000, 30_000, 60_000)
    again = UnrecordedWrite("load", clock.now, 60_000)
    assert (gate(write=again).verdict, state(store_url, clock.now)) == ("block", "ANOMALY")

    expect_newest(store_url)
    assert (flagged(), gate(write=again).verdict, state(store_url, clock.now)) == ([50], "pass", "OK")
    assert gate().message.endswith("60,000 rows, which was marked as expected.")
    assert "unusual" not in cli("why", "silver.orders").out

    load(clock, 12_000, 31_000, 12_100, 58_000, 12_000, 100_000)
    assert flagged() == [50, 100_000]


def test_expected_load_waives_a_bound_only_for_itself(sqlite_url, clock, configure):
    configure("datasets: [{dataset: silver.orders, min_rows: 1}]")
    load(clock, 0)
    expect_newest(sqlite_url)
    assert gate().verdict == "pass"
    load(clock, 0)
    assert (flagged(), gate().verdict) == ([0], "block")


def test_expected_load_follows_its_name_into_a_merge_and_out_of_it(sqlite_url, clock, configure):
    configure()
    load(clock, 7, table="sales.orders", node="other")
    load(clock, *USUAL, 400)
    expect_newest(sqlite_url)
    keys = []
    for entries in (
        "datasets: [{dataset: sales.orders, aliases: [silver.orders]}]",
        "datasets: [{dataset: sales.orders}]",
    ):
        configure(entries)
        clock.tick(minutes=1)
        assert (flagged(), gate().verdict) == ([], "pass")
        keys += column(sqlite_url, "SELECT dataset_key FROM meta_expected_loads")
    assert len(set(keys)) == 2

    cli("retire", "silver.orders", "--replaced-by", "silver.orders_v2")
    clock.tick(minutes=1)
    assert (flagged(), gate("silver.orders_v2").verdict) == ([], "pass")


def test_tick_that_was_judging_meanwhile_does_not_bring_it_back(sqlite_url, clock, configure, monkeypatch):
    configure()
    load(clock, *USUAL, 400)
    late = write(clock.now - DAY / 2, 12_000), write(clock.now + DAY, 410)
    clock.store(*late)
    with closing(Store(sqlite_url)) as store:
        save = store.write

        def expect_and_save(*arguments):
            expect_newest(sqlite_url)
            return save(*arguments)

        monkeypatch.setattr(store, "write", expect_and_save)
        review.judge_writes(store)
    assert flagged() == []
    clock.tick()
    assert column(sqlite_url, "SELECT is_anomaly FROM meta_volume_checks WHERE row_count < 500") == [False, False]


def test_stored_baselines_give_the_same_verdicts(sqlite_url, clock, configure):
    configure("datasets: [{dataset: silver.orders, min_rows: 100}]")
    load(clock, *[1_000] * 210, 5_000, every=DAY / 8)
    expect_newest(sqlite_url)
    load(clock, *[5_000] * 150, every=DAY / 8)
    assert column(sqlite_url, "SELECT count(*) FROM meta_baselines") == [1]
    load(clock, 1_000, 50, 20_000, every=DAY / 8)
    assert flagged() == [50, 20_000]
