"""meta_openlineage_index: reads and writes one family's index. It can be deleted, and is made again from the events."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any, TypeVar

from sqlalchemy import bindparam, select
from sqlalchemy.engine import Connection

from pipeledger.model.ids import stable_id
from pipeledger.rules.openlineage.index import LAST, Count, Item, Key, order_of
from pipeledger.store import tables
from pipeledger.store.projects import ProjectId
from pipeledger.store.rows import Row, delete_in, fetch, fetch_in, save, select_all
from pipeledger.store.runs.shared_details import decode_all, encode_all

_Item = TypeVar("_Item", bound=Item)

_TABLE = tables.openlineage_index
_GROUP = select(_TABLE).where(_TABLE.c.group_key == bindparam("group"))
_BETWEEN = _GROUP.where(_TABLE.c.sort_key.between(bindparam("low"), bindparam("high")))


class FamilyIndex:
    """Reads give what is stored. Changes are held back until `save`."""

    def __init__(self, connection: Connection, family_key: str, project: ProjectId) -> None:
        self._connection, self._family_key, self._project = connection, family_key, project
        self._rows: dict[str, Row] = {}
        self._items: dict[str, Any] = {}
        self._changes: dict[str, Item | None] = {}

    def get(self, kind: type[_Item], keys: Iterable[Key]) -> dict[Key, _Item]:
        ids = {self._id(kind, key) for key in keys}
        unread = ids - self._items.keys()
        self._decode(kind, fetch_in(self._connection, select_all(_TABLE), _TABLE.c.item_id, unread))
        self._items |= dict.fromkeys(unread - self._items.keys())
        return {item[0]: item for item_id in ids if (item := self._items[item_id])}

    def counts(self, keys: Collection[Key]) -> dict[Key, int]:
        return dict.fromkeys(keys, 0) | dict(self.get(Count, keys).values())

    def between(self, kind: type[_Item], group: Key, low: str = "0", high: str = LAST) -> list[_Item]:
        return self._decode(kind, fetch(self._connection, _BETWEEN, group=self._group_key(group), low=low, high=high))

    def last(self, kind: type[_Item], group: Key, count: int) -> list[_Item]:
        query = _GROUP.order_by(_TABLE.c.sort_key.desc()).limit(count)
        return self._decode(kind, fetch(self._connection, query, group=self._group_key(group)))

    def put(self, items: Iterable[Item]) -> None:
        """Add or replace items. One that is stored must have been read."""
        for item in items:
            self._changes[self._id(type(item), item[0])] = None if isinstance(item, Count) and not item.total else item

    def remove(self, kind: type[Item], keys: Iterable[Key]) -> None:
        self._changes |= {self._id(kind, key): None for key in keys}

    def replace_all(self, items: Iterable[Item]) -> None:
        rows = fetch_in(self._connection, select_all(_TABLE), _TABLE.c.family_key, [self._family_key])
        self._rows = {row["item_id"]: row for row in rows}
        self._items, self._changes = {}, dict.fromkeys(self._rows)
        self.put(items)

    def save(self, last_at: datetime) -> None:
        """Write the changes. `last_at` is the time of one of the family's events, as long as which they are kept."""
        items = {key: item for key, item in self._changes.items() if item and item != self._items.get(key)}
        texts = encode_all(self._connection, [(item, self._project, last_at) for item in items.values()])
        rows = [
            self._row(key, item) | {"item_json": text} for (key, item), text in zip(items.items(), texts, strict=True)
        ]
        save(self._connection, _TABLE, rows, self._rows)
        removed = [key for key, item in self._changes.items() if item is None and key in self._rows]
        delete_in(self._connection, _TABLE.c.item_id, removed)

    def _decode(self, kind: type[_Item], rows: Collection[Row]) -> list[_Item]:
        unread = {row["item_id"]: row for row in rows if row["item_id"] not in self._rows}
        values = decode_all(self._connection, [row["item_json"] for row in unread.values()])
        self._rows |= unread
        self._items |= {key: kind._make(value) for key, value in zip(unread, values, strict=True)}
        return [self._items[row["item_id"]] for row in rows]

    def _row(self, item_id: str, item: Item) -> Row:
        group, place = order_of(item) or (None, None)
        order = {"group_key": group and self._group_key(group), "sort_key": place}
        return order | {"item_id": item_id, "family_key": self._family_key}

    def _id(self, kind: type, key: Key) -> str:
        return stable_id(self._family_key, kind.__name__, *key)

    def _group_key(self, group: Key) -> str:
        return stable_id(self._family_key, *group)
