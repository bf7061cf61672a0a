"""The orchestrators' own condition, time limits, and the datasets that start a pipeline."""

from alembic import op
from sqlalchemy import Column, Text

from pipeledger.store.types import Id, Timestamp

revision = "0024"
down_revision = "0023"


def upgrade(schema: str | None) -> None:
    op.create_table(
        "meta_platform_reports",
        Column("reporter_key", Id, primary_key=True),
        Column("source_key", Id, nullable=False),
        Column("reported_at", Timestamp, nullable=False),
        Column("report_json", Text, nullable=False),
        Column("stalls_json", Text),
        schema=schema,
    )
    for name in ("max_duration", "limits_json", "triggered_by_json"):
        op.add_column("meta_pipelines", Column(name, Text), schema=schema)
    for name in ("node_name", "held_json"):
        op.add_column("meta_alerts", Column(name, Text), schema=schema)
