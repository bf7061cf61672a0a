"""The providers' outbox, each provider's status, and the links that they return."""

from sqlalchemy import BigInteger, Boolean, Index, Table, Text

from pipeledger.store.tables.columns import key, metadata, optional, required
from pipeledger.store.types import Id, Timestamp, Word

#: A row for each record and provider, from the commit of its facts until the provider has it.
provider_outbox = Table(
    "meta_provider_outbox",
    metadata,
    key("provider_key"),
    key("record_id"),
    *required(BigInteger, "position"),
    *required(Word, "kind"),
    *required(Boolean, "is_correction", "supersedes", "is_set_aside"),
    *required(Timestamp, "recorded_at"),
    *required(Text, "provider", "project", "environment", "fact_json"),
    # For a provider with several signals, once it has been tried. Each is sorted, with commas.
    *optional(Word, "waiting_signals", "refused_signals"),
    Index("ix_meta_outbox_queue", "provider_key", "is_set_aside", "position"),
    Index("ix_meta_outbox_position", "position"),
)

providers = Table(
    "meta_providers",
    metadata,
    key("provider_key"),
    *required(Text, "project", "environment", "provider"),
    *required(BigInteger, "delivered", "dropped"),
    *optional(Timestamp, "last_delivered_at", "failing_since"),
    *optional(Text, "last_error", "throttles_json"),
    *optional(Boolean, "is_durable"),
    *optional(Id, "lease_token"),
    *optional(Timestamp, "leased_until"),
)

run_links = Table("meta_run_links", metadata, key("run_id"), key("provider_key"), *required(Text, "provider", "url"))
