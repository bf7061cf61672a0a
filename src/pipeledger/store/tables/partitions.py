"""How far each subject's partitions have been checked, so that a tick reads only those that have fallen due since."""

from sqlalchemy import Table, Text

from pipeledger.store.tables.columns import key, metadata, optional, required
from pipeledger.store.types import Id, Timestamp

partition_checks = Table(
    "meta_partition_checks",
    metadata,
    key("subject_key"),
    # New at each save, so that a ticker with an older snapshot saves nothing.
    *required(Id, "token"),
    # The declaration that was checked.
    *required(Text, "partitions_json"),
    # The ends of the first period on record and of the last that was due. All are NULL if none can fall due.
    *optional(Timestamp, "first_end", "checked_until", "next_due_at"),
    # Set while some of its parts are missing: whoever wrote it since then may be their writer.
    *optional(Timestamp, "writers_since"),
    # The spans of the periods up to `checked_until` that are not wholly written. NULL for none.
    *optional(Text, "unwritten_json"),
)

#: The periods that a recorder changed once they were due, until a tick has checked them again.
partition_changes = Table(
    "meta_partition_changes",
    metadata,
    key("change_id"),
    *required(Id, "subject_key"),
    *required(Timestamp, "start_at", "end_at"),
)
