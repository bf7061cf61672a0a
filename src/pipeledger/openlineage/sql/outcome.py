"""What a script has done by its end. Tables that are gone by then pass their sources on."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pipeledger.model.events import ALL_COLUMNS, ColumnEdge, Detail, Output
from pipeledger.model.ids import DatasetId
from pipeledger.openlineage.sql.relations import Column, Origins, Relation, Table
from pipeledger.openlineage.sql.scopes import match
from pipeledger.openlineage.sql.session import Session

_Upstream = tuple[DatasetId, str] | None


class _Behind(NamedTuple):
    datasets: frozenset[DatasetId]
    filters: Origins


class Outcome:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._known: dict[Table, _Behind] = {}
        self._lasting = {table.life: table for table in session.catalog.tables.values() if table.dataset}

    def detail(self) -> Detail:
        written = [
            self._output(table.dataset, table) for table in self._lasting.values() if table.dataset and table.writes
        ]
        dropped = [Output(dataset, kind="drop", inputs=()) for dataset in self._session.catalog.dropped]
        return Detail(tuple(sorted(self._behind(self._session.reads).datasets)), (*written, *dropped))

    def edges(self, contents: Iterable[Relation], target: DatasetId | None = None) -> tuple[ColumnEdge, ...]:
        columns: dict[str, set[tuple[Table, str] | None]] = {}
        reads: set[Table] = set()
        filters: set[tuple[Table, str] | None] = set()
        for content in contents:
            reads |= content.reads
            filters |= content.filters
            for one in content.fields:
                name, origins = (one.name, one.origins) if isinstance(one, Column) else (ALL_COLUMNS, {None})
                columns.setdefault(name, set()).update(origins)
        edges = [
            ColumnEdge(name, "direct", *upstream) if upstream else ColumnEdge(name, "untraced")
            for name, origins in columns.items()
            for upstream in self._upstream(frozenset(origins))
        ]
        read, earlier_filters = self._behind(reads)
        filters |= earlier_filters
        # The keys by which an UPDATE or a MERGE finds its target's rows do not make the target a source.
        shaping = [one for one in self._upstream(frozenset(filters)) if one and (one[0] != target or target in read)]
        return (*edges, *(ColumnEdge(ALL_COLUMNS, "indirect", *upstream) for upstream in shaping))

    def _output(self, dataset: DatasetId, table: Table) -> Output:
        contents = [write.content for write in table.writes]
        counts = [write.rows for write in table.writes if write.rows is not None]
        inputs = tuple(sorted(self._behind(read for content in contents for read in content.reads).datasets))
        return Output(
            dataset, sum(counts) if counts else None, inputs=inputs, column_edges=self.edges(contents, dataset)
        )

    def _passed_on(self, table: Table) -> list[Relation]:
        """Return what had been put in a table that does not last."""
        return [] if table.life in self._lasting else [one.content for one in table.writes[table.emptied_after :]]

    def _is_source(self, table: Table) -> bool:
        return table.life in self._lasting or table.has_old_rows

    def _behind(self, reads: Iterable[Table]) -> _Behind:
        """Return the datasets behind these tables, and the filters that made the passing ones among them."""
        tables, known = list(reads), self._known
        waiting = list(tables)  # no recursion: a chain of temporary tables may be long
        while waiting:
            table = waiting.pop()
            if table in known:
                continue
            contents = self._passed_on(table)
            sources = {read for content in contents for read in content.reads}
            if unknown := [one for one in sources if one not in known]:
                waiting += [table, *unknown]
                continue
            own = frozenset([table.dataset] if table.dataset and self._is_source(table) else [])
            parts = [_Behind(own, content.filters) for content in contents or [Relation()]]
            known[table] = _united([*parts, *(known[one] for one in sources)])
        return _united([known[table] for table in tables])

    def _upstream(self, origins: Origins) -> list[_Upstream]:
        found: set[_Upstream] = set()
        waiting, seen = list(origins), set(origins)
        while waiting:
            origin = waiting.pop()
            if origin is None:
                found.add(None)
                continue
            table, name = origin
            if self._is_source(table):
                found.add((table.dataset, name) if table.dataset else None)
            more = set(self._written_to(table, name)) - seen
            seen |= more
            waiting += more
        return [*sorted(one for one in found if one), *([None] if None in found else [])]

    def _written_to(self, table: Table, name: str) -> Iterator[tuple[Table, str] | None]:
        contents = self._passed_on(table)
        if contents and self._session.is_late():
            yield None
            return
        for content in contents:
            if found := match([content], name, self._session.schema_of, must_exist=True):
                yield from found.origins


def _united(parts: list[_Behind]) -> _Behind:
    return _Behind(
        frozenset().union(*(one.datasets for one in parts)), frozenset().union(*(one.filters for one in parts))
    )
