"""The writes that a person has marked as bad."""

from sqlalchemy import Boolean, Index, Table, Text

from pipeledger.store.tables.columns import key, metadata, optional, required
from pipeledger.store.types import Id, Timestamp

bad_marks = Table(
    "meta_bad_marks",
    metadata,
    key("mark_id"),
    # One of the dataset's names, which the mark follows if datasets are merged.
    *required(Id, "name_key"),
    *required(Text, "project", "environment", "namespace", "dataset_name", "reason", "marked_by"),
    *required(Timestamp, "since_at", "until_at", "marked_at"),
    # The two times are of the periods that were loaded, and not of the writes.
    *required(Boolean, "is_of_periods"),
    *optional(Text, "partition"),
    Index("ix_meta_bad_marks_name", "name_key"),
)
