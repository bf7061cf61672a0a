"""What dbt adds: each write's duration, the models that an attempt failed, queries to trace, and dashboards."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, Text

from pipeledger.store.types import Id, Timestamp

revision = "0029"
down_revision = "0028"


def upgrade(schema: str | None) -> None:
    op.add_column("meta_dataset_metrics", Column("duration_ms", BigInteger), schema=schema)
    op.add_column("meta_alerts", Column("dashboards_json", Text), schema=schema)
    for name in ("node_id", "failure_id"):
        op.add_column("meta_asset_failures", Column(name, Id), schema=schema)
    op.create_index("ix_meta_asset_failures_node", "meta_asset_failures", ["node_id"], schema=schema)
    op.create_table(
        "meta_dataset_queries",
        Column("name_key", Id, primary_key=True),
        Column("query_id", Id, nullable=False),
        Column("declared_at", Timestamp, nullable=False),
        Column("depth", Integer),
        Column("query_json", Text),
        Column("columns_json", Text),
        Column("traced_id", Id),
        schema=schema,
    )
    op.create_index("ix_meta_dataset_queries_depth", "meta_dataset_queries", ["depth"], schema=schema)
