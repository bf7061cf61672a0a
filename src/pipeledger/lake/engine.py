"""The interface that the delta-rs and Spark engines share, and helpers that build their SQL.

Both run the same SQL, in which a table's name is written in braces. A query's rows are loaded into memory, so
queries ask for totals. Work on the facts themselves stays in the engine, as a merge.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime
from typing import Any, Literal, Protocol

from sqlalchemy import Table

from pipeledger.store import tables
from pipeledger.store.rows import Row

#: What a merge does with a source row: insert or update it, only update it, or delete it.
Action = Literal["upsert", "update", "delete"]
_TABLE = re.compile(r"\{(\w+)\}")
_ID = re.compile(r"[\w-]*", re.ASCII)


class Engine(Protocol):
    label: str

    def exists(self, table: Table = tables.runs) -> bool: ...

    def query(self, sql: str) -> list[Row]: ...

    def merge(self, table: Table, action: Action, source: str | Sequence[Row]) -> None:
        """Merge into a table by primary key. The source is a query or rows, and may leave out other columns."""

    def rewrite(self, written: Sequence[Table], work: Callable[[], None]) -> None:
        """Run work that reads and then writes. Run it again if another writer changes those tables first."""

    def utc_date(self, moment: str) -> str:
        """Return the SQL for the UTC date of a time."""


def with_tables(sql: str, name_of: Callable[[Table], str]) -> str:
    return _TABLE.sub(lambda found: name_of(tables.metadata.tables[found[1]]), sql)


def literal(value: datetime | date | str | float | None) -> str:
    if isinstance(value, datetime):
        return f"TIMESTAMP '{value.isoformat(' ')}'"
    if isinstance(value, date):
        return f"DATE '{value}'"
    if isinstance(value, str):
        # The engines escape quotes in different ways, and both read bytes.
        return f"'{value}'" if _ID.fullmatch(value) else f"CAST(X'{value.encode().hex()}' AS STRING)"
    return "CAST(NULL AS DOUBLE)" if value is None else f"CAST('{value!r}' AS DOUBLE)"


def sql_in(column: str, values: Iterable[str]) -> str:
    listed = ", ".join(map(literal, sorted(set(values))))
    return f"{column} IN ({listed})" if listed else "1 = 0"


def same_key(table: Table) -> str:
    """Return the condition for merging `given` into `kept`."""
    return " AND ".join(f"kept.`{column.name}` = given.`{column.name}`" for column in table.primary_key)


def rows_of(engine: Engine, table: Table, condition: str = "1 = 1") -> list[Row]:
    """Return whole rows, of a table that holds no facts or under a condition that leaves few."""
    listed = ", ".join(f"`{column.name}`" for column in table.columns)
    return engine.query(f"SELECT {listed} FROM {{{table.name}}} WHERE {condition}")


def write_changes(engine: Engine, table: Table, rows: Mapping[Any, Row], stored: Mapping[Any, Row]) -> list[Row]:
    """Replace the `stored` rows with `rows`, both by key. Return the rows that were written or deleted."""
    changed = [row for key, row in rows.items() if row != stored.get(key)]
    deleted = [row for key, row in stored.items() if key not in rows]
    engine.merge(table, "upsert", changed)
    engine.merge(table, "delete", deleted)
    return changed + deleted


def delta_name(path: str, table: Table) -> str:
    """Return Spark SQL's name for a table of the lake."""
    return "delta.`{}`".format(f"{path}/{table.name}".replace("`", "``"))
