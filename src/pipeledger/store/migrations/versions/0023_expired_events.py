"""What is left of the OpenLineage events that cleanup has deleted."""

from alembic import op
from sqlalchemy import Column, Text

from pipeledger.store.types import Id, Timestamp

revision = "0023"
down_revision = "0022"


def upgrade(schema: str | None) -> None:
    op.create_table(
        "meta_openlineage_expired",
        Column("entry_id", Id, primary_key=True),
        Column("project", Text, nullable=False),
        Column("environment", Text, nullable=False),
        Column("last_at", Timestamp, nullable=False),
        schema=schema,
    )
