"""meta_dataset_declarations and meta_dataset_listings: the datasets that each code location last declared."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model import codec
from pipeledger.model.dbt import DBT
from pipeledger.model.events import Alias, DatasetDeclared, DatasetsListed
from pipeledger.model.ids import DEFAULT, SourceId, stable_id
from pipeledger.model.times import EARLIEST
from pipeledger.store import tables
from pipeledger.store.datasets.edges import redate_declared_edges, replace_declared_edges
from pipeledger.store.datasets.names import Name, add_aliases
from pipeledger.store.projects import ProjectId
from pipeledger.store.rows import Row, delete_in, fetch_by, fetch_in, save

_TABLE, _LISTINGS = tables.dataset_declarations, tables.dataset_listings


@dataclass(frozen=True)
class Redeclared:
    declaration_id: str
    event: DatasetDeclared
    is_missing: bool


def names_declared(events: Iterable[DatasetDeclared]) -> set[Name]:
    return {
        (event.environment, name) for event in events for name in (event.dataset, *event.upstream, *event.other_names)
    }


def datasets_in_code(connection: Connection, project: ProjectId) -> list[DatasetDeclared | DatasetsListed]:
    """Return events that declare a project's datasets as they stand, with a listing wherever one has vanished."""
    query = select(_TABLE.c.code_json, _TABLE.c.missing_since).where(_TABLE.c.environment == project[1])
    locations: dict[tuple[str, str], list[tuple[DatasetDeclared, datetime | None]]] = {}
    for text, missing_since in connection.execute(query.order_by(_TABLE.c.declaration_id)):
        if (event := decoded(text)).project == project[0]:
            locations.setdefault((event.source, event.location), []).append((event, missing_since))
    events: list[DatasetDeclared | DatasetsListed] = []
    for (source, location), declared in locations.items():
        events += [event for event, _ in declared]
        if listed_at := max((since for _, since in declared if since), default=None):
            present = tuple(event.dataset for event, since in declared if not since)
            events.append(DatasetsListed(declared[0][0].orchestrator, listed_at, present, location, *project, source))
    return events


def save_declarations(
    connection: Connection, declared: Sequence[DatasetDeclared], listed: Sequence[DatasetsListed]
) -> list[Redeclared]:
    """Store each dataset's newest declaration, with its aliases. Return those that changed."""
    locations = {*map(_location_key, declared), *map(_location_key, listed)}
    listings = _save_listings(connection, listed, locations)
    found = fetch_in(connection, select(_TABLE), _TABLE.c.location_key, locations)
    stored = {row["declaration_id"]: row for row in found}
    rows = dict(stored)
    events = {}
    for event in declared:
        row = _row(event)
        events[row["code_json"]] = event
        rows[row["declaration_id"]] = max(row, rows.get(row["declaration_id"], row), key=_rank)
    for key, row in rows.items():
        listed_at, names = listings.get(row["location_key"], (EARLIEST, set()))
        is_missing = listed_at >= row["declared_at"] and row["name_key"] not in names
        rows[key] = row | {"missing_since": listed_at if is_missing else None}
    changed, repeated = [], {}
    for row in save(connection, _TABLE, rows.values(), stored):
        key, code = row["declaration_id"], row["code_json"]
        if _is_repeat(row, stored.get(key)):
            repeated[key] = row["declared_at"]
        else:
            changed.append(Redeclared(key, events.get(code) or codec.decode(code), bool(row["missing_since"])))
    redate_declared_edges(connection, repeated)
    delete_in(connection, tables.dataset_aliases.c.declaration_id, [change.declaration_id for change in changed])
    for change in changed:
        if aliases := [(change.event.environment, alias) for alias in _aliases(change.event)]:
            add_aliases(connection, aliases, change.declaration_id)
    return changed


def _aliases(event: DatasetDeclared) -> list[Alias]:
    if event.orchestrator == DBT and event.dataset.namespace != DEFAULT:
        # A table is shown under one name, whichever orchestrator runs dbt.
        return [Alias(other, event.dataset, is_catalog=True) for other in event.other_names]
    return [Alias(event.dataset, other) for other in event.other_names]


def _is_repeat(row: Row, before: Row | None) -> bool:
    """Tell whether a declaration differs from the stored one only in its time, as after each run of dbt."""
    if before is None or before["missing_since"] or row["missing_since"]:
        return False
    old, new = (codec.encode(one["declared_at"]) for one in (before, row))
    return bool(before["code_json"].replace(old, new, 1) == row["code_json"])


def save_dependencies(connection: Connection, changed: Sequence[Redeclared]) -> None:
    for environment in {change.event.environment for change in changed}:
        links = {
            change.declaration_id: (
                set() if change.is_missing else {(above, change.event.dataset) for above in change.event.upstream},
                change.event.declared_at,
            )
            for change in changed
            if change.event.environment == environment
        }
        replace_declared_edges(connection, environment, links, "code")


def _save_listings(
    connection: Connection, listed: Iterable[DatasetsListed], locations: set[str]
) -> dict[str, tuple[datetime, set[str]]]:
    stored = fetch_by(connection, _LISTINGS.c.location_key, locations)
    rows = dict(stored)
    for event in listed:
        key, names = _location_key(event), sorted(name.key(event.environment) for name in event.datasets)
        row: Row = {"location_key": key, "listed_at": event.listed_at, "name_keys_json": json.dumps(names)}
        checks = sorted({(dataset.key(event.environment), name) for dataset, name in event.checks or ()})
        row["checks_json"] = None if event.checks is None else json.dumps(checks)
        rows[key] = max(row, rows.get(key, row), key=_listing_rank)
    save(connection, _LISTINGS, rows.values(), stored)
    return {key: (row["listed_at"], set(json.loads(row["name_keys_json"]))) for key, row in rows.items()}


@lru_cache(maxsize=20_000)
def decoded(code_json: str) -> DatasetDeclared:
    event: DatasetDeclared = codec.decode(code_json)
    return event


def _listing_rank(row: Row) -> tuple[datetime, str, str]:
    return row["listed_at"], row["name_keys_json"], row["checks_json"] or ""


def names_declared_in(connection: Connection, sources: Iterable[SourceId], location: str) -> set[str]:
    """Return the name keys of the datasets that a code location has, under any of these sources."""
    query = select(_TABLE.c.name_key).where(_TABLE.c.missing_since.is_(None))
    keys = {_key_of(source, location) for source in sources}
    return {row["name_key"] for row in fetch_in(connection, query, _TABLE.c.location_key, keys)}


def _location_key(event: DatasetDeclared | DatasetsListed) -> str:
    return _key_of(SourceId(event.project, event.environment, event.source), event.location)


def _key_of(source: SourceId, location: str) -> str:
    return stable_id("location", source.project, source.environment, source.source, location)


def _row(event: DatasetDeclared) -> Row:
    name_key, location_key = event.dataset.key(event.environment), _location_key(event)
    return {
        "declaration_id": stable_id("declaration", name_key, location_key),
        "name_key": name_key,
        "location_key": location_key,
        "environment": event.environment,
        "code_json": codec.encode(event),
        "declared_at": event.declared_at,
    }


def _rank(row: Row) -> tuple[datetime, str]:
    return row["declared_at"], row["code_json"]
