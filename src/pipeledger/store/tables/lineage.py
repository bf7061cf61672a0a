"""The writes of datasets, and the edges between datasets, columns and pipelines."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, Table, Text

from pipeledger.store.tables.columns import (
    index_with_rows,
    key,
    metadata,
    only_where,
    optional,
    pipeline_identity,
    required,
    where_set,
)
from pipeledger.store.types import Id, Timestamp, Word

dataset_metrics = Table(
    "meta_dataset_metrics",
    metadata,
    key("metric_id"),
    *required(Id, "dataset_key"),
    *required(Text, "environment", "namespace", "dataset_name"),
    *optional(Id, "run_id"),
    *optional(Text, "node_name"),
    *required(Timestamp, "observed_at"),
    *optional(Text, "partition"),
    *optional(Timestamp, "period_end"),
    *optional(BigInteger, "row_count", "byte_count"),
    *optional(Integer, "column_count"),
    *optional(Id, "schema_id", "node_id", "pipeline_key"),
    *required(Text, "project"),
    *required(Word, "kind"),
    # When the data was new: a write's own time, or what an observation found.
    *optional(Timestamp, "refreshed_at"),
    *optional(Word, "run_type"),
    *required(BigInteger, "backfill_lag_seconds"),
    *required(Id, "name_key"),
    *required(Text, "reported_namespace", "reported_name"),
    *optional(Timestamp, "reported_period_end"),
    *required(Timestamp, "created_at"),
    *optional(BigInteger, "duration_ms"),
    Index("ix_meta_metrics_dataset_time", "dataset_key", "observed_at"),
    Index("ix_meta_metrics_dataset_refresh", "dataset_key", "refreshed_at"),
    Index("ix_meta_metrics_dataset_period", "dataset_key", "period_end"),
    index_with_rows("ix_meta_metrics_with_rows", "dataset_key", "refreshed_at", "row_count"),
    Index("ix_meta_metrics_schema", "dataset_key", "schema_id", "observed_at", **where_set("schema_id")),
    Index("ix_meta_metrics_drops", "dataset_key", "kind", "observed_at", **only_where("kind = 'drop'")),
    Index("ix_meta_metrics_run", "run_id"),
    Index("ix_meta_metrics_node", "node_id"),
)

schemas = Table("meta_dataset_schemas", metadata, key("schema_id"), *required(Text, "columns_json"))

#: The newest query that makes each name. Its text is kept only until it has been traced.
dataset_queries = Table(
    "meta_dataset_queries",
    metadata,
    key("name_key"),
    *required(Id, "query_id"),
    *required(Timestamp, "declared_at"),
    # These two are set while it waits.
    *optional(Integer, "depth"),
    *optional(Text, "query_json"),
    # The columns that it selects, and a digest of the query and the input columns that gave them.
    *optional(Text, "columns_json"),
    *optional(Id, "traced_id"),
    Index("ix_meta_dataset_queries_depth", "depth"),
)


def _seen_by_node() -> "list[Column[Any]]":
    """Return the columns for who reported an edge, and when. Pipeline and node are NULL if no run reported it."""
    return [
        *optional(Id, "pipeline_key"),
        *optional(Text, "project"),
        *required(Text, "environment"),
        *optional(Text, "pipeline_name", "node_name"),
        *required(Timestamp, "first_seen_at", "last_seen_at"),
        *required(Boolean, "is_current"),
        *required(Id, "node_key"),
        *required(Word, "origin"),
    ]


edges = Table(
    "meta_lineage_edges",
    metadata,
    key("edge_id"),
    *required(Id, "upstream_key"),
    *required(Text, "upstream_namespace", "upstream_name"),
    *required(Id, "downstream_key"),
    *required(Text, "downstream_namespace", "downstream_name"),
    *_seen_by_node(),
    # The names under which it was last reported, for when they come to mean other datasets.
    *required(Id, "upstream_name_key", "downstream_name_key"),
    Index("ix_meta_edges_upstream", "upstream_key"),
    Index("ix_meta_edges_downstream", "downstream_key"),
    Index("ix_meta_edges_current", "node_key", "is_current", "last_seen_at"),
    Index("ix_meta_edges_pipeline", "pipeline_key"),
)

column_edges = Table(
    "meta_column_edges",
    metadata,
    key("edge_id"),
    # NULL where the column cannot be traced.
    *optional(Id, "upstream_key"),
    *optional(Text, "upstream_namespace", "upstream_name", "upstream_column"),
    *required(Id, "downstream_key"),
    *required(Text, "downstream_namespace", "downstream_name", "downstream_column"),
    *required(Word, "kind"),
    *_seen_by_node(),
    *optional(Id, "upstream_name_key"),
    *required(Id, "downstream_name_key"),
    Index("ix_meta_column_edges_upstream", "upstream_key"),
    Index("ix_meta_column_edges_downstream", "downstream_key"),
    Index("ix_meta_column_edges_current", "node_key", "is_current", "last_seen_at"),
)

#: The pipeline and the node are those of the sensor or the trigger.
pipeline_edges = Table(
    "meta_pipeline_edges",
    metadata,
    key("edge_id"),
    *required(Id, "upstream_key"),
    *required(Text, "upstream_name"),
    *required(Id, "downstream_key"),
    *required(Text, "downstream_name"),
    *pipeline_identity(),
    *required(Text, "node_name"),
    *required(Timestamp, "first_seen_at", "last_seen_at"),
    *required(Boolean, "is_current"),
    *required(Id, "node_key"),
    *required(Word, "origin"),
    Index("ix_meta_pipeline_edges_upstream", "upstream_key"),
    Index("ix_meta_pipeline_edges_downstream", "downstream_key"),
    Index("ix_meta_pipeline_edges_node", "node_key"),
)
