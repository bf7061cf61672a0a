"""A run's totals, from its attempts."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from pipeledger.model.events import Detail
from pipeledger.model.ids import DatasetId
from pipeledger.model.times import EARLIEST

_LARGEST_COUNT = 2**63 - 1


class AttemptSummary(NamedTuple):
    node_id: str
    node_name: str
    map_key: str | None
    attempt: int
    status: str
    ended_at: datetime | None
    reported_at: datetime
    rows: int | None


class Counts(NamedTuple):
    nodes_total: int
    nodes_succeeded: int
    nodes_failed: int
    nodes_skipped: int
    rows_processed: int | None


@dataclass(frozen=True)
class Rollup:
    counts: Counts
    has_failed_attempt: bool
    #: The node that failed first, among those that stayed failed. A teardown only if there is no other.
    first_failure: AttemptSummary | None
    #: How many more instances of that node stayed failed.
    other_failed_instances: int = 0
    #: How many of `nodes_failed` are teardowns.
    teardowns_failed: int = 0


def sum_known(values: Iterable[int | None]) -> int | None:
    """Sum the values that are not None, capped at the largest BIGINT. Return None if there are none."""
    known = [value for value in values if value is not None]
    return min(sum(known), _LARGEST_COUNT) if known else None


def roll_up(
    attempts: Collection[AttemptSummary], terminal_nodes: Collection[str] | None, teardown_nodes: Collection[str] = ()
) -> Rollup:
    """Count each (node, map key) once, by its last attempt. Rows come from the terminal nodes."""
    by_node: dict[tuple[str, str | None], list[AttemptSummary]] = {}
    for attempt in attempts:
        by_node.setdefault((attempt.node_name, attempt.map_key), []).append(attempt)
    last = [_last(tries) for tries in by_node.values()]
    counts = Counter(attempt.status for attempt in last)
    terminal = set(terminal_nodes or ())
    failed = [attempt for attempt in last if attempt.status == "FAILURE"]
    rows = sum_known(_rows(tries) for (name, _), tries in by_node.items() if name in terminal)
    decisive = [attempt for attempt in failed if attempt.node_name not in teardown_nodes]
    first = min(decisive or failed, key=lambda one: (one.ended_at or EARLIEST, one.node_id), default=None)
    return Rollup(
        Counts(len(last), counts["SUCCESS"], counts["FAILURE"], counts["SKIPPED"], rows),
        has_failed_attempt=any(attempt.status == "FAILURE" for attempt in attempts),
        first_failure=first,
        other_failed_instances=sum(one.node_name == first.node_name for one in failed) - 1 if first else 0,
        teardowns_failed=len(failed) - len(decisive),
    )


def recount(run: Counts, before: Rollup, after: Rollup) -> Counts | None:
    """Return a run's counts after some of its nodes changed, given the rollups of those nodes alone.

    Return None if the other nodes matter too: the first failure may be another, or the sum of rows is in doubt.
    """
    old, new = before.counts, after.counts
    # Then only the other nodes say whether the run has 0 rows or no count.
    loses_rows = (
        new.rows_processed is None and old.rows_processed is not None and old.rows_processed == run.rows_processed
    )
    if before.has_failed_attempt or after.has_failed_attempt or loses_rows or run.rows_processed == _LARGEST_COUNT:
        return None
    return Counts(
        run.nodes_total - old.nodes_total + new.nodes_total,
        run.nodes_succeeded - old.nodes_succeeded + new.nodes_succeeded,
        run.nodes_failed,
        run.nodes_skipped - old.nodes_skipped + new.nodes_skipped,
        sum_known([run.rows_processed, old.rows_processed and -old.rows_processed, new.rows_processed]),
    )


def rows_written(detail: Detail) -> int | None:
    return sum_known(output.rows for output in detail.outputs if output.kind == "write")


def terminal_by_data(steps: Iterable[tuple[str, Detail]]) -> tuple[str, ...]:
    """Return the nodes whose outputs no later node reads. `steps` are (node, detail) pairs, ordered by end time."""
    writers: dict[DatasetId, set[str]] = {}
    nodes: set[str] = set()
    upstream: set[str] = set()
    for node, detail in steps:
        nodes.add(node)
        for dataset in detail.inputs:
            upstream |= writers.get(dataset, set()) - {node}
        for output in detail.outputs:
            writers.setdefault(output.dataset, set()).add(node)
    return tuple(sorted(nodes - upstream))


def _last(tries: list[AttemptSummary]) -> AttemptSummary:
    if len(tries) == 1:
        return tries[0]
    highest = max(tries, key=lambda one: one.attempt)
    # A state given without starting, such as a skip while a retry waited, comes after the tries.
    unstarted = [one for one in tries if one.attempt == 0 and one.reported_at >= highest.reported_at]
    return unstarted[0] if unstarted else highest


def _rows(tries: list[AttemptSummary]) -> int | None:
    succeeded = [one for one in tries if one.status == "SUCCESS"]
    return max(succeeded, key=lambda one: one.attempt).rows if succeeded else None
