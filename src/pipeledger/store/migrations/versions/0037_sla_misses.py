"""Each miss of an SLA, and the days that are measured from before it was declared."""

from alembic import op
from sqlalchemy import Boolean, Column, Text

from pipeledger.store.types import Id, Timestamp

revision = "0037"
down_revision = "0036"


def upgrade(schema: str | None) -> None:
    op.add_column("meta_sla_terms", Column("measured_from", Timestamp), schema=schema)
    op.create_index("ix_meta_terms_measured", "meta_sla_terms", ["measured_from"], schema=schema)
    op.add_column("meta_sla_history", Column("before_declared", Boolean), schema=schema)
    op.create_table(
        "meta_sla_misses",
        Column("miss_id", Id, primary_key=True),
        Column("subject_key", Id, nullable=False),
        *(Column(name, Text, nullable=False) for name in ("project", "environment")),
        Column("began_at", Timestamp, nullable=False),
        *(Column(name, Timestamp) for name in ("ended_at", "refreshed_at")),
        schema=schema,
    )
    op.create_index("ix_meta_misses_subject", "meta_sla_misses", ["subject_key", "ended_at"], schema=schema)
    op.create_index("ix_meta_misses_end", "meta_sla_misses", ["ended_at"], schema=schema)
