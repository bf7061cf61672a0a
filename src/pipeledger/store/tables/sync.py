"""The sync state that a target keeps of its source."""

from sqlalchemy import Date, String, Table, Text

from pipeledger.store.tables.columns import key, metadata, required

#: The digest that a day of a table had in the source when it was copied.
synced_days = Table(
    "meta_synced_days", metadata, key("table_name", String(128)), key("day", Date), *required(Text, "digest")
)
