"""What Airflow's hooks reported to its lineage collector."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

_COLLECTOR_MODULES = ("airflow.sdk.lineage", "airflow.lineage.hook")


class PlaceholderReader:
    """A placeholder lineage reader. Airflow collects nothing until a plugin registers one, and never calls it."""


@dataclass(frozen=True)
class Statement:
    """SQL that a hook ran."""

    hook: Any
    sql: str
    rows: int | None
    database: str | None
    schema: str | None


@dataclass(frozen=True)
class HookLineage:
    inputs: Sequence[Any] = ()
    outputs: Sequence[Any] = ()
    statements: Sequence[Statement] = ()


def take_hook_lineage() -> HookLineage:
    """Return what hooks have reported since the last call: `dag.test()` runs every task in one process."""
    collector = _collector_in_use()
    if collector is None:
        return HookLineage()
    # Each store maps a key to a tuple, in every version. Nothing public empties them, or counts repeats.
    inputs, outputs, extras = (dict(getattr(collector, name, {})) for name in ("_inputs", "_outputs", "_extra"))
    counts = getattr(collector, "_extra_counts", {})
    seen = vars(collector).setdefault("_pipeledger_seen", {})
    statements = []
    for key, (kind, value, hook) in extras.items():
        repeats, seen[key] = counts[key] - seen.get(key, 0), counts[key]
        if kind == "sql_job" and repeats:
            rows = value.get("row_count")
            place = value.get("default_db"), value.get("default_schema")
            statements.append(Statement(hook, str(value["sql"]), rows and rows * repeats, *place))
    new = [[entry[0] for key, entry in side.items() if key not in seen] for side in (inputs, outputs)]
    seen |= dict.fromkeys([*inputs, *outputs], 1)
    return HookLineage(new[0], new[1], statements)


def _collector_in_use() -> Any:
    """Return the collector only if a hook has created it, since creating one loads every provider."""
    for name in _COLLECTOR_MODULES:
        members = getattr(sys.modules.get(name), "__dict__", {})
        getter: Any = members.get("get_hook_lineage_collector")
        is_cached = hasattr(getter, "cache_info") and getter.cache_info().currsize
        if is_cached or members.get("_hook_lineage_collector"):
            return members["get_hook_lineage_collector"]()
    return None
