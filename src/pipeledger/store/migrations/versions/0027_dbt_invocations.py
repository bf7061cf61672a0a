"""The dbt invocations that attempts hold, and the one that each OpenLineage run belongs to."""

from alembic import op
from sqlalchemy import Column, Text

from pipeledger.store.types import Id, Timestamp, Word

revision = "0027"
down_revision = "0026"


def upgrade(schema: str | None) -> None:
    op.create_table(
        "meta_dbt_invocations",
        Column("claim_id", Id, primary_key=True),
        Column("invocation_key", Id, nullable=False),
        Column("invocation_id", Text, nullable=False),
        Column("project", Text, nullable=False),
        Column("environment", Text, nullable=False),
        Column("run_id", Id, nullable=False),
        Column("node_id", Id, nullable=False),
        Column("orchestrator", Word, nullable=False),
        Column("reported_at", Timestamp, nullable=False),
        schema=schema,
    )
    op.create_index("ix_meta_dbt_invocations_key", "meta_dbt_invocations", ["invocation_key"], schema=schema)
    op.add_column("meta_openlineage_runs", Column("invocation_key", Id), schema=schema)
    op.create_index("ix_meta_openlineage_invocation", "meta_openlineage_runs", ["invocation_key"], schema=schema)
