"""The cursors and run names that readers of an orchestrator's history keep between ticks."""

from sqlalchemy import Date, Table, Text

from pipeledger.store.tables.columns import key, metadata, optional, required
from pipeledger.store.types import Id, Timestamp

readers = Table(
    "meta_readers",
    metadata,
    key("reader_key"),
    *required(Id, "source_key"),
    *required(Text, "reader", "cursor_json"),
    *required(Timestamp, "seen_at"),
)

#: `pinned_on` is the day on which `cleanup` first saw the row.
run_names = Table(
    "meta_run_names", metadata, key("name_key"), *required(Text, "pipeline_name"), *optional(Date, "pinned_on")
)
