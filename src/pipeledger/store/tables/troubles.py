"""The datasets that have bad or missing data, and the writes that may have changed that. Both are derived."""

from sqlalchemy import Boolean, Table, Text

from pipeledger.store.tables.columns import key, metadata, optional, required
from pipeledger.store.types import Id, Timestamp

#: A row for each subject that is in trouble, has a flaw on record, waits for a survey or has just had one.
troubles = Table(
    "meta_troubles",
    metadata,
    key("subject_key"),
    *optional(Text, "trouble_json"),
    *optional(Id, "flaws_digest"),
    *required(Boolean, "is_pending"),
    *required(Timestamp, "surveyed_at"),
)

#: Entries come here from meta_unjudged_writes, so that recording does nothing more for them.
unsurveyed_writes = Table(
    "meta_unsurveyed_writes",
    metadata,
    key("entry_id"),
    *required(Id, "dataset_key"),
    *required(Timestamp, "changed_from"),
)
