"""Alerts, their incidents, and what each destination is told of those."""

from sqlalchemy import BigInteger, Boolean, Index, Integer, Table, Text

from pipeledger.store.tables.columns import key, metadata, optional, required
from pipeledger.store.types import Id, Timestamp, Word

incidents = Table(
    "meta_incidents",
    metadata,
    key("incident_id"),
    *required(Integer, "number"),
    *required(Text, "project", "environment", "cause_subject"),
    *required(Word, "severity"),
    *required(Timestamp, "opened_at"),
    *optional(Timestamp, "closed_at"),
    *optional(Word, "outcome"),
    *optional(Text, "acknowledged_by"),
    *optional(Timestamp, "acknowledged_at"),
    *optional(Text, "assignee"),
    *required(Id, "cause_key"),
    *optional(Word, "cause_kind", "fault_severity"),
    *optional(Timestamp, "cause_refreshed_at", "fixed_at", "snoozed_until"),
    Index("ix_meta_incidents_number", "number"),
    Index("ix_meta_incidents_closed", "closed_at"),
)

actions = Table(
    "meta_incident_actions",
    metadata,
    key("action_id"),
    *required(Id, "incident_id"),
    # Orders the actions of one instant.
    *required(BigInteger, "position"),
    *required(Word, "action"),
    *required(Timestamp, "acted_at"),
    *required(Text, "actor"),
    *optional(Text, "token_name", "assignee", "note"),
    *optional(Timestamp, "snoozed_until"),
    Index("ix_meta_actions_incident", "incident_id"),
)

#: What was closed by hand and is still wrong. A review deletes each row once that has ended or happened again.
dismissals = Table(
    "meta_dismissals",
    metadata,
    key("dismissal_key"),
    *required(Word, "kind"),
    *required(Id, "subject_key"),
    *optional(Text, "partition", "check_name"),
    *required(Id, "alert_id", "occurrence_id"),
    *optional(Timestamp, "lasts_until"),
)

alerts = Table(
    "meta_alerts",
    metadata,
    key("alert_id"),
    *required(Word, "kind"),
    *required(Text, "project", "environment", "subject"),
    *required(Word, "subject_type"),
    *optional(Text, "owner"),
    *required(Word, "severity"),
    *required(Timestamp, "opened_at"),
    *optional(Timestamp, "resolved_at"),
    *optional(Id, "cause_alert_id"),
    *required(Text, "message"),
    *optional(Text, "cause", "url", "runbook", "resolution", "affected_json"),
    *optional(Word, "business_criticality"),
    *optional(Timestamp, "due_at", "expected_at"),
    *required(Id, "subject_key"),
    # Made from the alert's key while it is open, so that a second one cannot be inserted.
    *required(Id, "open_key"),
    *required(Word, "routing"),
    # The first release's name for the incident.
    *required(Id, "group_id", "cause_key"),
    *required(Text, "cause_subject"),
    *optional(Timestamp, "cause_ended_at"),
    # Set while the subject flaps: how long it must stay healthy before its recovery is sent.
    *optional(Integer, "settle_seconds"),
    # NULL in a row of the first release, or a one-off, until a tick adopts it.
    *optional(Id, "incident_id"),
    *optional(Text, "partition", "check_name", "pipeline_name"),
    *optional(Boolean, "is_warning"),
    *optional(Id, "evidence", "outage_key", "replaces_id"),
    *optional(Timestamp, "began_at", "happened_at", "fixed_at"),
    # This says that it has ended. The first release's ticker may set `resolved_at`, and knows nothing of this.
    *optional(Word, "outcome"),
    *optional(Text, "node_name", "held_json", "at_risk_json", "dashboards_json", "partitions_json"),
    Index("ix_meta_alerts_incident", "incident_id", "resolved_at"),
    Index("ix_meta_alerts_kind", "kind", "resolved_at"),
    Index("ix_meta_alerts_open_key", "open_key", unique=True),
    Index("ix_meta_alerts_resolved", "resolved_at"),
    Index("ix_meta_alerts_opened", "opened_at"),
    Index("ix_meta_alerts_routing", "routing"),
    Index("ix_meta_alerts_group", "group_id"),
)

deliveries = Table(
    "meta_alert_deliveries",
    metadata,
    key("delivery_id"),
    *required(Id, "alert_id"),
    *required(Word, "event"),
    *required(Id, "destination_key"),
    *required(Text, "destination"),
    *optional(Text, "recipient"),
    *required(Word, "status"),
    *required(Integer, "attempts"),
    *required(Timestamp, "queued_at", "next_attempt_at"),
    *optional(Timestamp, "leased_until", "sent_at"),
    *optional(Text, "last_error"),
    # The error was the destination's, so its other messages wait too.
    *required(Boolean, "holds_destination"),
    *required(Id, "group_id"),
    # The first release's record of an open thread.
    *required(Boolean, "awaits_recovery"),
    # Orders the messages that were queued in one instant.
    *required(Integer, "position"),
    *optional(Text, "body_json"),
    *optional(Integer, "remind_seconds"),
    *optional(Timestamp, "remind_at"),
    *optional(Word, "reason"),
    # Which of its mailboxes or channels have it.
    *optional(Text, "progress_json"),
    Index("ix_meta_deliveries_sent", "sent_at"),
    Index("ix_meta_deliveries_group", "group_id"),
    Index("ix_meta_deliveries_alert", "alert_id"),
    Index("ix_meta_deliveries_status", "status"),
    Index("ix_meta_deliveries_awaiting", "awaits_recovery"),
)

threads = Table(
    "meta_alert_threads",
    metadata,
    key("thread_id"),
    *required(Id, "group_id", "destination_key"),
    *optional(Text, "recipient"),
    *required(Id, "router_key"),
    *required(Timestamp, "opened_at"),
    *required(Text, "sent_ids_json"),
    *required(Word, "severity"),
    *required(Boolean, "has_breach", "has_fix"),
    *optional(Timestamp, "remind_at"),
    *optional(Id, "summary_id"),
    *optional(Timestamp, "spoke_at"),
    *optional(Text, "shown_state"),
)

#: The last review by each config, and one row that counts the changes to alerts, incidents and threads.
reviews = Table(
    "meta_alert_reviews",
    metadata,
    key("reviewer_key"),
    *required(BigInteger, "generation"),
    *optional(Timestamp, "reviewed_at"),
    *optional(Id, "faults_digest", "digest"),
)
