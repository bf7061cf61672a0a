"""Runs, attempts and failures, and the locks that their writers take."""

from sqlalchemy import BigInteger, Boolean, Date, Float, Index, Integer, Table, Text

from pipeledger.store.tables.columns import (
    index_with_rows,
    key,
    metadata,
    optional,
    pipeline_identity,
    required,
    where_set,
)
from pipeledger.store.types import Id, Timestamp, Word

runs = Table(
    "meta_pipeline_runs",
    metadata,
    key("run_id"),
    *pipeline_identity(),
    *optional(Text, "owner", "layer"),
    *optional(Timestamp, "run_start_at"),
    *required(Timestamp, "run_end_at"),
    *optional(BigInteger, "duration_ms"),
    *required(Word, "status"),
    *required(Integer, "nodes_total", "nodes_succeeded", "nodes_failed", "nodes_skipped"),
    *optional(BigInteger, "rows_processed"),
    *optional(Text, "error_summary", "terminal_nodes"),
    *required(Timestamp, "created_at"),
    *required(Word, "orchestrator"),
    *required(Text, "source", "native_run_id", "native_status"),
    *required(Word, "run_type"),
    *optional(Timestamp, "period_end"),
    *optional(Float, "estimated_cost_usd"),
    *optional(Text, "url"),
    *required(Id, "native_key"),
    *required(Integer, "execution"),
    *required(Timestamp, "reported_at"),
    *required(BigInteger, "backfill_lag_seconds"),
    *required(Text, "record_json"),
    *optional(Text, "failure_json", "partition"),
    # NULL in a row that the first release wrote.
    *optional(Boolean, "will_retry"),
    # The attempt that `error_summary` is about.
    *optional(Id, "failed_node_id"),
    # NULL for none.
    *optional(Integer, "teardowns_failed"),
    *optional(Timestamp, "logical_date"),
    *optional(Text, "rerun_of"),
    *optional(Id, "rerun_key"),
    Index("ix_meta_runs_rerun", "rerun_key", **where_set("rerun_key")),
    Index("ix_meta_runs_pipeline_end", "pipeline_key", "run_end_at"),
    Index("ix_meta_runs_pipeline_status_end", "pipeline_key", "status", "run_end_at"),
    Index("ix_meta_runs_pipeline_period", "pipeline_key", "period_end"),
    index_with_rows("ix_meta_runs_with_rows", "pipeline_key", "status", "run_end_at", "rows_processed"),
    Index("ix_meta_runs_end", "run_end_at"),
    Index("ix_meta_runs_native", "native_key"),
)

nodes = Table(
    "meta_node_runs",
    metadata,
    key("node_id"),
    *required(Id, "run_id"),
    *pipeline_identity(),
    *required(Text, "node_name"),
    *required(Word, "status"),
    *optional(Timestamp, "run_start_at", "run_end_at"),
    *optional(BigInteger, "duration_ms", "rows_processed"),
    *required(Text, "metrics_json"),
    *required(Timestamp, "created_at"),
    *required(Integer, "attempt"),
    *optional(Text, "map_key"),
    *required(Text, "native_status"),
    *optional(Text, "url"),
    *required(Id, "node_key"),
    *required(Word, "reporter"),
    *required(Timestamp, "reported_at"),
    *required(Integer, "execution", "placement"),
    # Of the node's name and map key. NULL in a row that the first release wrote, as are the lineage times.
    *optional(Integer, "instance_hash"),
    # When an attempt that succeeded first and last reported lineage.
    *optional(Timestamp, "lineage_at", "lineage_last_at"),
    *optional(Text, "map_label"),
    *optional(Boolean, "completes_node"),
    Index("ix_meta_nodes_instance", "run_id", "instance_hash"),
    Index("ix_meta_nodes_lineage", "run_id", "node_key", "lineage_at", **where_set("lineage_at")),
    Index("ix_meta_nodes_lineage_last", "node_key", "lineage_last_at", "run_id", **where_set("lineage_last_at")),
    Index("ix_meta_nodes_node_end", "node_key", "run_end_at"),
)

#: The failure and detail of each report of an attempt. Rows are only added, so their order cannot matter.
notes = Table(
    "meta_node_notes",
    metadata,
    key("note_id"),
    *required(Id, "node_id", "pipeline_key"),
    *required(Timestamp, "reported_at", "detail_since"),
    # The node's key, on notes that name a dataset.
    *optional(Id, "lineage_key"),
    *optional(Text, "failure_json", "detail_json"),
    Index("ix_meta_notes_node", "node_id"),
    Index("ix_meta_notes_lineage", "lineage_key", "reported_at"),
)

#: The schemas and column lineage of notes, each stored once.
shared_details = Table(
    "meta_shared_details",
    metadata,
    key("detail_id"),
    *required(Text, "project", "environment", "content_json"),
    # No report that refers to it is dated after this.
    *required(Timestamp, "needed_until"),
    Index("ix_meta_shared_details_needed", "needed_until"),
)

failures = Table(
    "meta_failures",
    metadata,
    key("failure_id"),
    *required(Id, "run_id"),
    *pipeline_identity(),
    *optional(Text, "node_name"),
    *required(Text, "error_type", "error_message"),
    *optional(Word, "error_code"),
    *optional(Text, "stack_trace"),
    *required(Timestamp, "timestamp"),
    *required(Date, "date"),
    *optional(Id, "node_id"),
    Index("ix_meta_failures_time", "timestamp"),
    Index("ix_meta_failures_pipeline_time", "pipeline_key", "timestamp"),
    Index("ix_meta_failures_run", "run_id"),
)

own_errors = Table(
    "meta_observability_errors",
    metadata,
    key("error_id"),
    *optional(Id, "run_id"),
    *optional(Text, "pipeline_name"),
    *required(Text, "component", "error_message"),
    *required(Timestamp, "timestamp"),
    *required(Date, "date"),
    *required(Text, "project", "environment"),
    Index("ix_meta_own_errors_time", "timestamp"),
)

active_runs = Table(
    "meta_active_runs",
    metadata,
    key("native_key"),
    *required(Id, "run_id"),
    *pipeline_identity(),
    *required(Timestamp, "run_start_at"),
    *required(Word, "orchestrator"),
    *required(Text, "source", "native_run_id"),
    *required(Integer, "execution"),
    *required(Word, "run_type"),
    *optional(Timestamp, "period_end"),
    *optional(Text, "url", "partition", "rerun_of"),
    *optional(Id, "rerun_key"),
    Index("ix_meta_active_pipeline", "pipeline_key"),
    Index("ix_meta_active_run", "run_id"),
)

LOCK_SLOTS = 64
#: Guards datasets, their writes and their edges. It is the highest, so it can be taken after any other.
DATASETS_SLOT = LOCK_SLOTS
locks = Table("meta_locks", metadata, key("slot", Integer))
