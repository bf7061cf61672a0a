"""The stored state of each anomaly baseline."""

from alembic import op
from sqlalchemy import Column, Index, Text

from pipeledger.store.types import Id, Timestamp

revision = "0022"
down_revision = "0021"


def upgrade(schema: str | None) -> None:
    op.create_table(
        "meta_baselines",
        Column("dataset_key", Id, primary_key=True),
        Column("checkpoint_at", Timestamp, nullable=False),
        Column("kept_from", Timestamp, nullable=False),
        Column("settled_before", Timestamp, nullable=False),
        Column("last_load_at", Timestamp, nullable=False),
        Column("marker_id", Id, nullable=False),
        Column("horizons_id", Id, nullable=False),
        Column("checkpoint_json", Text, nullable=False),
        schema=schema,
    )
    op.create_table(
        "meta_baseline_pages",
        Column("page_id", Id, primary_key=True),
        Column("dataset_key", Id, nullable=False),
        Column("last_at", Timestamp, nullable=False),
        Column("content", Text, nullable=False),
        Index("ix_meta_baseline_pages_dataset", "dataset_key", "last_at"),
        schema=schema,
    )
    op.add_column("meta_unjudged_writes", Column("waits_for_run_id", Id), schema=schema)
