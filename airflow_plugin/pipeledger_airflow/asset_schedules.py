"""Reads which assets start each DAG, and which DAGs have those assets as outlets."""

from collections import defaultdict
from functools import cache
from typing import Any

from sqlalchemy import column, func, select, table, union_all
from sqlalchemy.engine import Connection

from pipeledger_airflow.versions import IS_AIRFLOW_2

_ASSET = "dataset" if IS_AIRFLOW_2 else "asset"
_ID = f"{_ASSET}_id"


def read_asset_schedules(connection: Connection) -> dict[str, set[tuple[str, str | None]]]:
    """Return (asset URI, producing DAG or None) pairs by DAG. Every asset of a condition counts."""
    schedules = defaultdict(set)
    for dag_id, uri, producer in connection.execute(_query()).all():
        schedules[dag_id].add((uri, producer))
    return schedules


@cache
def _query() -> Any:
    assets = _table(_ASSET, "id", "uri", "name")
    direct = _table(f"dag_schedule_{_ASSET}_reference", "dag_id", _ID)
    by_alias = _table(f"dag_schedule_{_ASSET}_alias_reference", "dag_id", "alias_id")
    # An alias has its assets once a task has attached them.
    aliased = _table(f"{_ASSET}_alias_{_ASSET}", "alias_id", _ID)
    parts = [
        select(direct.c.dag_id, assets.c.id, assets.c.uri).join_from(direct, assets, assets.c.id == direct.c[_ID]),
        select(by_alias.c.dag_id, assets.c.id, assets.c.uri)
        .join_from(by_alias, aliased, aliased.c.alias_id == by_alias.c.alias_id)
        .join(assets, assets.c.id == aliased.c[_ID]),
    ]
    if not IS_AIRFLOW_2:
        parts += [_by_reference(assets, "name"), _by_reference(assets, "uri")]
    wanted, outlets = union_all(*parts).subquery("wanted"), _table(f"task_outlet_{_ASSET}_reference", "dag_id", _ID)
    source = wanted.outerjoin(outlets, outlets.c[_ID] == wanted.c.id)
    return select(wanted.c.dag_id, wanted.c.uri, outlets.c.dag_id).select_from(source)


def _by_reference(assets: Any, field: str) -> Any:
    """Select the assets of `Asset.ref`. One that no DAG defines goes by the reference itself."""
    references = _table(f"dag_schedule_asset_{field}_reference", "dag_id", field)
    active = _table("asset_active", "name", "uri")
    source = references.outerjoin(active, active.c[field] == references.c[field]).outerjoin(
        assets, (assets.c.name == active.c.name) & (assets.c.uri == active.c.uri)
    )
    return select(references.c.dag_id, assets.c.id, func.coalesce(assets.c.uri, references.c[field])).select_from(
        source
    )


def _table(name: str, *columns: str) -> Any:
    return table(name, *map(column, columns))
