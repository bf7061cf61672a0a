from datetime import timedelta

import pytest

from pipeledger.model.datasets import dataset_named
from pipeledger.model.events import Detail, Output
from tests.support.past_runs import flow, past_run
from tests.support.sql import column

URI = "oracle://db/erp/hr/staff"
PROVIDERS_WRITE = Detail(outputs=(Output(dataset_named("oracle://db:1521", "erp.HR.STAFF")),))


@pytest.mark.parametrize("step", [1, -1])
def test_asset_and_the_providers_table_are_one_dataset_in_either_order(ledger, store_url, clock, step):
    runs = [
        past_run("load", clock.now, detail=PROVIDERS_WRITE),
        past_run("report", clock.now, detail=flow([URI], ["x"])),
    ]
    for run in runs[::step]:
        clock.store(run)
    assert sorted(column(store_url, "SELECT dataset_name FROM meta_datasets")) == ["erp.HR.STAFF", "x"]
    assert [one.name for one in ledger.downstream(URI)] == ["x"]


def test_sla_on_the_uri_is_refreshed_by_the_providers_write(clock, configure, webhook):
    configure(f"datasets: [{{dataset: '{URI}', freshness_sla: 6h}}]")
    clock.tick()
    clock.store(past_run("load", clock.now + timedelta(hours=5), detail=PROVIDERS_WRITE))
    assert (clock.tick(hours=5).slas, webhook.events()) == (1, [])
    clock.tick(hours=2)
    assert webhook.events() == [("opened", "erp.HR.STAFF")]
