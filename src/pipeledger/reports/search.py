"""Searches datasets and alerts. It is done here, since no two engines ignore accents in the same way."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from sqlalchemy import and_, false, or_, select, true
from sqlalchemy.engine import Connection

from pipeledger.lineage.lookup import datasets_called
from pipeledger.model.datasets import dataset_label
from pipeledger.model.ids import DEFAULT, DatasetId
from pipeledger.model.search import Search
from pipeledger.reports.selection import Selection, is_among
from pipeledger.store import tables

_MAX_LOOKED_UP = 3


class DatasetSearch:
    """A search that knows a dataset by each of its names."""

    def __init__(self, connection: Connection, search: Search) -> None:
        self._search, self._has_uri = search, any("://" in word for word in search.words)
        self._aliases: dict[str, list[str]] = defaultdict(list)
        if not search.words:
            return
        name = tables.dataset_names.c
        others = select(name.dataset_key, name.namespace, name.dataset_name).where(name.name_key != name.dataset_key)
        for key, namespace, alias in connection.execute(others):
            self._aliases[key] += self._spellings(namespace, alias)
        # A path may match an alias's pattern, or be spelled as another tool does.
        for word in search.words[:_MAX_LOOKED_UP]:
            for key in _keys_called(connection, word) if "/" in word else ():
                self._aliases[key].append(word)

    def matches(self, key: str, namespace: str, name: str, *texts: str | None) -> bool:
        return not self._search.words or self._search.matches(
            *self._spellings(namespace, name), *self._aliases.get(key, ()), *texts
        )

    def _spellings(self, namespace: str, name: str) -> tuple[str, ...]:
        if namespace == DEFAULT:
            return (name,)
        return (namespace, name, dataset_label(DatasetId(namespace, name))) if self._has_uri else (namespace, name)


def datasets_matching(connection: Connection, within: Selection, typed: Search) -> set[str]:
    """Return the keys of the selected datasets whose names, owners and kind have the words."""
    dataset, search = tables.datasets.c, DatasetSearch(connection, typed)
    query = select(dataset.dataset_key, dataset.namespace, dataset.dataset_name, dataset.owner, dataset.kind)
    query = query.where(*within.across_projects().conditions(tables.datasets, "dataset_key"))
    return {row[0] for row in connection.execute(query).all() if search.matches(*row)}


def alerts_matching(connection: Connection, typed: str, *conditions: Any) -> Any:
    """Return the SQL for the alerts whose subject and owner have the words. `conditions` only narrow what is read."""
    alert, dataset = tables.alerts.c, tables.datasets.c
    subjects = select(alert.subject_key, alert.subject, alert.owner).where(*conditions).distinct().subquery("subjects")
    query = select(subjects, dataset.namespace).outerjoin_from(
        subjects, tables.datasets, dataset.dataset_key == subjects.c.subject_key
    )
    search, found, missed = DatasetSearch(connection, Search(typed)), set(), set()
    for key, name, owner, namespace in connection.execute(query).all():
        if search.matches(key, namespace or DEFAULT, name, owner):
            found.add((key, owner))
        else:
            missed.add(key)
    # An alert keeps the owner of its time, so only some of a subject's alerts may match.
    by_owner = defaultdict(set)
    for key, owner in found:
        by_owner[owner if key in missed else None].add(key)
    matching = (
        and_(is_among(alert.subject_key, keys), alert.owner == owner if owner else true())
        for owner, keys in by_owner.items()
    )
    return or_(false(), *matching)


def _keys_called(connection: Connection, typed: str) -> Iterable[str]:
    return (match.key for _, match in datasets_called(connection, typed, None))
