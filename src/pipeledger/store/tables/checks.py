"""The results of data checks, and the assets that runs failed to make.

A row that says something is wrong is inserted with `is_open`. The tick clears that once the row is outdated.
"""

from typing import Any

from sqlalchemy import Boolean, Column, Index, Table, Text

from pipeledger.store.tables.columns import key, metadata, optional, required
from pipeledger.store.types import Id, Timestamp, Word


def _dataset() -> "list[Column[Any]]":
    """Return the columns for the dataset. `name_key` is the name that was reported, which may come to mean another."""
    return [
        *required(Id, "dataset_key", "name_key"),
        *required(Text, "environment", "namespace", "dataset_name", "project"),
    ]


checks = Table(
    "meta_checks",
    metadata,
    key("check_id"),
    *_dataset(),
    *required(Text, "check_name"),
    *optional(Text, "partition"),
    *required(Boolean, "passed"),
    *required(Word, "severity"),
    *optional(Text, "detail"),
    *required(Timestamp, "checked_at"),
    *required(Id, "run_id", "node_id"),
    *required(Text, "node_name"),
    *required(Id, "pipeline_key"),
    *required(Timestamp, "created_at"),
    *required(Boolean, "is_open"),
    # A tick has seen a code location define this check, so its absence from all of them means that it was removed.
    *optional(Boolean, "was_listed"),
    # A name has no length limit, so `check_name` cannot be part of an index.
    Index("ix_meta_checks_dataset_time", "dataset_key", "checked_at"),
    Index("ix_meta_checks_open", "is_open"),
    Index("ix_meta_checks_passed", "passed", "checked_at"),
    Index("ix_meta_checks_node", "node_id"),
)

asset_failures = Table(
    "meta_asset_failures",
    metadata,
    key("asset_failure_id"),
    *_dataset(),
    *optional(Text, "partition"),
    *optional(Timestamp, "period_end"),
    *required(Id, "run_id"),
    # NULL if the run failed with no failed step.
    *optional(Text, "node_name"),
    *required(Id, "pipeline_key"),
    *required(Timestamp, "failed_at", "created_at"),
    *required(Boolean, "is_open"),
    # Set where an attempt reported it, and not the run's record: that attempt, and its row of meta_failures.
    *optional(Id, "node_id", "failure_id"),
    Index("ix_meta_asset_failures_node", "node_id"),
    Index("ix_meta_asset_failures_dataset_time", "dataset_key", "failed_at"),
    Index("ix_meta_asset_failures_time", "failed_at"),
    Index("ix_meta_asset_failures_open", "is_open"),
    Index("ix_meta_asset_failures_run", "run_id"),
)

#: The partitions that a failed run was to write and never got to. Dagster counts them as failed. They open no alert.
asset_skips = Table(
    "meta_asset_skips",
    metadata,
    key("asset_skip_id"),
    *_dataset(),
    *required(Id, "run_id", "pipeline_key"),
    *optional(Text, "partition"),
    *optional(Timestamp, "period_end"),
    *required(Timestamp, "skipped_at", "created_at"),
    Index("ix_meta_asset_skips_dataset_time", "dataset_key", "skipped_at"),
)
