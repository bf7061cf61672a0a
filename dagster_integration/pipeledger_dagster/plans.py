"""A run's execution plan. A step downstream of a failure has no event, so it appears only in the plan."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter

import dagster as dg

from pipeledger_dagster.storage import ExecutionPlanSnapshot

#: A node's name, and the mapping key of a dynamic step.
Step = tuple[str, str | None]
#: A step's key, and the name of its dynamic output.
FanOut = tuple[str, str]
_UNRESOLVED = "?"


@dataclass(frozen=True)
class Plan:
    steps: tuple[Step, ...] = ()
    #: Nodes whose steps are known only once this output has been produced.
    mapped: Mapping[str, FanOut] = field(default_factory=dict)
    #: Mapping keys that a re-execution inherits.
    known_keys: Mapping[FanOut, Sequence[str]] = field(default_factory=dict)
    #: Each node's parents, in topological order.
    parents: Mapping[str, Collection[str]] = field(default_factory=dict)
    terminal_nodes: tuple[str, ...] | None = None
    assets: frozenset[dg.AssetKey] = frozenset()
    checked_assets: frozenset[dg.AssetKey] = frozenset()
    partitioned_assets: frozenset[dg.AssetKey] = frozenset()
    #: The assets that each node writes, itself or through later ops of the same graph-backed asset.
    writes: Mapping[str, Collection[dg.AssetKey]] = field(default_factory=dict)
    #: The checks of each node that does nothing else.
    checks: Mapping[str, Sequence[dg.AssetCheckKey]] = field(default_factory=dict)
    #: The assets that each node writes or observes itself, and its op's tags.
    outputs: Mapping[str, Collection[dg.AssetKey]] = field(default_factory=dict)
    tags: Mapping[str, Mapping[str, str]] = field(default_factory=dict)


def join_step_key(step: Step) -> str:
    return step[0] if step[1] is None else f"{step[0]}[{step[1]}]"


def split_step_key(key: str) -> Step:
    name, bracket, rest = key.partition("[")
    return name, rest.removesuffix("]") if bracket else None


def plan_from(snapshot: ExecutionPlanSnapshot) -> Plan:
    snaps = {snap.key: snap for snap in snapshot.steps}
    chosen = {key: split_step_key(key) for key in snapshot.step_keys_to_execute if key in snaps}
    parents: dict[str, set[str]] = {name: set() for name, _ in chosen.values()}
    outputs = {key: [output.properties for output in snaps[key].outputs if output.properties] for key in chosen}
    checks = {}
    for key, (name, _) in chosen.items():
        upstream = (step for input_ in snaps[key].inputs for step in input_.upstream_step_keys)
        parents[name] |= {split_step_key(step)[0] for step in upstream} & parents.keys()
        if outputs[key] and all(output.asset_check_key for output in outputs[key]):
            checks[name] = [output.asset_check_key for output in outputs[key] if output.asset_check_key]
    # An asset's rows are the run's result even when a check of it follows.
    working = parents.keys() - checks.keys() or parents.keys()
    terminal = set(working).difference(*(parents[name] for name in working))
    inherited = snapshot.initial_known_state.dynamic_mappings if snapshot.initial_known_state else {}
    produced = [output for group in outputs.values() for output in group]
    order = list(TopologicalSorter(parents).static_order())
    return Plan(
        steps=tuple(step for step in chosen.values() if step[1] != _UNRESOLVED),
        mapped={name: _fan_out(snapshot, key) for key, (name, map_key) in chosen.items() if map_key == _UNRESOLVED},
        known_keys={(step, output): keys or () for step, named in inherited.items() for output, keys in named.items()},
        parents={name: parents[name] for name in order},
        terminal_nodes=tuple(sorted(terminal)),
        assets=frozenset(output.asset_key for output in produced if output.asset_key),
        checked_assets=frozenset(output.asset_check_key.asset_key for output in produced if output.asset_check_key),
        partitioned_assets=frozenset(one.asset_key for one in produced if one.asset_key and one.is_asset_partitioned),
        writes=_writes(snapshot, order),
        checks=checks,
        outputs={name: [one.asset_key for one in outputs[key] if one.asset_key] for key, (name, _) in chosen.items()},
        tags={name: snaps[key].tags or {} for key, (name, _) in chosen.items()},
    )


def _writes(snapshot: ExecutionPlanSnapshot, order: Sequence[str]) -> dict[str, set[dg.AssetKey]]:
    """Return each node's assets. `order` has the nodes that run, parents first."""
    writes: dict[str, set[dg.AssetKey]] = {name: set() for name in order}
    inputs: dict[str, set[tuple[str, str]]] = {name: set() for name in order}
    asset_outputs = set()
    for snap in snapshot.steps:
        if (name := split_step_key(snap.key)[0]) not in writes:
            continue
        handles = (handle for input_ in snap.inputs for handle in input_.upstream_output_handles)
        inputs[name] |= {(split_step_key(handle.step_key)[0], handle.output_name) for handle in handles}
        for output in snap.outputs:
            if output.properties and output.properties.asset_key:
                asset_outputs.add((name, output.name))
                if getattr(output.properties.asset_execution_type, "name", None) != "OBSERVATION":
                    writes[name].add(output.properties.asset_key)
    for name in reversed(order):
        for parent, _ in inputs[name] - asset_outputs:
            # An op inside a graph is named "graph.op".
            if parent in writes and parent.partition(".")[0] == name.partition(".")[0]:
                writes[parent] |= writes[name]
    return {name: keys for name, keys in writes.items() if keys}


def _fan_out(snapshot: ExecutionPlanSnapshot, key: str) -> FanOut:
    """Follow a mapped step upstream, to the dynamic output that gives it its keys."""
    snaps = {snap.key: snap for snap in snapshot.steps}
    for input_ in snaps[key].inputs:
        for handle in input_.upstream_output_handles:
            if handle.step_key not in snaps:
                continue
            if split_step_key(handle.step_key)[1] == _UNRESOLVED:
                return _fan_out(snapshot, handle.step_key)
            for output in snaps[handle.step_key].outputs:
                if output.name == handle.output_name and output.properties and output.properties.is_dynamic:
                    return handle.step_key, handle.output_name
    return key, ""
