"""Reads a run's totals from its attempts: all of them, or only those of the nodes that changed."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from zlib import crc32

from sqlalchemy import bindparam, select
from sqlalchemy.engine import Connection

from pipeledger.rules.rollup import AttemptSummary, Counts, Rollup, recount, roll_up
from pipeledger.store import tables
from pipeledger.store.rows import Row, fetch, fetch_in

_NODE = tables.nodes.c
_COLUMNS = ("node_id", "node_name", "map_key", "attempt", "status", "run_end_at", "reported_at", "rows_processed")
_SUMMARIES = select(_NODE.run_id, *(_NODE[name] for name in _COLUMNS))
_OF_RUN = _SUMMARIES.where(_NODE.run_id == bindparam("run_id"))
_UNHASHED = _OF_RUN.where(_NODE.instance_hash.is_(None))


@dataclass(frozen=True)
class AttemptEdit:
    """An attempt's row of meta_node_runs, before and after this transaction. None where it has no row."""

    before: Row | None
    after: Row | None


def instance_hash(node_name: str, map_key: str | None) -> int:
    """Return the number under which the tries of one node, or of one instance of a mapped node, are indexed."""
    return crc32(f"{node_name}[{map_key}]".encode(errors="replace")) >> 1


def roll_up_runs(connection: Connection, terminal_nodes: Mapping[str, tuple[str, ...] | None]) -> dict[str, Rollup]:
    attempts: dict[str, list[AttemptSummary]] = {run_id: [] for run_id in terminal_nodes}
    for row in fetch_in(connection, _SUMMARIES, _NODE.run_id, attempts):
        attempts[row["run_id"]].append(_summary(row))
    return {run_id: roll_up(own, terminal_nodes[run_id]) for run_id, own in attempts.items()}


def edits_by_run(edits: Iterable[AttemptEdit]) -> dict[str, list[AttemptEdit]]:
    """Group edits by run. An attempt that moved is a deletion in one run, and an addition in another."""
    grouped = defaultdict(list)
    for edit in edits:
        before, after = edit.before, edit.after
        for run_id in {row["run_id"] for row in (before, after) if row}:
            sides = (row if row and row["run_id"] == run_id else None for row in (before, after))
            grouped[run_id].append(AttemptEdit(*sides))
    return grouped


def recount_run(
    connection: Connection, run: Row, terminal_nodes: Collection[str] | None, edits: Collection[AttemptEdit]
) -> Counts | None:
    """Return a stored run's counts after these edits, or None if that takes all of its attempts."""
    edited = [row for edit in edits for row in (edit.before, edit.after) if row]
    instances = {(row["node_name"], row["map_key"]) for row in edited}
    hashes = {instance_hash(*instance) for instance in instances}
    rows = fetch_in(connection, _OF_RUN, _NODE.instance_hash, hashes, run_id=run["run_id"])
    rows += fetch(connection, _UNHASHED, run_id=run["run_id"])
    after = [row for row in rows if (row["node_name"], row["map_key"]) in instances]
    edited_ids = {row["node_id"] for row in edited}
    before = [row for row in after if row["node_id"] not in edited_ids] + [one.before for one in edits if one.before]
    parts = (roll_up(list(map(_summary, side)), terminal_nodes) for side in (before, after))
    return recount(Counts(*(run[name] for name in Counts._fields)), *parts)


def _summary(row: Row) -> AttemptSummary:
    return AttemptSummary(*(row[name] for name in _COLUMNS))
