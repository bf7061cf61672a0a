"""How far each subject's partitions have been checked, and the partitions that alerts and SLA verdicts name."""

from alembic import op
from sqlalchemy import Column, Text

from pipeledger.store.types import Id, Timestamp

revision = "0035"
down_revision = "0034"


def upgrade(schema: str | None) -> None:
    for table in ("meta_pipelines", "meta_datasets"):
        op.add_column(table, Column("partitions_seen_at", Timestamp), schema=schema)
    for table in ("meta_sla_status", "meta_dataset_freshness"):
        op.add_column(table, Column("late_parts", Text), schema=schema)
    op.add_column("meta_alerts", Column("partitions_json", Text), schema=schema)
    op.create_table(
        "meta_partition_checks",
        Column("subject_key", Id, primary_key=True),
        Column("token", Id, nullable=False),
        Column("partitions_json", Text, nullable=False),
        *(Column(name, Timestamp) for name in ("first_end", "checked_until", "next_due_at", "writers_since")),
        Column("unwritten_json", Text),
        schema=schema,
    )
    op.create_table(
        "meta_partition_changes",
        Column("change_id", Id, primary_key=True),
        Column("subject_key", Id, nullable=False),
        *(Column(name, Timestamp, nullable=False) for name in ("start_at", "end_at")),
        schema=schema,
    )
