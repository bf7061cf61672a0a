"""The partition, or the range of partitions, that a run is for."""

import dagster as dg


def range_of(run: dg.DagsterRun) -> tuple[str | None, str | None]:
    """Return the first and the last partition of a run that was asked for a range."""
    return run.tags.get("dagster/asset_partition_range_start"), run.tags.get("dagster/asset_partition_range_end")


def is_range(run: dg.DagsterRun) -> bool:
    first, last = range_of(run)
    return first != last


def partition_of(run: dg.DagsterRun) -> str | None:
    """Return None for a run of many partitions, or of none."""
    partition = None if is_range(run) else run.tags.get("dagster/partition") or range_of(run)[1]
    return partition and str(partition)
