"""Steers MySQL's correlated subqueries to an index. It does not treat an outer column as a constant, as others do.

With `key = outer.key ORDER BY time`, it would read and sort all of that key's rows, and run any nested subquery
for each of them. No rewrite changes a result.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from sqlalchemy import Column
from sqlalchemy.dialects.mysql.mysqldb import MySQLCompiler_mysqldb
from sqlalchemy.sql import Select, operators, visitors
from sqlalchemy.sql.elements import BinaryExpression, BooleanClauseList

_RANGES = (operators.lt, operators.le, operators.gt, operators.ge)


@dataclass
class _Lookup:
    """What a subquery's WHERE and ORDER BY ask of one table, by column name."""

    #: Equal to an outer column.
    keys: list[str] = field(default_factory=list)
    #: Those, and the ones that equal a constant.
    fixed: set[str] = field(default_factory=set)
    #: Less or greater than an outer column, or sorted by.
    ordered: set[str] = field(default_factory=set)

    def depth_in(self, index: Any) -> int:
        """Return how many of an index's columns the lookup can use."""
        names = index.columns.keys()
        prefix = list(takewhile(self.fixed.__contains__, names))
        if set(prefix).isdisjoint(self.keys):
            return 0
        return len(prefix) + len(self.ordered.intersection(names[len(prefix) :][:1]))


class SubqueryCompiler(MySQLCompiler_mysqldb):
    def get_select_precolumns(self, select: Any, **options: Any) -> str:
        """Name the indexes that go furthest. After a large batch, stale statistics would have it scan for each row."""
        hints = []
        for table, lookup in self._lookups().items():
            stored = getattr(table, "element", table)
            depths = {index.name: lookup.depth_in(index) for index in getattr(stored, "indexes", ())}
            if any(depths.values()) and not {column.name for column in stored.primary_key} <= lookup.fixed:
                best = sorted(name for name, depth in depths.items() if depth == max(depths.values()))
                hints.append(f"INDEX({self.preparer.quote(table.name)} {', '.join(best)})")
        return (f"/*+ {' '.join(hints)} */ " if hints else "") + super().get_select_precolumns(select, **options)

    def order_by_clause(self, select: Any, **options: Any) -> str:
        """Sort by the keys first, so that the order is the index's."""
        order = select._order_by_clauses
        if keys := [table.c[name] for table, lookup in self._lookups().items() for name in lookup.keys]:
            is_descending = getattr(order[0], "modifier", None) is operators.desc_op
            select = select.order_by(None).order_by(*(key.desc() if is_descending else key for key in keys), *order)
        text: str = super().order_by_clause(select, **options)  # type: ignore[no-untyped-call]
        return text

    def _generate_delimited_and_list(self, clauses: Any, **options: Any) -> Any:
        """Put nested subqueries last in such a WHERE. MySQL tests its terms in the order in which they are written."""
        ordered = sorted(clauses, key=_has_subquery) if self._lookups() else clauses
        return super()._generate_delimited_and_list(ordered, **options)  # type: ignore[no-untyped-call]

    def _lookups(self) -> dict[Any, _Lookup]:
        """Return the lookup of each table that the subquery being compiled ties to an outer row."""
        dialect: Any = self.dialect
        current: Any = self.stack[-1] if len(self.stack) > 1 and not dialect.is_mariadb else {}
        if not isinstance(select := current.get("selectable"), Select):
            return {}
        own, lookups = current["asfrom_froms"], dict[Any, _Lookup]()
        for term in _comparisons(select.whereclause):
            for column, other in ((term.left, term.right), (term.right, term.left)):
                if isinstance(column, Column) and column.table in own and own.isdisjoint(other._from_objects):
                    lookup, is_outer = lookups.setdefault(column.table, _Lookup()), bool(other._from_objects)
                    if term.operator is operators.eq:
                        lookup.fixed.add(column.name)
                        lookup.keys += [column.name] * is_outer
                    elif term.operator in _RANGES and is_outer:
                        lookup.ordered.add(column.name)
        for clause in select._order_by_clauses[:1]:
            if isinstance(first := getattr(clause, "element", clause), Column) and first.table in lookups:
                lookups[first.table].ordered.add(first.name)
        return {table: lookup for table, lookup in lookups.items() if lookup.keys}


def _has_subquery(term: Any) -> bool:
    return any(isinstance(part, Select) for part in visitors.iterate(term))


def _comparisons(condition: Any) -> Iterator[Any]:
    if isinstance(condition, BooleanClauseList) and condition.operator is operators.and_:
        for clause in condition.clauses:
            yield from _comparisons(clause)
    elif isinstance(condition, BinaryExpression):
        yield condition
