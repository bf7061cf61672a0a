"""A dataset that the real first release stored under a masked name keeps its history."""

from datetime import timedelta

import pytest

from tests.support import first_release
from tests.support.cli import cli
from tests.support.past_runs import flow, past_run
from tests.support.sql import column, query

pytestmark = pytest.mark.slow

#: Each name as it is reported, and as it is now shown.
NAMES = {
    "events/token_type=erc20": "events/token_type=erc20",
    "events/token_type=erc721": "events/token_type=erc721",
    "s3://lake/web/cookie_consent=true/day=1": "web/cookie_consent=true/day=1",
    "api/token_id=7/password=made-up": "api/token_id=7/password=***",
}
UPGRADE, MIXED = ("old", "old", "new"), ("new", "old", "new")


@pytest.mark.parametrize("order", [UPGRADE, pytest.param(MIXED, marks=pytest.mark.matrix)], ids="-".join)
def test_masked_and_clear_names_are_one_dataset(order, first_release_source, tmp_path, store_url, clock, write_config):
    config = write_config("datasets: [{dataset: events/token_type=erc20, freshness_sla: 6h}]")
    details = {"reads": ["raw"], "writes": list(NAMES), "partition": "token_id=7", "rows": 5}

    def run_new(native_id):
        detail = flow(details["reads"], NAMES, partition=details["partition"], rows=details["rows"])
        clock.store(past_run("load", clock.now, minutes=1, native_id=native_id, detail=detail))

    with first_release.running(first_release_source, tmp_path / "old_host", config, clock) as old:
        old.run("first")
        for number, release in enumerate(order):
            clock.now += timedelta(hours=1)
            if release == "new":
                run_new(str(number))
            else:
                old.run("load", native_id=str(number), **details)
    # The second run is reported again, as when a file of events is read twice.
    clock.now -= timedelta(hours=1)
    run_new("1")

    assert len(column(store_url, "SELECT name_key FROM meta_dataset_names WHERE is_reported")) == 2 * len(NAMES) + 1
    writes = query(store_url, "SELECT dataset_name, count(*) AS n FROM meta_dataset_metrics GROUP BY dataset_name")
    assert {row["dataset_name"].partition("~")[0]: row["n"] for row in writes} == dict.fromkeys(NAMES.values(), 3)
    totals = column(store_url, "SELECT rows_processed FROM meta_node_runs WHERE pipeline_name = 'load'")
    assert totals == [5 * len(NAMES)] * 3
    edges = column(store_url, "SELECT downstream_name FROM meta_lineage_edges")
    assert sorted(edges) == sorted(row["dataset_name"] for row in writes)
    assert clock.tick(hours=2).slas == 1
    assert cli("verify").code == 0
