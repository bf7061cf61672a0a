"""Recomputes which names are one dataset, and moves the facts and edges of the names that changed."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks
from pipeledger.model.datasets import parse_dataset
from pipeledger.model.events import Alias
from pipeledger.model.ids import DatasetId, stable_id
from pipeledger.model.times import EPOCH
from pipeledger.rules.dataset_identity import DatasetRules, Grouping, group_names
from pipeledger.rules.dataset_spellings import is_same_dataset
from pipeledger.store import tables
from pipeledger.store.datasets.bare_names import bare_namesakes
from pipeledger.store.datasets.declarations import dataset_rows
from pipeledger.store.datasets.edges import move_edges, replace_declared_edges
from pipeledger.store.datasets.names import (
    ResolvedDataset,
    add_aliases,
    dataset_columns,
    look_up,
    name_in,
    name_row,
    other_spellings,
    tail_key,
)
from pipeledger.store.projects import load_dataset_rules
from pipeledger.store.queues.anomaly_queue import queue_writes
from pipeledger.store.queues.partition_changes import Change
from pipeledger.store.rows import Row, delete_in, fetch, fetch_by, fetch_in, save

_NAMES = tables.dataset_names
_NO_ENTRIES = DatasetRules({})
_JUDGED_BY = ("anomaly_sensitivity", "min_rows", "max_rows")
_FACTS = tables.dataset_metrics, tables.checks, tables.asset_failures, tables.asset_skips, tables.expected_loads


@dataclass
class DatasetChanges:
    #: Datasets whose declaration or names changed, those that are gone included.
    redeclared: set[str] = field(default_factory=set)
    #: For each dataset that is gone, the key of its replacement.
    moves: dict[str, str] = field(default_factory=dict)
    #: For each dataset with an SLA, the time of its earliest write that changed.
    written: dict[str, datetime] = field(default_factory=dict)
    #: Each write that changed, before and after.
    writes: Sequence[Row] = ()
    #: The periods of datasets that changed once they were due.
    late_periods: list[Change] = field(default_factory=list)


def regroup(
    connection: Connection, environment: str, name_keys: Collection[str] | None, changes: DatasetChanges, now: datetime
) -> None:
    """Regroup these names and all that they can affect, or with None the whole environment."""
    rules = load_dataset_rules(connection, environment)
    stored, needs_entries = _affected(connection, environment, name_keys, rules)
    namesakes, of_bare_names = bare_namesakes(connection, environment, stored.values())
    while name_keys is not None and namesakes - stored.keys():
        stored, needs_entries = _affected(connection, environment, namesakes | stored.keys(), rules)
        namesakes, of_bare_names = bare_namesakes(connection, environment, stored.values())
    reported = {name_in(row) for row in stored.values() if row["is_reported"]}
    aliases = [*_aliases(connection, stored), *of_bare_names]
    grouping = group_names(reported, aliases, rules if needs_entries else _NO_ENTRIES)
    names = {
        name.key(environment): name_row(environment, name, display_id.key(environment), is_reported=name in reported)
        for name, display_id in grouping.shown.items()
    }
    save(connection, _NAMES, names.values(), stored)
    delete_in(connection, _NAMES.c.name_key, stored.keys() - names.keys())

    before = fetch_by(connection, tables.datasets.c.dataset_key, {row["dataset_key"] for row in stored.values()})
    gone = before.keys() - {row["dataset_key"] for row in names.values()}
    moves = _successors({key: before[key] for key in sorted(gone)}, grouping, environment)
    earlier = {new: before[old] for old, new in moves.items()}
    earlier |= {key: row for key, row in before.items() if row["sla_seen_at"] or key not in earlier}
    rows = dataset_rows(connection, environment, grouping, rules, earlier, now)
    saved = save(connection, tables.datasets, rows.values(), before)
    delete_in(connection, tables.datasets.c.dataset_key, gone)

    moved: dict[str, list[str]] = defaultdict(list)
    for key in names.keys() & stored.keys():
        if (old := stored[key]["dataset_key"]) != names[key]["dataset_key"] and old in before:
            moved[old].append(key)
    known = look_up(connection, [key for keys in moved.values() for key in keys])
    _move_facts(connection, moved, known)
    move_edges(connection, moved.keys(), known)
    regrouped = {*moved, *(dataset.key for dataset in known.values())}
    rejudged = {key for key in before.keys() - gone if any(before[key][name] != rows[key][name] for name in _JUDGED_BY)}
    queue_writes(connection, [(key, EPOCH) for key in regrouped | rejudged])
    if needs_entries:
        links = {(grouping.targets[above].name, grouping.targets[below].name) for above, below in rules.edges}
        replace_declared_edges(connection, environment, {stable_id("config", environment): (links, now)}, "config")
    changes.redeclared |= {row["dataset_key"] for row in saved} | gone | regrouped
    changes.moves |= moves


def _move_facts(
    connection: Connection, moved: Mapping[str, Sequence[str]], known: Mapping[str, ResolvedDataset]
) -> None:
    """Move the facts about datasets to their new ones. `moved` has the names that left each old one."""
    for old, name_keys in moved.items():
        for dataset in {known[key].key: known[key] for key in name_keys}.values():
            for chunk in chunks(key for key in name_keys if known[key].key == dataset.key):
                for table in _FACTS:
                    moving = table.update().where(table.c.dataset_key == old, table.c.name_key.in_(chunk))
                    values = {name: value for name, value in dataset_columns(dataset).items() if name in table.c}
                    connection.execute(moving.values(values))


def _affected(
    connection: Connection, environment: str, name_keys: Collection[str] | None, rules: DatasetRules
) -> tuple[dict[str, Row], bool]:
    """Return the rows of the names to regroup, and whether the config's entries affect them."""
    if name_keys is None:
        rows = fetch(connection, select(_NAMES).where(_NAMES.c.environment == environment))
        _link_spellings(connection, environment, rows)
        return {row["name_key"]: row for row in rows}, True
    rows = list(fetch_by(connection, _NAMES.c.name_key, name_keys).values())
    linked = _link_spellings(connection, environment, rows)
    stored = _with_other_names(connection, [*rows, *fetch_by(connection, _NAMES.c.name_key, linked).values()])
    if not any(rules.may_mean(name) or rules.claimants(name) for name in map(name_in, stored.values())):
        return stored, False
    tails = [tail_key(environment, tail) for tail in rules.by_tail]
    namesakes = fetch_in(connection, select(_NAMES), _NAMES.c.tail_key, tails)
    return stored | _with_other_names(connection, namesakes), True


