"""SLAs, mutes, and the record of ticks and sources."""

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
        *optional(Timestamp, "next_forecast_at", "expected_at"),
        # A refresh is on record whose time has not come.
        *optional(Boolean, "awaits_refresh"),
        # What did not count as a refresh: the last load since `last_success_at` that had no rows, and a probed value.
        *optional(Timestamp, "empty_load_at"),
        *optional(Text, "future_value"),
        # The parts that `last_success_at` is of, if the dataset's others have been written since.
        *optional(Text, "late_parts"),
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
    # Where its history begins, which for a subject's first term may be before it. NULL until it has been tallied.
    *optional(Timestamp, "measured_from"),
    Index("ix_meta_terms_measured", "measured_from"),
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
    # NULL in a row that the first release wrote.
    *optional(Boolean, "before_declared"),
    Index("ix_meta_history_date", "date"),
)

#: Each span in which a subject's SLA was breached, across days and terms.
sla_misses = Table(
    "meta_sla_misses",
    metadata,
    key("miss_id"),
    *required(Id, "subject_key"),
    *required(Text, "project", "environment"),
    *required(Timestamp, "began_at"),
    *optional(Timestamp, "ended_at", "refreshed_at"),
    Index("ix_meta_misses_subject", "subject_key", "ended_at"),
    Index("ix_meta_misses_end", "ended_at"),
)

#: The last try of each probe.
probes = Table(
    "meta_probes",
    metadata,
    key("anchor_key"),
    *required(Timestamp, "started_at"),
    *optional(Timestamp, "read_at"),
    *optional(Text, "error", "future_value"),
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

mutes = Table(
    "meta_mutes",
    metadata,
    key("mute_id"),
    *required(Text, "pattern"),
    # NULL matches any.
    *optional(Text, "project", "environment", "reason"),
    *required(Timestamp, "starts_at", "ends_at", "created_at"),
    *required(Boolean, "is_excused"),
    # It silences only the first release's tickers, which take it for a mute like any other.
    *optional(Boolean, "is_handover"),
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
