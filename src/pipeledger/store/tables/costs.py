"""Imported billing."""

from sqlalchemy import Date, Float, Index, Table, Text

from pipeledger.store.tables.columns import key, metadata, optional, pipeline_identity, required
from pipeledger.store.types import Id, Timestamp

#: One source's amount for one run, or for one pipeline's day where `run_id` is NULL.
costs = Table(
    "meta_costs",
    metadata,
    key("cost_id"),
    *pipeline_identity(),
    *required(Date, "date"),
    *optional(Id, "run_id"),
    *required(Float, "amount_usd"),
    *required(Text, "source"),
    *required(Timestamp, "imported_at"),
    Index("ix_meta_costs_pipeline_date", "pipeline_key", "date"),
    Index("ix_meta_costs_run", "run_id"),
)
