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


def split_step_key(key: str) -> Step:
    name, bracket, rest = key.partition("[")
    return name, rest.removesuffix("]") if bracket else None


def plan_from(snapshot: ExecutionPlanSnapshot) -> Plan:
    snaps = {snap.key: snap for snap in snapshot.steps}
    chosen = {key: split_step_key(key) for key in snapshot.step_keys_to_execute if key in snaps}
    parents: dict[str, set[str]] = {name: set() for name, _ in chosen.values()}
    outputs = {key: [output.properties for output in snaps[key].outputs if output.properties] for key in chosen}
    checks = set()
    for key, (name, _) in chosen.items():
        upstream = (step for input_ in snaps[key].inputs for step in input_.upstream_step_keys)
        parents[name] |= {split_step_key(step)[0] for step in upstream} & parents.keys()
        if outputs[key] and all(output.asset_check_key for output in outputs[key]):
            checks.add(name)
    # An asset's rows are the run's result even when a check of it follows.
    working = parents.keys() - checks or parents.keys()
    terminal = set(working).difference(*(parents[name] for name in working))
    inherited = snapshot.initial_known_state.dynamic_mappings if snapshot.initial_known_state else {}
    produced = [output for group in outputs.values() for output in group]
    return Plan(
        steps=tuple(step for step in chosen.values() if step[1] != _UNRESOLVED),
        mapped={name: _fan_out(snapshot, key) for key, (name, map_key) in chosen.items() if map_key == _UNRESOLVED},
        known_keys={(step, output): keys or () for step, named in inherited.items() for output, keys in named.items()},
        parents={name: parents[name] for name in TopologicalSorter(parents).static_order()},
        terminal_nodes=tuple(sorted(terminal)),
        assets=frozenset(output.asset_key for output in produced if output.asset_key),
        checked_assets=frozenset(output.asset_check_key.asset_key for output in produced if output.asset_check_key),
    )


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
