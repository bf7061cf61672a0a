"""The OpenLineage run events that runs and nodes are derived from, and the index of their large families."""

from sqlalchemy import Boolean, Index, Integer, String, Table, Text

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
    # The first release writes without updating the index. Its rows have null here, and false once that is noticed.
    *optional(Boolean, "is_tracked"),
    # Its dbt invocation, and the pipeline key of the plain name of the highest job that it names.
    *optional(Id, "invocation_key", "name_key"),
    Index("ix_meta_openlineage_run", "run_key"),
    Index("ix_meta_openlineage_parent", "parent_key"),
    Index("ix_meta_openlineage_root", "root_key"),
    Index("ix_meta_openlineage_dag_run", "dag_run_key"),
    Index("ix_meta_openlineage_tracked", "is_tracked"),
    Index("ix_meta_openlineage_invocation", "invocation_key"),
    Index("ix_meta_openlineage_name", "name_key"),
)

#: For each job name, the namespace whose job has the pipeline of that plain name, and the event that won it.
openlineage_names = Table(
    "meta_openlineage_names",
    metadata,
    key("name_key"),
    *required(Text, "project", "environment", "job_namespace"),
    *required(Integer, "bid_rank"),
    *required(Timestamp, "first_at"),
    # Until then an earlier event can take the name.
    *optional(Timestamp, "open_until"),
)

#: The entries that cleanup has deleted. Without its family, a repeat of one of their events would count anew.
#: The runs of dbt-ol whose invocation an attempt holds are here too.
openlineage_expired = Table(
    "meta_openlineage_expired",
    metadata,
    key("entry_id"),
    *required(Text, "project", "environment"),
    *required(Timestamp, "last_at"),
)

#: Every run key and DAG run key of the families that have an index.
openlineage_members = Table(
    "meta_openlineage_members",
    metadata,
    key("member_key"),
    *required(Id, "family_key"),
    Index("ix_meta_openlineage_members_family", "family_key"),
)

openlineage_index = Table(
    "meta_openlineage_index",
    metadata,
    key("item_id"),
    *required(Id, "family_key"),
    *optional(Id, "group_key"),
    *optional(String(50), "sort_key"),
    *required(Text, "item_json"),
    Index("ix_meta_openlineage_index_family", "family_key"),
    Index("ix_meta_openlineage_index_group", "group_key", "sort_key"),
)

#: When streams were writing each dataset name. A stream's one write moves on, so SLA history needs these.
stream_spans = Table(
    "meta_stream_spans",
    metadata,
    key("span_id"),
    *required(Id, "name_key"),
    *required(Text, "project", "environment"),
    *required(Timestamp, "started_at", "ended_at"),
    Index("ix_meta_stream_spans_name", "name_key", "ended_at"),
)