def _link_spellings(connection: Connection, environment: str, rows: Iterable[Row]) -> set[str]:
    """Make aliases of these names' other spellings, and return the keys in the new ones.

    They are stored, so that a host on an older release keeps the names together too.
    """
    reported = [(environment, name_in(row)) for row in rows if row["is_reported"]]
    return {name.key(environment) for _, name in add_aliases(connection, other_spellings(connection, reported))}


def _with_other_names(connection: Connection, rows: Iterable[Row]) -> dict[str, Row]:
    found = fetch_in(connection, select(_NAMES), _NAMES.c.dataset_key, {row["dataset_key"] for row in rows})
    return {row["name_key"]: row for row in found}


def _aliases(connection: Connection, names: Mapping[str, Row]) -> list[Alias]:
    table = tables.dataset_aliases
    return [
        Alias(name_in(names[row["name_key"]]), name_in(names[row["other_key"]]), row["is_catalog"])
        for row in fetch_in(connection, select(table), table.c.name_key, names)
        if row["other_key"] in names
    ]


def _successors(gone: Mapping[str, Row], grouping: Grouping, environment: str) -> dict[str, str]:
    """Map removed datasets to their replacements. A config name is a placeholder until its dataset is reported."""
    meant = {parse_dataset(typed): target.name for typed, target in grouping.targets.items()}

    def successor(name: DatasetId) -> DatasetId | None:
        if name not in meant and name not in grouping.shown:  # the first release read the config's URI otherwise
            name = next((one for one in meant if is_same_dataset(one, name)), name)
        return grouping.shown.get(meant.get(name, name))

    return {key: name.key(environment) for key, row in gone.items() if (name := successor(name_in(row)))}
