"""Incidents, the threads of their messages, and what an alert knows of its partition, evidence and outcome."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, Text, column, func, literal, select, table

from pipeledger.store.types import Id, Timestamp, Word

revision = "0017"
down_revision = "0016"


def upgrade(schema: str | None) -> None:
    op.create_table(
        "meta_incidents",
        Column("incident_id", Id, primary_key=True),
        Column("number", Integer, nullable=False),
        Column("project", Text, nullable=False),
        Column("environment", Text, nullable=False),
        Column("cause_subject", Text, nullable=False),
        Column("severity", Word, nullable=False),
        Column("opened_at", Timestamp, nullable=False),
        Column("closed_at", Timestamp),
        Column("outcome", Word),
        Column("acknowledged_by", Text),
        Column("acknowledged_at", Timestamp),
        Column("assignee", Text),
        Column("cause_key", Id, nullable=False),
        Column("cause_kind", Word),
        Column("cause_refreshed_at", Timestamp),
        Column("fixed_at", Timestamp),
        Index("ix_meta_incidents_closed", "closed_at"),
        Index("ix_meta_incidents_number", "number"),
        schema=schema,
    )
    op.create_table(
        "meta_alert_threads",
        Column("thread_id", Id, primary_key=True),
        Column("group_id", Id, nullable=False),
        Column("destination_key", Id, nullable=False),
        Column("recipient", Text),
        Column("router_key", Id, nullable=False),
        Column("opened_at", Timestamp, nullable=False),
        Column("sent_ids_json", Text, nullable=False),
        Column("severity", Word, nullable=False),
        Column("has_breach", Boolean, nullable=False),
        Column("has_fix", Boolean, nullable=False),
        Column("remind_at", Timestamp),
        Column("summary_id", Id),
        schema=schema,
    )
    reviews = op.create_table(
        "meta_alert_reviews",
        Column("reviewer_key", Id, primary_key=True),
        Column("generation", BigInteger, nullable=False),
        Column("reviewed_at", Timestamp),
        Column("faults_digest", Id),
        Column("digest", Id),
        schema=schema,
    )
    # The row that counts changes keeps the time of the last tick before this upgrade.
    ticks = table("meta_ticks", column("last_tick_at"), schema=schema)
    first = select(literal("generation"), literal(0), select(func.max(ticks.c.last_tick_at)).scalar_subquery())
    op.execute(reviews.delete())  # On MySQL, a migration that was killed runs again over its own work.
    op.execute(reviews.insert().from_select(["reviewer_key", "generation", "reviewed_at"], first))

    forecast = {"expected_at": Timestamp, "awaits_refresh": Boolean}
    added = {
        "meta_alerts": {"incident_id": Id}
        | dict.fromkeys(("partition", "check_name", "pipeline_name"), Text)
        | {"is_warning": Boolean}
        | dict.fromkeys(("evidence", "outage_key", "replaces_id"), Id)
        | dict.fromkeys(("began_at", "happened_at", "fixed_at"), Timestamp)
        | {"outcome": Word},
        "meta_alert_deliveries": {"reason": Word},
        "meta_anomalies": {"is_news": Boolean},
        "meta_checks": {"was_listed": Boolean},
        "meta_mutes": {"is_handover": Boolean},
        "meta_sla_status": forecast,
        "meta_dataset_freshness": forecast,
    }
    for name, columns in added.items():
        for column_name, kind in columns.items():  # type: ignore[attr-defined]
            op.add_column(name, Column(column_name, kind), schema=schema)
    op.create_index("ix_meta_alerts_incident", "meta_alerts", ["incident_id", "resolved_at"], schema=schema)
    op.create_index("ix_meta_alerts_kind", "meta_alerts", ["kind", "resolved_at"], schema=schema)
    op.create_index("ix_meta_deliveries_group", "meta_alert_deliveries", ["group_id"], schema=schema)
    op.create_index("ix_meta_deliveries_sent", "meta_alert_deliveries", ["sent_at"], schema=schema)
