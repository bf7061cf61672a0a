"""SLAs, incidents, their deliveries, and the record of ticks."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Date, Float, Index, Integer, Table, Text

from pipeledger.store.tables.columns import key, metadata, optional, pipeline_identity, required
from pipeledger.store.types import Id, Timestamp, Word


def _verdict_columns() -> "list[Column[Any]]":
    return [
        *optional(Text, "owner", "freshness_sla"),
        *required(Word, "freshness_anchor"),
        *optional(Float, "freshness_sla_minutes"),
        *optional(Timestamp, "last_success_at"),
        *optional(Float, "minutes_since_success"),
        *optional(Boolean, "sla_met"),
        *optional(Float, "hours_overdue"),
        *required(Timestamp, "updated_at"),
        *required(Word, "state"),
        *optional(Timestamp, "due_at"),
        *optional(Text, "sla_node", "due_by", "calendar", "sla_label"),
        # The SLA that was judged, to detect a change to the declaration.
        *optional(Text, "sla_json"),
        # The two times as Unix seconds, so that one portable UPDATE ages every row.
        *optional(BigInteger, "refreshed_second", "due_second"),
        *optional(Timestamp, "next_forecast_at"),
    ]


def _subject_columns() -> "list[Column[Any]]":
    return [*required(Word, "subject_type"), *required(Text, "subject", "project", "environment")]


sla_status = Table("meta_sla_status", metadata, *pipeline_identity(is_key=True), *_verdict_columns())

dataset_freshness = Table(
    "meta_dataset_freshness",
    metadata,
    key("dataset_key"),
    *required(Text, "environment", "namespace", "dataset_name", "project"),
    *_verdict_columns(),
)

#: Each period in which a subject had one SLA and one owner.
sla_terms = Table(
    "meta_sla_terms",
    metadata,
    key("term_id"),
    *required(Id, "subject_key"),
    *_subject_columns(),
    *optional(Text, "owner"),
    *required(Text, "sla_json"),
    *required(Timestamp, "sla_seen_at", "valid_from"),
    *optional(Timestamp, "valid_to"),
    # The first day whose history is missing or out of date. NULL once an ended term is all there.
    *optional(Date, "tally_from"),
    *required(Timestamp, "tallied_at"),
    Index("ix_meta_terms_subject", "subject_key"),
    Index("ix_meta_terms_tally", "tally_from"),
)

sla_history = Table(
    "meta_sla_history",
    metadata,
    key("subject_key"),
    key("date", Date),
    *_subject_columns(),
    *optional(Text, "owner", "freshness_sla", "due_by"),
    *required(Text, "sla_label"),
    *required(Boolean, "met"),
    *required(Integer, "breaches"),
    *required(Float, "minutes_late", "excused_minutes"),
    Index("ix_meta_history_date", "date"),
)

#: The last try of each probe.
probes = Table(
    "meta_probes",
    metadata,
    key("anchor_key"),
    *required(Timestamp, "started_at"),
    *optional(Timestamp, "read_at"),
    *optional(Text, "error"),
)

#: Each value that a probe has found, and the last time that it did.
readings = Table(
    "meta_sla_readings",
    metadata,
    key("reading_id"),
    *required(Id, "anchor_key"),
    *required(Timestamp, "newest_value", "newest_until"),
    Index("ix_meta_readings_anchor", "anchor_key", "newest_value"),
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
    # Made from kind and subject while the incident is open, so that a second one cannot be inserted.
    *required(Id, "open_key"),
    *required(Word, "routing"),
    # Incidents with one root cause share a group, and so their messages.
    *required(Id, "group_id", "cause_key"),
    *required(Text, "cause_subject"),
    *optional(Timestamp, "cause_ended_at"),
    # Set while the subject flaps: how long it must stay healthy before its recovery is sent.
    *optional(Integer, "settle_seconds"),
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
    *required(Boolean, "awaits_recovery"),
    # Orders the messages that were queued in one instant.
    *required(Integer, "position"),
    *optional(Text, "body_json"),
    *optional(Integer, "remind_seconds"),
    *optional(Timestamp, "remind_at"),
    Index("ix_meta_deliveries_alert", "alert_id"),
    Index("ix_meta_deliveries_status", "status"),
    Index("ix_meta_deliveries_awaiting", "awaits_recovery"),
)

mutes = Table(
    "meta_mutes",
    metadata,
    key("mute_id"),
    *required(Text, "pattern"),
    # NULL matches any.
    *optional(Text, "project", "environment", "reason"),
    *required(Timestamp, "starts_at", "ends_at", "created_at"),
    *required(Boolean, "is_excused"),
    Index("ix_meta_mutes_end", "ends_at"),
)

sources = Table(
    "meta_sources",
    metadata,
    key("source_key"),
    *required(Text, "project", "environment", "source"),
    *required(Timestamp, "seen_at"),
    *optional(Text, "cursor_json"),
)

ticks = Table(
    "meta_ticks",
    metadata,
    key("id", Integer),
    *required(Timestamp, "last_tick_at"),
    *optional(Timestamp, "outage_began_at", "outage_ended_at"),
)
