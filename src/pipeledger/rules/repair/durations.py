"""How many runs a step takes, and how long those usually last."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from statistics import median

from pipeledger.model.times import NEVER
from pipeledger.rules.repair import facts
from pipeledger.rules.repair.facts import Pipeline
from pipeledger.rules.repair.rehearsal import PLANNED, Need
from pipeledger.rules.repair.tables import Slot, Table
from pipeledger.rules.repair.work import run_of

_RECENT_BUILDS = 15


def runs_of(needs: Mapping[Slot, Need]) -> list[dict[Slot, Need]]:
    """Return the needs by the run that will meet them."""
    runs: dict[datetime, dict[object, dict[Slot, Need]]] = {}
    for slot, need in needs.items():
        # A script may load each region in a run of its own.
        name = slot.part and (slot.part if slot.table.history.is_asset else need.state != facts.FAILED and run_of(slot))
        runs.setdefault(slot.end, {}).setdefault(name or None, {})[slot] = need
    if any(slot.table.history.is_asset for slot in needs):
        return [run for own in runs.values() for run in own.values()]
    # The run of a period also writes what has no period, and that of a region what has no region.
    whole = runs.pop(NEVER) if len(runs) > 1 and NEVER in runs else {}
    found: list[dict[Slot, Need]] = []
    for own in runs.values():
        shared = own.pop(None) if len(own) > 1 and None in own and not any(slot.part for slot in own[None]) else {}
        found += own.values()
        found[-1] |= shared
    for run in whole.values():
        found[-1] |= run
    return found


def expected_seconds(pipeline: Pipeline, runs: Sequence[Mapping[Slot, Need]], of_a_run: float | None) -> int | None:
    """Add up the runs, as if one came after another."""
    seconds: dict[Table, dict[str, float]] = {}
    total = 0.0
    for needs in runs:
        if of_a_run is not None and not all(_is_by_node(pipeline, slot) for slot in needs):
            total += of_a_run
            continue
        nodes: dict[str, float] = {}
        for slot, need in needs.items():
            usual = seconds.get(slot.table) or seconds.setdefault(slot.table, node_seconds(slot.table))
            for node in {write.node_name for write in need.model.writes} & usual.keys() if need.model else ():
                nodes[node] = max(usual[node], nodes.get(node, 0))
        if not nodes:
            return None
        # The record of a run has no node, and lasts as long as they all do.
        total += nodes.get("") or sum(nodes.values())
    return round(total)


def _is_by_node(pipeline: Pipeline, slot: Slot) -> bool:
    history = slot.table.history
    return history.is_asset or (history.is_dataset and pipeline.orchestrator in ("airflow", "dbt"))


def node_seconds(table: Table) -> dict[str, float]:
    """Return how long each node usually takes to write one of a table's partitions."""
    builds = [one for one in table.builds if one.at < PLANNED]
    # One of Dagster's runs may build a range of them.
    shares = Counter(one.run_id for one in builds) if table.history.is_asset else None
    times: dict[str, list[float]] = {}
    for build in builds[-_RECENT_BUILDS:]:
        for write in build.writes:
            if write.run_id:
                seconds = (write.at - write.started_at).total_seconds()
                times.setdefault(write.node_name, []).append(seconds / shares[build.run_id] if shares else seconds)
    return {node: median(own) for node, own in times.items()}
