"""The partitions that failed runs only skipped."""

from alembic import op
from sqlalchemy import Column, Index, Text

from pipeledger.store.types import Id, Timestamp

revision = "0033"
down_revision = "0032"


def upgrade(schema: str | None) -> None:
    op.create_table(
        "meta_asset_skips",
        Column("asset_skip_id", Id, primary_key=True),
        *(Column(name, Id, nullable=False) for name in ("dataset_key", "name_key", "run_id", "pipeline_key")),
        *(Column(name, Text, nullable=False) for name in ("environment", "namespace", "dataset_name", "project")),
        Column("partition", Text),
        Column("period_end", Timestamp),
        *(Column(name, Timestamp, nullable=False) for name in ("skipped_at", "created_at")),
        Index("ix_meta_asset_skips_dataset_time", "dataset_key", "skipped_at"),
        schema=schema,
    )
