"""The partition of a run in flight."""

from alembic import op
from sqlalchemy import Column, Text

revision = "0032"
down_revision = "0031"


def upgrade(schema: str | None) -> None:
    op.add_column("meta_active_runs", Column("partition", Text), schema=schema)
