"""The business context of pipelines: criticality, owner and process."""

from sqlalchemy import Column, String, Table, Text

from pipeledger.store.tables.columns import metadata, optional
from pipeledger.store.types import Id, Word

#: People insert rows by hand, so the key is the names themselves, at lengths that every engine can index.
pipeline_context = Table(
    "dim_pipeline_context",
    metadata,
    Column("project", String(100), primary_key=True, server_default="default"),
    Column("environment", String(50), primary_key=True, server_default="default"),
    Column("pipeline_name", String(300), primary_key=True),
    *optional(Word, "business_criticality"),
    *optional(Text, "business_owner", "business_process", "notes"),
    # These three are NULL in a row that was inserted by hand. The digest reveals a later edit by hand.
    *optional(Id, "pipeline_key"),
    *optional(Word, "origin"),
    *optional(Id, "written_digest"),
)
