"""Finds a dataset by the name that a user typed."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model.datasets import dataset_label, parse_dataset
from pipeledger.model.errors import ConfigError, UnknownNameError, did_you_mean
from pipeledger.model.ids import DatasetId
from pipeledger.model.search import folded
from pipeledger.rules.dataset_identity import closest, tails_for
from pipeledger.store import tables
from pipeledger.store.datasets.names import look_up, tail_key
from pipeledger.store.projects import load_dataset_rules
from pipeledger.store.records import read_records_in

_NAME = tables.dataset_names.c
_MAX_CANDIDATES = 20
_MAX_COMPARED = 5_000


@dataclass(frozen=True)
class DatasetMatch:
    key: str
    namespace: str
    name: str


def find_dataset(connection: Connection, typed: str, environment: str | None) -> DatasetMatch:
    """Find a dataset by URI, name or unique dotted suffix of any of its names. With no environment, search all."""
    found = datasets_called(connection, typed, environment) or _ignoring_accents(connection, typed, environment)
    if len(found) == 1:
        return found.pop()[1]
    if found:
        is_spread = len({where for where, _ in found}) > 1
        named = ((where, dataset_label(DatasetId(match.namespace, match.name))) for where, match in found)
        labels = sorted(f"{label} (--env {where})" if is_spread else label for where, label in named)
        listed = "".join(f"\n  {label}" for label in labels[:_MAX_CANDIDATES])
        raise ConfigError(f'"{typed}" matches {len(found)} datasets. Write one of them in full:{listed}')
    in_scope = select(_NAME.dataset_name).where(*_in(environment))
    names = connection.execute(in_scope.limit(_MAX_COMPARED))
    parts = typed.count(".") + 1
    spellings = {spelling for (name,) in names for spelling in (name, ".".join(name.split(".")[-parts:]))}
    raise UnknownNameError(f'There is no dataset called "{typed[:200]}".', did_you_mean(typed, spellings))


def datasets_called(connection: Connection, typed: str, environment: str | None) -> set[tuple[str, DatasetMatch]]:
    """Return the closest matches in each environment, with its name."""
    every_environment = select(tables.datasets.c.environment).distinct()
    environments = [environment] if environment else connection.execute(every_environment).scalars().all()
    return {(where, match) for where in environments for match in _candidates(connection, typed.strip(), where)}


def _ignoring_accents(connection: Connection, typed: str, environment: str | None) -> set[tuple[str, DatasetMatch]]:
    wanted, found = folded(typed.strip()), set()
    names = select(_NAME.environment, _NAME.name_key, _NAME.namespace, _NAME.dataset_name).where(*_in(environment))
    for where, key, namespace, name in connection.execute(names).all():
        if f".{folded(name)}".endswith(f".{wanted}") or folded(dataset_label(DatasetId(namespace, name))) == wanted:
            known = look_up(connection, [key]).values()
            found |= {(where, DatasetMatch(one.key, one.id.namespace, one.id.name)) for one in known}
    return found


def _in(environment: str | None) -> list[Any]:
    return [_NAME.environment == environment] if environment else []


def _candidates(connection: Connection, typed: str, environment: str) -> set[DatasetMatch]:
    tails = [tail_key(environment, tail) for tail in tails_for(typed)]
    query = select(_NAME.namespace, _NAME.dataset_name)
    names = closest(typed, read_records_in(connection, DatasetId, query, _NAME.tail_key, tails))
    if not names:  # a dated path that has not been written yet
        claimants = load_dataset_rules(connection, environment).claimants(parse_dataset(typed))
        others = (claimant for claimant in claimants if claimant != typed)
        return {match for other in others for match in _candidates(connection, other, environment)}
    known = look_up(connection, [name.key(environment) for name in names])
    return {DatasetMatch(dataset.key, dataset.id.namespace, dataset.id.name) for dataset in known.values()}
