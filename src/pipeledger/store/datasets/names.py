"""meta_dataset_names and meta_dataset_aliases: the dataset that each reported name resolves to."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from os.path import commonprefix

from sqlalchemy import select, true
from sqlalchemy.engine import Connection

from pipeledger.model.events import Alias
from pipeledger.model.former_names import digest_of, former_dataset, is_masked_form
from pipeledger.model.ids import DatasetId, stable_id
from pipeledger.model.redaction import MASK
from pipeledger.rules.dataset_identity import tail_of
from pipeledger.rules.dataset_spellings import same_dataset_pairs, spelling_tails
from pipeledger.store import tables
from pipeledger.store.records import read_records_in, read_tuples_in
from pipeledger.store.rows import Row, fetch_by, insert, save

#: A name, with its environment first.
Name = tuple[str, DatasetId]

_NAME, _DATASET = tables.dataset_names.c, tables.datasets.c
_KNOWN = select(
    _NAME.name_key,
    _NAME.is_reported,
    *(
        _DATASET[name]
        for name in ("dataset_key", "namespace", "dataset_name", "sla_seen_at", "state", "partitions_json")
    ),
).join_from(tables.dataset_names, tables.datasets, _DATASET.dataset_key == _NAME.dataset_key)


@dataclass(frozen=True)
class ResolvedDataset:
    """The dataset that a name resolves to."""

    key: str
    #: The display name.
    id: DatasetId
    is_reported: bool
    has_sla: bool
    is_retired: bool
    partitions_json: str | None


def look_up(connection: Connection, name_keys: Iterable[str]) -> dict[str, ResolvedDataset]:
    rows = read_tuples_in(connection, _KNOWN, _NAME.name_key, name_keys)
    return {
        name_key: ResolvedDataset(key, DatasetId(*name), is_reported, sla_seen_at is not None, state == "retired", grid)
        for name_key, is_reported, key, *name, sla_seen_at, state, grid in rows
    }


def clear_forms(connection: Connection, masked: Collection[Name]) -> list[tuple[str, Alias]]:
    """Pair each masked name with the clear one under which it was stored before a rule masked it, if there is one."""
    by_digest = {(where, digest_of(name.namespace), digest_of(name.name)): name for where, name in masked}
    start = commonprefix([name.name.partition(MASK)[0] for _, name in masked])  # noqa: RUF071
    query = select(_NAME.environment, _NAME.namespace, _NAME.dataset_name).where(
        _NAME.dataset_name.startswith(start, autoescape=True),
        *(~column.contains(MASK) for column in (_NAME.namespace, _NAME.dataset_name)),
    )
    aliases = []
    for where, namespace, path in connection.execute(query):
        clear, name = DatasetId(namespace, path), by_digest.get((where, digest_of(namespace), digest_of(path)))
        # What only the first release masks is no secret, although one of its hosts may still report it so.
        if name and is_masked_form(name, clear) and name != former_dataset(clear):
            aliases.append((where, Alias(clear, name)))
    return aliases


def other_spellings(connection: Connection, names: Iterable[Name]) -> list[tuple[str, Alias]]:
    """Pair these reported names with the other spellings under which their tables were reported."""
    tails: dict[str, set[str]] = {}
    for environment, name in names:
        tails.setdefault(environment, set()).update(spelling_tails(name))
    query = select(_NAME.namespace, _NAME.dataset_name).where(_NAME.is_reported == true())
    aliases = []
    for environment, wanted in tails.items():
        keys = [tail_key(environment, tail) for tail in wanted]
        namesakes = read_records_in(connection, DatasetId, query, _NAME.tail_key, keys)
        aliases += [(environment, Alias(*pair)) for pair in same_dataset_pairs(namesakes)]
    return aliases


def dataset_columns(dataset: ResolvedDataset) -> Row:
    return {"dataset_key": dataset.key, "namespace": dataset.id.namespace, "dataset_name": dataset.id.name}


def name_in(row: Row) -> DatasetId:
    return DatasetId(row["namespace"], row["dataset_name"])


def tail_key(environment: str, tail: str) -> str:
    return stable_id("tail", environment, tail)


def name_row(environment: str, name: DatasetId, dataset_key: str, *, is_reported: bool) -> Row:
    return {
        "name_key": name.key(environment),
        "dataset_key": dataset_key,
        "environment": environment,
        "namespace": name.namespace,
        "dataset_name": name.name,
        "is_reported": is_reported,
        "tail_key": tail_key(environment, tail_of(name.name)),
    }


def add_names(connection: Connection, names: Collection[Name]) -> None:
    """Store reported names. Until they are regrouped, each new one is a dataset of its own."""
    keys = {name.key(environment): (environment, name) for environment, name in names}
    stored = fetch_by(connection, _NAME.name_key, keys)
    rows = [
        name_row(*name, stored[key]["dataset_key"] if key in stored else key, is_reported=True)
        for key, name in keys.items()
    ]
    save(connection, tables.dataset_names, rows, stored)


def add_aliases(
    connection: Connection, aliases: Iterable[tuple[str, Alias]], declaration_id: str | None = None
) -> set[Name]:
    """Store (environment, alias) pairs. Return the names in those that are new."""
    rows, names = {}, {}
    for environment, alias in aliases:
        name_key, other_key = alias.dataset.key(environment), alias.other.key(environment)
        alias_id = stable_id("alias", name_key, other_key, alias.is_catalog, declaration_id)
        names[alias_id] = [(environment, alias.dataset), (environment, alias.other)]
        rows[alias_id] = {
            "alias_id": alias_id,
            "environment": environment,
            "name_key": name_key,
            "other_key": other_key,
            "is_catalog": alias.is_catalog,
            "declaration_id": declaration_id,
        }
    new = rows.keys() - fetch_by(connection, tables.dataset_aliases.c.alias_id, rows)
    insert(connection, tables.dataset_aliases, [rows[alias_id] for alias_id in new])
    return {name for alias_id in new for name in names[alias_id]}
