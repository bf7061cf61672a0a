"""Reads a run's totals from its attempts: all of them, or only those of the nodes that changed."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Set
from operator import itemgetter
from typing import NamedTuple
from zlib import crc32

from sqlalchemy import bindparam, select
from sqlalchemy.engine import Connection

from pipeledger.rules.rollup import AttemptSummary, Counts, recount, roll_up
from pipeledger.store import tables
from pipeledger.store.rows import Row, fetch, fetch_in

_NODE = tables.nodes.c
_INSTANCE_BITS = 0xFFFF
_MOST_NAMES = 20
_COLUMNS = ("node_id", "node_name", "map_key", "attempt", "status", "run_end_at", "reported_at", "rows_processed")
_SUMMARIES = select(_NODE.run_id, *(_NODE[name] for name in _COLUMNS))
_summary_values = itemgetter(*_COLUMNS)
_OF_RUN = _SUMMARIES.where(_NODE.run_id == bindparam("run_id"))
_IN_RANGE = _OF_RUN.where(_NODE.instance_hash.between(bindparam("low"), bindparam("high")))
_UNHASHED = _OF_RUN.where(_NODE.instance_hash.is_(None))


class AttemptEdit(NamedTuple):
    """An attempt's row of meta_node_runs, before and after this transaction. None where it has no row."""

    before: Row | None
    after: Row | None


def instance_hash(node_name: str, map_key: str | None) -> int:
    """Return the number under which the tries of one node, or of one instance of a mapped node, are indexed.

    The high bits are the name's, so that all the instances of a node are one range.
    """
    name, instance = (crc32(text.encode(errors="replace")) for text in (node_name, f"{node_name}[{map_key}]"))
    return (name >> 1 & ~_INSTANCE_BITS) | (instance & _INSTANCE_BITS)


def load_summaries(connection: Connection, run_ids: Iterable[str]) -> dict[str, list[AttemptSummary]]:
    attempts: dict[str, list[AttemptSummary]] = {run_id: [] for run_id in run_ids}
    for row in fetch_in(connection, _SUMMARIES, _NODE.run_id, attempts):
        attempts[row["run_id"]].append(_summary(row))
    return attempts


def with_edits(attempts: Iterable[AttemptSummary], edits: Collection[AttemptEdit]) -> list[AttemptSummary]:
    replaced = {edit.before["node_id"] for edit in edits if edit.before}
    kept = [attempt for attempt in attempts if attempt.node_id not in replaced]
    return kept + [_summary(edit.after) for edit in edits if edit.after]


def edits_by_run(edits: Iterable[AttemptEdit]) -> dict[str, list[AttemptEdit]]:
    """Group edits by run. An attempt that moved is a deletion in one run, and an addition in another."""
    grouped = defaultdict(list)
    for edit in edits:
        before, after = edit
        if before and after and before["run_id"] != after["run_id"]:
            grouped[before["run_id"]].append(AttemptEdit(before, None))
            grouped[after["run_id"]].append(AttemptEdit(None, after))
        elif row := after or before:
            grouped[row["run_id"]].append(edit)
    return grouped


def recount_run(
    connection: Connection, run: Row, was_terminal: Set[str], terminal: Set[str], edits: Collection[AttemptEdit]
) -> Counts | None:
    """Return a stored run's counts after edits and new terminal nodes, or None if that takes all of its attempts."""
    if len(names := was_terminal ^ terminal) > _MOST_NAMES:
        return None
    instances = {(row["node_name"], row["map_key"]) for edit in edits for row in (edit.before, edit.after) if row}
    hashes = {instance_hash(*instance) for instance in instances}
    rows = fetch_in(connection, _OF_RUN, _NODE.instance_hash, hashes, run_id=run["run_id"])
    rows += fetch(connection, _UNHASHED, run_id=run["run_id"])
    for low in {instance_hash(name, None) & ~_INSTANCE_BITS for name in names}:
        rows += fetch(connection, _IN_RANGE, run_id=run["run_id"], low=low, high=low | _INSTANCE_BITS)
    found = set(map(_summary, rows))
    after = [one for one in found if one.node_name in names or (one.node_name, one.map_key) in instances]
    before = with_edits(after, [AttemptEdit(edit.after, edit.before) for edit in edits])
    counts = Counts(*(run[name] for name in Counts._fields))
    if terminal <= names:
        # No other node has rows that count.
        counts, was_terminal = counts._replace(rows_processed=None), set()
    return recount(counts, roll_up(before, was_terminal), roll_up(after, terminal))


def _summary(row: Row) -> AttemptSummary:
    return AttemptSummary._make(_summary_values(row))
