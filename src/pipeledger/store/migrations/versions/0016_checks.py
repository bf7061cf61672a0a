"""The results of data checks, the assets that runs failed to make, and a run's partition and coming retry."""

from typing import Any

from alembic import op
from sqlalchemy import Boolean, Column, Index, Text

from pipeledger.store.types import Id, Timestamp, Word

revision = "0016"
down_revision = "0015"


def _dataset() -> "list[Column[Any]]":
    return [
        Column("dataset_key", Id, nullable=False),
        Column("name_key", Id, nullable=False),
        Column("environment", Text, nullable=False),
        Column("namespace", Text, nullable=False),
        Column("dataset_name", Text, nullable=False),
        Column("project", Text, nullable=False),
    ]


def upgrade(schema: str | None) -> None:
    op.create_table(
        "meta_checks",
        Column("check_id", Id, primary_key=True),
        *_dataset(),
        Column("check_name", Text, nullable=False),
        Column("partition", Text),
        Column("passed", Boolean, nullable=False),
        Column("severity", Word, nullable=False),
        Column("detail", Text),
        Column("checked_at", Timestamp, nullable=False),
        Column("run_id", Id, nullable=False),
        Column("node_id", Id, nullable=False),
        Column("node_name", Text, nullable=False),
        Column("pipeline_key", Id, nullable=False),
        Column("created_at", Timestamp, nullable=False),
        Column("is_open", Boolean, nullable=False),
        Index("ix_meta_checks_dataset_time", "dataset_key", "checked_at"),
        Index("ix_meta_checks_node", "node_id"),
        Index("ix_meta_checks_open", "is_open"),
        schema=schema,
    )
    op.create_table(
        "meta_asset_failures",
        Column("asset_failure_id", Id, primary_key=True),
        *_dataset(),
        Column("partition", Text),
        Column("period_end", Timestamp),
        Column("run_id", Id, nullable=False),
        Column("node_name", Text),
        Column("pipeline_key", Id, nullable=False),
        Column("failed_at", Timestamp, nullable=False),
        Column("created_at", Timestamp, nullable=False),
        Column("is_open", Boolean, nullable=False),
        Index("ix_meta_asset_failures_dataset_time", "dataset_key", "failed_at"),
        Index("ix_meta_asset_failures_open", "is_open"),
        Index("ix_meta_asset_failures_run", "run_id"),
        schema=schema,
    )
    op.add_column("meta_pipeline_runs", Column("partition", Text), schema=schema)
    op.add_column("meta_pipeline_runs", Column("will_retry", Boolean), schema=schema)
    op.add_column("meta_dataset_listings", Column("checks_json", Text), schema=schema)
