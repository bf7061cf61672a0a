"""An observation refreshes an SLA when it finds a new data version."""

from datetime import UTC, datetime

import dagster as dg
import pytest

from pipeledger import Ledger


def read_version(context):
    return dg.DataVersion(context.run.tags["version"])


@pytest.mark.parametrize("is_runless", [False, True])
def test_only_a_new_data_version_refreshes_a_source(any_storage, is_runless):
    instance = any_storage.instance
    feed = dg.observable_source_asset(name="feed", tags={"pipeledger/sla": "1h"})(read_version)
    any_storage.define(assets=[feed])

    def observe(version):
        if is_runless:
            instance.report_runless_asset_event(dg.AssetObservation("feed", tags={"dagster/data_version": version}))
        else:
            any_storage.run(assets=["feed"], tags={"version": version})
        return datetime.fromtimestamp(instance.fetch_observations(feed.key, 1).records[0].timestamp, UTC)

    def refreshed_at():
        any_storage.catch_up()
        with Ledger() as ledger:
            return ledger.freshness()[0].last_success_at

    first, _ = observe("1"), observe("1")
    assert refreshed_at() == first
    second = observe("2")
    instance.report_runless_asset_event(dg.AssetObservation("feed", metadata={"files": 3}))
    observe("2")
    assert refreshed_at() == second
