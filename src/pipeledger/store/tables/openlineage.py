"""The OpenLineage run events that runs and nodes are derived from."""

from sqlalchemy import Index, Table, Text

from pipeledger.store.tables.columns import key, metadata, optional, required
from pipeledger.store.types import Id, Timestamp

#: One row for each run and parent. Rows that share any of the four keys are one family.
openlineage_runs = Table(
    "meta_openlineage_runs",
    metadata,
    key("entry_id"),
    *required(Id, "run_key"),
    *optional(Id, "parent_key", "root_key", "dag_run_key"),
    *required(Text, "project", "environment"),
    *required(Timestamp, "last_at"),
    *required(Text, "reports_json"),
    Index("ix_meta_openlineage_run", "run_key"),
    Index("ix_meta_openlineage_parent", "parent_key"),
    Index("ix_meta_openlineage_root", "root_key"),
    Index("ix_meta_openlineage_dag_run", "dag_run_key"),
)
