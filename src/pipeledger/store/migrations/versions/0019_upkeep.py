"""Ended sessions, the days on which the store was in use, and the age of a pinned run name."""

from alembic import op
from sqlalchemy import Boolean, Column, Date

from pipeledger.store.types import Id, Timestamp

revision = "0019"
down_revision = "0018"


def upgrade(schema: str | None) -> None:
    op.create_table(
        "meta_ended_sessions",
        Column("session_key", Id, primary_key=True),
        Column("expires_at", Timestamp, nullable=False),
        schema=schema,
    )
    op.create_table(
        "meta_active_days",
        Column("day", Date, primary_key=True),
        Column("is_confirmed", Boolean, nullable=False),
        schema=schema,
    )
    op.add_column("meta_run_names", Column("pinned_on", Date), schema=schema)
