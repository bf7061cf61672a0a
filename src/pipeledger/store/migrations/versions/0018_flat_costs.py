"""Schemas and column lineage that are stored once, and what lets one more node be stored without reading the rest."""

from alembic import op
from sqlalchemy import Column, Index, Integer, Text, text

from pipeledger.store.types import Id, Timestamp

revision = "0018"
down_revision = "0017"


def upgrade(schema: str | None) -> None:
    op.create_table(
        "meta_shared_details",
        Column("detail_id", Id, primary_key=True),
        Column("project", Text, nullable=False),
        Column("environment", Text, nullable=False),
        Column("content_json", Text, nullable=False),
        Column("needed_until", Timestamp, nullable=False),
        Index("ix_meta_shared_details_needed", "needed_until"),
        schema=schema,
    )
    op.add_column("meta_node_runs", Column("instance_hash", Integer), schema=schema)
    op.create_index("ix_meta_nodes_instance", "meta_node_runs", ["run_id", "instance_hash"], schema=schema)
    op.drop_index("ix_meta_nodes_run", "meta_node_runs", schema=schema)
    for name, time, columns in (
        ("ix_meta_nodes_lineage", "lineage_at", ["run_id", "node_key", "lineage_at"]),
        ("ix_meta_nodes_lineage_last", "lineage_last_at", ["node_key", "lineage_last_at", "run_id"]),
    ):
        op.add_column("meta_node_runs", Column(time, Timestamp), schema=schema)
        is_set = text(f"{time} IS NOT NULL")
        op.create_index(name, "meta_node_runs", columns, schema=schema, sqlite_where=is_set, postgresql_where=is_set)
    for name, table in (("edges", "meta_lineage_edges"), ("column_edges", "meta_column_edges")):
        op.create_index(f"ix_meta_{name}_current", table, ["node_key", "is_current", "last_seen_at"], schema=schema)
        op.drop_index(f"ix_meta_{name}_node", table, schema=schema)
