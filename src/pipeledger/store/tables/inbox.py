"""Events that a task has left in the store, for a courier to apply."""

from sqlalchemy import Table, Text

from pipeledger.store.tables.columns import key, metadata, required
from pipeledger.store.types import Id, Word

inbox = Table(
    "meta_inbox",
    metadata,
    key("parcel_id"),
    *required(Id, "project_key"),
    *required(Word, "format"),
    *required(Text, "events"),
)
