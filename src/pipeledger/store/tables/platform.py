"""The latest report of each orchestrator's own condition."""

from sqlalchemy import Table, Text

from pipeledger.store.tables.columns import key, metadata, optional, required
from pipeledger.store.types import Id, Timestamp

platform_reports = Table(
    "meta_platform_reports",
    metadata,
    key("reporter_key"),
    *required(Id, "source_key"),
    *required(Timestamp, "reported_at"),
    *required(Text, "report_json"),
    # The queues that have not moved, as earlier reports showed them too.
    *optional(Text, "stalls_json"),
)
