"""What the config and the code declare."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Index, Table, Text

from pipeledger.store.tables.columns import key, metadata, optional, pipeline_identity, required
from pipeledger.store.types import Id, Timestamp, Word


def declaration_columns() -> "list[Column[Any]]":
    return [
        *optional(Text, "owner", "layer", "description", "runbook"),
        *optional(Text, "business_owner", "business_process", "notes"),
        *optional(Word, "business_criticality"),
        *optional(Text, "freshness_sla", "due_by", "calendar", "sla_node", "upstream_json"),
        # The whole SLA, with its calendar. NULL means that there is none.
        *optional(Text, "sla_json", "sla_problem"),
        # `sla_seconds` is the maximum age. The window is that, or else the usual time between deadlines.
        *optional(BigInteger, "sla_seconds", "sla_window_seconds"),
        *optional(Timestamp, "sla_seen_at", "partitions_seen_at"),
        # The partitions that are expected, and how it is rerun.
        *optional(Text, "partitions_json", "rerun_json"),
    ]


pipelines = Table(
    "meta_pipelines",
    metadata,
    *pipeline_identity(is_key=True),
    *declaration_columns(),
    *required(Word, "state"),
    *optional(Timestamp, "retired_at"),
    *optional(Id, "replaced_by_key"),
    # The last refresh of the pipeline that this one replaced.
    *optional(Timestamp, "inherited_refresh_at"),
    *optional(Id, "sla_node_key"),
    *required(Boolean, "in_config"),
    # The latest declaration in the orchestrator's code.
    *optional(Word, "orchestrator", "presence"),
    *optional(Text, "source", "code_json"),
    *optional(Timestamp, "declared_at"),
    # `limits_json` has the time limits of the run and its nodes, and `triggered_by_json` the keys of datasets' names.
    *optional(Text, "max_duration", "limits_json", "triggered_by_json"),
)

#: A row for each owner of each pipeline and dataset.
owners = Table(
    "meta_owners",
    metadata,
    key("subject_key"),
    key("owner_key"),
    *required(Text, "owner", "subject", "environment"),
    *required(Word, "subject_type"),
    *optional(Text, "project"),
    Index("ix_meta_owners_owner", "owner_key", "subject_key"),
)

projects = Table(
    "meta_projects",
    metadata,
    key("project_key"),
    *required(Text, "project", "environment"),
    *required(Id, "config_id"),
    *required(Text, "config_json"),
    *required(Timestamp, "applied_at"),
)

#: Every config that was ever applied, so that a stale copy is not applied again.
config_versions = Table("meta_config_versions", metadata, key("config_id"), *required(Timestamp, "first_applied_at"))
