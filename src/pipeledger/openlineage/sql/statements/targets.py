"""Finds the tables that an UPDATE, a DELETE or a MERGE changes."""

from collections.abc import Iterator, Sequence

from sqlglot import exp

from pipeledger.openlineage.sql.cursor import UnreadableError
from pipeledger.openlineage.sql.parsing import Node, listed, text_of
from pipeledger.openlineage.sql.scopes import Scope, match
from pipeledger.openlineage.sql.session import Key, Session
from pipeledger.openlineage.sql.sources import Sources


class Targets:
    def __init__(self, session: Session, sources: Sources) -> None:
        self._session, self._sources = session, sources

    def referent(self, target: Node, items: Sequence[Node]) -> Node | None:
        """Return the table of the FROM clause that a target stands for, as in UPDATE d ... FROM dim d."""
        tables = list(tables_in(items))
        if not isinstance(target, exp.Table) or any(one is target for one in tables):
            return target
        name = self._sources.name_of(target)
        labelled = [one for one in tables if (label_of(one),) == tuple(part.lower() for part in name)]
        if labelled and not target.alias:
            return labelled[0]
        if target.alias or not self._session.dialect.is_in("tsql", "mysql"):
            return None
        place = self._session.place
        same = [
            one
            for one in tables
            if place.temporary_key(name) == place.temporary_key(self._sources.name_of(one))
            or place.candidates(name) == place.candidates(self._sources.name_of(one))
        ]
        return same[0] if len(same) == 1 else next((one for one in same if not one.alias), None)

    def assigned_table(self, qualifier: str, name: str, first: Node, items: Sequence[Node], scope: Scope) -> Node:
        """Return the table that has a column. MySQL can update all the tables of a join."""
        tables = list(tables_in(items)) if first.args.get("joins") else []
        self._session.chose_by_schema |= bool(tables) and not qualifier
        for table in tables:
            source = scope.source_named([label_of(table)])
            found = match([source.relation], name, scope.schemas) if source and not qualifier else None
            if label_of(table) == qualifier or (found and found.is_certain):
                return table
        return first

    def key(self, target: Node, scope: Scope) -> Key:
        if not isinstance(target, exp.Table):
            raise UnreadableError
        name = self._sources.name_of(target)
        cte = scope.ctes.get(self._sources.cte_key(name[0])) if len(name) == 1 else None
        if cte is None or self._session.dialect.family != "tsql":
            return self._session.key(name)
        # T-SQL changes a table through a CTE over it.
        keys = [key for key, table in self._session.catalog.tables.items() if table in cte.reads]
        if len(keys) != 1:
            raise UnreadableError
        return keys[0]


def label_of(table: Node) -> str:
    alias = table.args.get("alias")
    return text_of(alias.this if alias and alias.this else table.this).lower()


def tables_in(items: Sequence[Node]) -> Iterator[Node]:
    """Yield the tables of a FROM clause, leaving out its subqueries."""
    for item in items:
        if isinstance(item, exp.Table) and isinstance(item.this, exp.Identifier | exp.Dot):
            yield item
        elif isinstance(item, exp.Subquery) and not item.alias:
            yield from tables_in([item.this])
        yield from tables_in([join.this for join in listed(item.args.get("joins")) if not isinstance(item, exp.Select)])
