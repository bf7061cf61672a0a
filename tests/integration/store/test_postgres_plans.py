"""PostgreSQL plans by its statistics, which are missing or out of date just when a large run arrives."""

from datetime import timedelta
from functools import partial

import pytest

from tests.support.mapped_runs import CONFIG, SHAPES, MappedRun
from tests.support.past_runs import ago, flow, past_run, store
from tests.support.sql import column, query
from tests.support.work import postgres_rows

SIZE = 1_500


@pytest.fixture(params=["no statistics", "statistics of other runs"])
def url(request, postgres):
    url = postgres.create_database()
    store(past_run("first", ago(days=9)), url=url)
    names = column(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    query(url, "; ".join(f'ALTER TABLE "{name}" SET (autovacuum_enabled = false)' for name in names))
    if request.param != "no statistics":
        store(*(past_run(f"job_{n % 10}", ago(hours=n), detail=flow([], [f"t{n % 10}"])) for n in range(400)), url=url)
        query(url, "ANALYZE")
    return url


def most_rows_read(url, *events):
    """Return the most that a statement reads for one more event, before and after the statistics catch up."""
    most = []
    for one in events:
        most.append(max(postgres_rows(partial(store, one, url=url)).values()))
        query(url, "ANALYZE")
    return most


@pytest.mark.parametrize("name", ["one table", "after the run's end"])
def test_one_more_instance_does_not_read_the_others(url, write_config, name):
    write_config(CONFIG)
    run = MappedRun("orders", SHAPES[name], ago(hours=1))
    store(run.opening(), map(run.instance, range(SIZE)), url=url)
    assert all(0 < rows < SIZE / 2 for rows in most_rows_read(url, [run.instance(SIZE)], [run.instance(SIZE + 1)]))


def test_one_more_run_does_not_read_the_others(url, write_config):
    write_config(CONFIG)
    ends = [ago(days=8) + number * timedelta(minutes=5) for number in range(SIZE + 2)]
    detail = flow(["raw"], ["gold.orders"], rows=100)
    runs = [past_run("feed", at, detail=detail, run_type="scheduled", period_end=at) for at in ends]
    store(*runs[:SIZE], url=url)
    assert all(0 < rows < SIZE / 2 for rows in most_rows_read(url, *runs[SIZE:]))
