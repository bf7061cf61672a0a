"""The namespaces that hold OpenLineage's job names, and the spans in which streams were writing."""

from alembic import op
from sqlalchemy import Column, Integer, Text

from pipeledger.store.types import Id, Timestamp

revision = "0030"
down_revision = "0029"


def upgrade(schema: str | None) -> None:
    op.add_column("meta_openlineage_runs", Column("name_key", Id), schema=schema)
    op.create_index("ix_meta_openlineage_name", "meta_openlineage_runs", ["name_key"], schema=schema)
    op.create_table(
        "meta_openlineage_names",
        Column("name_key", Id, primary_key=True),
        Column("project", Text, nullable=False),
        Column("environment", Text, nullable=False),
        Column("job_namespace", Text, nullable=False),
        Column("bid_rank", Integer, nullable=False),
        Column("first_at", Timestamp, nullable=False),
        Column("open_until", Timestamp),
        schema=schema,
    )
    op.create_table(
        "meta_stream_spans",
        Column("span_id", Id, primary_key=True),
        Column("name_key", Id, nullable=False),
        Column("project", Text, nullable=False),
        Column("environment", Text, nullable=False),
        Column("started_at", Timestamp, nullable=False),
        Column("ended_at", Timestamp, nullable=False),
        schema=schema,
    )
    op.create_index("ix_meta_stream_spans_name", "meta_stream_spans", ["name_key", "ended_at"], schema=schema)
