"""A run's first failed attempt and failed teardowns, and the label of a mapped instance and whether it is the last."""

from alembic import op
from sqlalchemy import Boolean, Column, Integer, Text, column, func, table

from pipeledger.store.types import Id

revision = "0025"
down_revision = "0024"

_GUESS = "No error was reported: it was killed, timed out or marked as failed."
_KNOWN = "No error was recorded."


def upgrade(schema: str | None) -> None:
    op.add_column("meta_pipeline_runs", Column("failed_node_id", Id), schema=schema)
    op.add_column("meta_pipeline_runs", Column("teardowns_failed", Integer), schema=schema)
    op.add_column("meta_node_runs", Column("map_label", Text), schema=schema)
    op.add_column("meta_node_runs", Column("completes_node", Boolean), schema=schema)
    for name, field in (("meta_failures", "error_message"), ("meta_pipeline_runs", "error_summary")):
        text = column(field, Text)
        guessed = table(name, text, schema=schema).update().where(text.like(f"%{_GUESS}"))
        op.execute(guessed.values({field: func.replace(text, _GUESS, _KNOWN)}))
