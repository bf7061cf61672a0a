"""What a table or a query holds, and where that came from. All of it is immutable, so a ROLLBACK is cheap."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from pipeledger.model.ids import DatasetId


@dataclass(frozen=True, eq=False)
class Table:
    """A table at one point in a script."""

    #: None for a temporary table, and for one whose name is not known.
    dataset: DatasetId | None
    #: Its columns' names. None stands for any number that the script does not name.
    shape: tuple[str | None, ...] = (None,)
    #: It may hold rows from before the script.
    has_old_rows: bool = True
    #: A schema from outside the script describes it.
    is_as_recorded: bool = True
    #: The shape in a CREATE IF NOT EXISTS, for when no schema is recorded.
    declared: tuple[str | None, ...] = (None,)
    #: The columns that an INSERT with no column list leaves out.
    generated: frozenset[str] = frozenset()
    writes: tuple[Write, ...] = ()
    #: How many of the writes came before it was last emptied.
    emptied_after: int = 0
    #: The same from a table's creation to its drop.
    life: object = field(default_factory=object)

    def emptied(self) -> Table:
        return replace(self, has_old_rows=False, emptied_after=len(self.writes))

    def relation(self) -> Relation:
        fields = (Star(self) if name is None else Column(name, frozenset({(self, name)})) for name in self.shape)
        return Relation(tuple(fields), frozenset({self}))


#: Tables' columns, and None for a source that cannot be traced. A constant has no origins.
Origins = frozenset[tuple[Table, str] | None]
UNTRACED: Origins = frozenset({None})
#: Looks up the columns that a table's shape does not name.
Schemas = Callable[[Table], Sequence[str] | None]


@dataclass(frozen=True)
class Column:
    name: str
    origins: Origins


@dataclass(frozen=True)
class Star:
    """Columns whose names are not known, or have not been needed yet."""

    table: Table | None
    #: What each of them comes from, apart from its namesake in the table.
    extra: Origins = frozenset()
    #: The names, in lower case, that are not among them.
    hidden: frozenset[str] = frozenset()

    def column(self, name: str) -> Column:
        return Column(name, self.extra | {(self.table, name)} if self.table else self.extra)


Field = Column | Star
UNKNOWN_FIELDS = (Star(None, UNTRACED),)


@dataclass(frozen=True, eq=False)
class Relation:
    fields: tuple[Field, ...] = ()
    reads: frozenset[Table] = frozenset()
    #: The columns in filters, join conditions and groupings, which shape all the rows.
    filters: Origins = frozenset()

    @cached_property
    def by_name(self) -> dict[str, list[Column]]:
        columns: dict[str, list[Column]] = {}
        for one in self.fields:
            if isinstance(one, Column):
                columns.setdefault(one.name.lower(), []).append(one)
        return columns

    @cached_property
    def stars(self) -> list[Star]:
        return [one for one in self.fields if isinstance(one, Star)]

    def having(self, fields: Iterable[Field]) -> Relation:
        return Relation(tuple(fields), self.reads, self.filters)


@dataclass(frozen=True)
class Write:
    #: Its fields have the names of the target's columns.
    content: Relation
    rows: int | None = None


def expanded(fields: Iterable[Field], schemas: Schemas) -> list[Field]:
    """Replace each star whose table's columns are known."""
    result: list[Field] = []
    for one in fields:
        if isinstance(one, Star) and one.table and (names := schemas(one.table)):
            result += [one.column(name) for name in names if name.lower() not in one.hidden]
        else:
            result.append(one)
    return result


def without(fields: Iterable[Field], names: Iterable[str]) -> list[Field]:
    hidden = frozenset(name.lower() for name in names)
    return [
        replace(one, hidden=one.hidden | hidden) if isinstance(one, Star) else one
        for one in fields
        if isinstance(one, Star) or one.name.lower() not in hidden
    ]


def origins_of(fields: Iterable[Field]) -> Origins:
    """Return all that these fields come from."""
    parts = (one.origins if isinstance(one, Column) else UNTRACED if one.table else one.extra for one in fields)
    return frozenset().union(*parts)


def by_position(names: Sequence[str], fields: Sequence[Field]) -> list[Column]:
    """Give each name the origins of the field in its position. Between stars, positions are not known."""
    stars = [index for index, one in enumerate(fields) if isinstance(one, Star)]
    if not stars:
        origins = [origins_of([one]) for one in fields] if len(fields) == len(names) else []
    else:
        first, last = fields[: stars[0]], fields[stars[-1] + 1 :]
        between = [UNTRACED] * (len(names) - len(first) - len(last))
        origins = [*(origins_of([one]) for one in first), *between, *(origins_of([one]) for one in last)]
    if len(origins) != len(names):
        origins = [UNTRACED] * len(names)
    return [Column(*pair) for pair in zip(names, origins, strict=True)]


def renamed(relation: Relation, names: Sequence[str], schemas: Schemas) -> Relation:
    """Apply the column list of an alias or a CREATE, which may name only the first columns."""
    if not names:
        return relation
    fields = expanded(relation.fields, schemas)
    if any(isinstance(one, Star) for one in fields):
        return relation.having(by_position(names, fields))
    return relation.having([*by_position(names, fields[: len(names)]), *fields[len(names) :]])
