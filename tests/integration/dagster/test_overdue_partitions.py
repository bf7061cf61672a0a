"""An asset's missing partitions are alerted only if its code gives them a time to be due."""

from datetime import UTC, datetime, timedelta

import dagster as dg

from pipeledger import Ledger


def test_region_that_a_real_asset_lacks_is_alerted_only_with_the_tag(deployment, configure, webhook):
    configure()
    days = [str(datetime.now(UTC).date() - timedelta(days=back)) for back in (3, 2, 1)]
    partitions = dg.MultiPartitionsDefinition(
        {"date": dg.DailyPartitionsDefinition(days[0], days[2]), "region": dg.StaticPartitionsDefinition(["eu", "us"])}
    )
    tags = {"orders": {"pipeledger/partitions_within": "6h"}, "untagged": {}}
    deployment.define(
        assets=[dg.asset(name=name, tags=tags[name], partitions_def=partitions)(lambda: None) for name in tags]
    )
    for key in (f"{days[0]}|eu", f"{days[0]}|us", f"{days[1]}|us"):
        deployment.run(partition_key=key)
    deployment.catch_up()
    with Ledger() as ledger:
        ledger.tick()
    assert [(body["subject"], body["partitions"]) for body in webhook.bodies] == [("orders", [f"{days[1]}|eu"])]
