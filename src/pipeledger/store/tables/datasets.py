"""Datasets, their names and their declarations."""

from sqlalchemy import BigInteger, Boolean, Index, Table, Text

from pipeledger.store.tables.columns import key, metadata, optional, required
from pipeledger.store.tables.declarations import declaration_columns
from pipeledger.store.types import Id, Timestamp, Word

#: The key is that of the display name.
datasets = Table(
    "meta_datasets",
    metadata,
    key("dataset_key"),
    *required(Text, "environment", "namespace", "dataset_name"),
    # The project that declares it.
    *optional(Text, "project", "kind"),
    *declaration_columns(),
    *optional(Word, "anomaly_sensitivity"),
    *required(Word, "state"),
    *optional(Timestamp, "retired_at"),
    *required(Boolean, "in_config"),
    *optional(BigInteger, "min_rows", "max_rows"),
    Index("ix_meta_datasets_sla", "sla_seen_at"),
)

dataset_names = Table(
    "meta_dataset_names",
    metadata,
    key("name_key"),
    *required(Id, "dataset_key"),
    *required(Text, "environment", "namespace", "dataset_name"),
    # False for a name that only the config has.
    *required(Boolean, "is_reported"),
    # Made from the last dotted part, to find a name by its suffix.
    *required(Id, "tail_key"),
    Index("ix_meta_names_dataset", "dataset_key"),
    Index("ix_meta_names_tail", "tail_key"),
)

#: Reports that two names are one dataset.
dataset_aliases = Table(
    "meta_dataset_aliases",
    metadata,
    key("alias_id"),
    *required(Text, "environment"),
    *required(Id, "name_key", "other_key"),
    *required(Boolean, "is_catalog"),
    # Set where the alias lasts only as long as that declaration repeats it.
    *optional(Id, "declaration_id"),
    Index("ix_meta_aliases_name", "name_key"),
    Index("ix_meta_aliases_declaration", "declaration_id"),
)

#: Each code location's latest declaration of a name.
dataset_declarations = Table(
    "meta_dataset_declarations",
    metadata,
    key("declaration_id"),
    *required(Id, "name_key", "location_key"),
    *required(Text, "environment", "code_json"),
    *required(Timestamp, "declared_at"),
    # The time of the listing that no longer had it.
    *optional(Timestamp, "missing_since"),
    Index("ix_meta_declarations_name", "name_key"),
    Index("ix_meta_declarations_location", "location_key"),
)

#: Each location's newest listing.
dataset_listings = Table(
    "meta_dataset_listings",
    metadata,
    key("location_key"),
    *required(Timestamp, "listed_at"),
    *required(Text, "name_keys_json"),
    # A [name key, check name] pair for each check that it defines. NULL if the listing did not say.
    *optional(Text, "checks_json"),
)
