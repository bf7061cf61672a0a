"""The rows that must not depend on the order, the repeats or the batches in which events arrive."""

from pipeledger.store import tables
from tests.support.contents import DERIVED, contents

FACTS = (
    tables.runs,
    tables.nodes,
    tables.failures,
    tables.active_runs,
    tables.pipelines,
    tables.dataset_metrics,
    tables.checks,
    tables.asset_failures,
    tables.datasets,
    tables.dataset_names,
    tables.edges,
    tables.column_edges,
    tables.pipeline_edges,
)
BOOKKEEPING = (
    "created_at",
    "updated_at",
    "sla_seen_at",
    "partitions_seen_at",
    "minutes_since_success",
    "hours_overdue",
)


def settled(url, without=()):
    return contents(url, (*FACTS, *DERIVED), (*BOOKKEEPING, *without))
