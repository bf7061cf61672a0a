"""The datasets that have bad or missing data, and the writes that may have changed that."""

from alembic import op
from sqlalchemy import Boolean, Column, Text

from pipeledger.store.types import Id, Timestamp

revision = "0034"
down_revision = "0033"


def upgrade(schema: str | None) -> None:
    op.create_table(
        "meta_troubles",
        Column("subject_key", Id, primary_key=True),
        Column("trouble_json", Text),
        Column("flaws_digest", Id),
        Column("is_pending", Boolean, nullable=False),
        Column("surveyed_at", Timestamp, nullable=False),
        schema=schema,
    )
    op.create_table(
        "meta_unsurveyed_writes",
        Column("entry_id", Id, primary_key=True),
        Column("dataset_key", Id, nullable=False),
        Column("changed_from", Timestamp, nullable=False),
        schema=schema,
    )
