"""Inlets, outlets with their extras, and the assets that hooks report."""

from collections.abc import Iterable, Mapping
from typing import Any

from pipeledger.model.events import Detail
from pipeledger.recorder.node import Node, detail_of
from pipeledger_airflow.versions import outlet_events

_ROWS = ("row_count", "rows", "rowcount", "num_rows", "record_count")
_BYTES = ("byte_count", "bytes", "size_bytes", "size")
_COLUMNS = ("columns", "schema")


def declared_detail(task_instance: Any, *, skip_aliases: bool = False) -> Detail:
    task, node = task_instance.task, Node()
    for inlet in filter(None, map(_name, task.inlets or ())):
        node.input(inlet)
    events = outlet_events(task_instance) if task.outlets else None
    for outlet in task.outlets or ():
        is_alias = type(outlet).__name__.endswith("Alias")
        event = events[outlet] if events is not None and (is_alias or hasattr(outlet, "uri")) else None
        if is_alias:
            for uri, extra in () if skip_aliases else _resolved(event):
                _output(node, uri, extra)
        elif name := _name(outlet):
            _output(node, name, getattr(event, "extra", None))
    return detail_of(node)


def hook_detail(inputs: Iterable[Any], outputs: Iterable[Any]) -> Detail:
    node = Node()
    for asset in inputs:
        node.input(asset.uri)
    for asset in outputs:
        node.output(asset.uri)
    return detail_of(node)


def _name(entity: Any) -> str | None:
    """Return a dataset's name: an asset's URI, or an older lineage entity's URL or database and name."""
    kind = type(entity).__name__
    if kind == "Table":
        return f"{entity.database}.{entity.name}"
    if kind == "AssetNameRef":
        return str(entity.name)
    name = getattr(entity, "uri", None) or getattr(entity, "url", None)
    return name if isinstance(name, str) else None


def _resolved(event: Any) -> list[tuple[str, Any]]:
    """Return the assets that the task attached to an alias."""
    if hasattr(event, "dataset_alias_events"):
        return [(entry["dest_dataset_uri"], entry["extra"]) for entry in event.dataset_alias_events]
    return [(entry.dest_asset_key.uri, entry.extra) for entry in getattr(event, "asset_alias_events", ())]


def _output(node: Node, name: str, extra: Mapping[str, Any] | None) -> None:
    values = {str(key).lower(): value for key, value in (extra or {}).items()}

    # An extra is free-form, so a value of another type is ignored without a warning.
    def first(keys: Iterable[str], kind: Any) -> Any:
        found = (values.get(key) for key in keys)
        return next((value for value in found if isinstance(value, kind) and not isinstance(value, bool)), None)

    columns = first(_COLUMNS, Mapping | list)
    if isinstance(columns, list) and all(isinstance(column, Mapping) and "name" in column for column in columns):
        columns = {column["name"]: column.get("type", "") for column in columns}
    node.output(name, rows=first(_ROWS, int), byte_count=first(_BYTES, int), columns=columns or None)
