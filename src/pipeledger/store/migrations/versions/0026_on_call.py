"""What people do about incidents, each message's progress among its recipients, and fixed and expected volumes."""

from alembic import op
from sqlalchemy import BigInteger, Column, Text

from pipeledger.store.types import Id, Timestamp, Word

revision = "0026"
down_revision = "0025"


def upgrade(schema: str | None) -> None:
    op.create_table(
        "meta_incident_actions",
        Column("action_id", Id, primary_key=True),
        Column("incident_id", Id, nullable=False),
        Column("position", BigInteger, nullable=False),
        Column("action", Word, nullable=False),
        Column("acted_at", Timestamp, nullable=False),
        Column("actor", Text, nullable=False),
        Column("token_name", Text),
        Column("assignee", Text),
        Column("note", Text),
        Column("snoozed_until", Timestamp),
        schema=schema,
    )
    op.create_index("ix_meta_actions_incident", "meta_incident_actions", ["incident_id"], schema=schema)
    op.create_table(
        "meta_dismissals",
        Column("dismissal_key", Id, primary_key=True),
        Column("kind", Word, nullable=False),
        Column("subject_key", Id, nullable=False),
        Column("partition", Text),
        Column("check_name", Text),
        Column("alert_id", Id, nullable=False),
        Column("occurrence_id", Id, nullable=False),
        Column("lasts_until", Timestamp),
        schema=schema,
    )
    op.create_table(
        "meta_expected_loads",
        Column("load_id", Id, primary_key=True),
        Column("dataset_key", Id, nullable=False),
        Column("name_key", Id, nullable=False),
        Column("series_key", Id, nullable=False),
        Column("project", Text, nullable=False),
        Column("environment", Text, nullable=False),
        Column("partition", Text),
        Column("observed_at", Timestamp, nullable=False),
        Column("began_at", Timestamp, nullable=False),
        Column("row_count", BigInteger, nullable=False),
        schema=schema,
    )
    op.create_index("ix_meta_expected_dataset", "meta_expected_loads", ["dataset_key"], schema=schema)
    for table, name, kind in (
        ("meta_incidents", "snoozed_until", Timestamp),
        ("meta_incidents", "fault_severity", Word),
        ("meta_alerts", "at_risk_json", Text),
        ("meta_alert_threads", "spoke_at", Timestamp),
        ("meta_alert_threads", "shown_state", Text),
        ("meta_alert_deliveries", "progress_json", Text),
        ("meta_datasets", "min_rows", BigInteger),
        ("meta_datasets", "max_rows", BigInteger),
    ):
        op.add_column(table, Column(name, kind), schema=schema)
