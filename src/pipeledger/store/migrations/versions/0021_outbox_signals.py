"""The signals for which a record in the outbox waits or was refused, and each endpoint's Retry-After."""

from alembic import op
from sqlalchemy import Column, Text

from pipeledger.store.types import Word

revision = "0021"
down_revision = "0020"


def upgrade(schema: str | None) -> None:
    for name in ("waiting_signals", "refused_signals"):
        op.add_column("meta_provider_outbox", Column(name, Word), schema=schema)
    op.add_column("meta_providers", Column("throttles_json", Text), schema=schema)
