"""The dbt invocations that attempts hold."""

from sqlalchemy import Index, Table, Text

from pipeledger.store.tables.columns import key, metadata, required
from pipeledger.store.types import Id, Timestamp, Word

#: One row for each invocation and each attempt that names it. Any other report of the invocation counts for nothing.
dbt_invocations = Table(
    "meta_dbt_invocations",
    metadata,
    key("claim_id"),
    *required(Id, "invocation_key"),
    *required(Text, "invocation_id", "project", "environment"),
    *required(Id, "run_id", "node_id"),
    *required(Word, "orchestrator"),
    *required(Timestamp, "reported_at"),
    Index("ix_meta_dbt_invocations_key", "invocation_key"),
)
