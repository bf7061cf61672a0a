"""The writes that a gated write may have been built from, and that the sensor may not have recorded yet.

Without them, a gate would block the very run that repairs its input.
"""

from collections.abc import Sequence
from functools import cache

import dagster as dg

from pipeledger.model.gates import RecentWrite
from pipeledger_dagster import storage
from pipeledger_dagster.asset_events import output_of
from pipeledger_dagster.catalog import RepoCatalog
from pipeledger_dagster.metadata import dataset_of
from pipeledger_dagster.steps import time_of

# The sensor is seldom more than a minute behind.
_RECENT_SECONDS = 900
_MOST_ASSETS, _MOST_WRITES = 100, 200


def recent_writes(
    context: dg.AssetCheckExecutionContext, key: dg.AssetKey, own: Sequence[dg.EventLogRecord]
) -> tuple[RecentWrite, ...]:
    """Return the gated asset's `own` materializations, and the recent ones upstream of those."""
    instance, catalog = (
        context.instance,
        RepoCatalog(assets=storage.asset_nodes(context.job_def.asset_layer.asset_graph)),
    )
    since = min((record.timestamp for record in own), default=0.0) - _RECENT_SECONDS

    @cache
    def step_starts(run_id: str) -> dict[str | None, float]:
        starts = storage.run_events(instance, run_id, [dg.DagsterEventType.STEP_START]) if run_id else ()
        return {start.event_log_entry.step_key: start.timestamp for start in starts}

    found, assets = [], [key]
    for asset in assets:
        is_gated, recent = asset == key, dg.AssetRecordsFilter(asset, after_timestamp=since)
        for record in own if is_gated else storage.newest_events(instance.fetch_materializations, recent, _MOST_WRITES):
            output, at = output_of(record, catalog), time_of(record.timestamp)
            started = step_starts(record.run_id).get(record.event_log_entry.step_key, record.timestamp)
            dataset = None if is_gated else dataset_of(asset)
            found.append(RecentWrite(dataset, at, time_of(started), output.partition, output.period_end))
            parents = catalog.parents_of(asset) | {
                dg.AssetKey.from_user_string(one.name) for one in output.inputs or ()
            }
            assets += sorted(parents.difference(assets), key=str)[: _MOST_ASSETS - len(assets)]
    return tuple(found)
