"""The run that a re-execution repeats, and an index of each dataset's schemas."""

from alembic import op
from sqlalchemy import Column, Text, text

from pipeledger.store.types import Id

revision = "0038"
down_revision = "0037"


def upgrade(schema: str | None) -> None:
    for table in ("meta_pipeline_runs", "meta_active_runs"):
        op.add_column(table, Column("rerun_of", Text), schema=schema)
        op.add_column(table, Column("rerun_key", Id), schema=schema)
    for name, table, columns, optional in (
        ("ix_meta_runs_rerun", "meta_pipeline_runs", ["rerun_key"], "rerun_key"),
        ("ix_meta_metrics_schema", "meta_dataset_metrics", ["dataset_key", "schema_id", "observed_at"], "schema_id"),
    ):
        is_set = text(f"{optional} IS NOT NULL")
        op.create_index(name, table, columns, schema=schema, sqlite_where=is_set, postgresql_where=is_set)
