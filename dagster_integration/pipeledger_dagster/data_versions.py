"""Finds the observations that saw new data. Observing the same data version again refreshes nothing."""

from collections.abc import Iterable

import dagster as dg

from pipeledger_dagster import storage

VERSION_TAG = "dagster/data_version"
# Observations with no version may lie between two that have one.
_LOOK_BACK = 20


def new_versions(instance: dg.DagsterInstance, records: Iterable[dg.EventLogRecord]) -> frozenset[int]:
    """Return the storage ids of the observations whose data version differs from the one before."""
    return frozenset(
        record.storage_id
        for record in records
        if (version := _version_in(record)) and version != _version_before(instance, record)
    )


def _version_in(record: dg.EventLogRecord) -> str | None:
    return record.asset_observation.tags.get(VERSION_TAG) if record.asset_observation else None


def _version_before(instance: dg.DagsterInstance, record: dg.EventLogRecord) -> str | None:
    assert record.asset_observation is not None
    key, partition = record.asset_observation.asset_key, record.asset_observation.partition
    # On SQLite, the ids in a run's log are not those of the asset's. Times are rounded, so they are compared here too.
    earlier = dg.AssetRecordsFilter(
        key, asset_partitions=[partition] if partition else None, before_timestamp=record.timestamp
    )
    found = storage.newest_events(instance.fetch_observations, earlier, _LOOK_BACK)
    return next(filter(None, (_version_in(one) for one in found if one.timestamp < record.timestamp)), None)
