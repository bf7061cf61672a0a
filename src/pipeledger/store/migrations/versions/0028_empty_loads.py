"""What a verdict left out: empty loads, and a probe's future values. Indexes that skip the empty loads."""

from alembic import op
from sqlalchemy import Column, Text, text

from pipeledger.store.types import Timestamp

revision = "0028"
down_revision = "0027"


def upgrade(schema: str | None) -> None:
    for table in ("meta_sla_status", "meta_dataset_freshness"):
        op.add_column(table, Column("empty_load_at", Timestamp), schema=schema)
    for table in ("meta_sla_status", "meta_dataset_freshness", "meta_probes"):
        op.add_column(table, Column("future_value", Text), schema=schema)
    for name, table, columns in (
        ("ix_meta_metrics_with_rows", "meta_dataset_metrics", ["dataset_key", "refreshed_at", "row_count"]),
        ("ix_meta_runs_with_rows", "meta_pipeline_runs", ["pipeline_key", "status", "run_end_at", "rows_processed"]),
    ):
        has_rows = text(f"coalesce({columns[-1]}, 1) <> 0")
        op.create_index(name, table, columns, schema=schema, sqlite_where=has_rows, postgresql_where=has_rows)
