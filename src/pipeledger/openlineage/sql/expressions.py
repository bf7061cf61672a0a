"""Finds the columns that an expression is made from."""

from collections.abc import Callable, Iterable
from typing import Literal

from sqlglot import exp

from pipeledger.openlineage.sql.names import UNKNOWN
from pipeledger.openlineage.sql.parsing import Node, text_of
from pipeledger.openlineage.sql.relations import UNTRACED, Origins, Relation, expanded, origins_of
from pipeledger.openlineage.sql.scopes import Scope, column_in
from pipeledger.openlineage.sql.session import Session

#: In "select" and "where" an alias is a name only in some databases. In "group" it is one in all.
Clause = Literal["select", "where", "group"]

_NOT_COLUMNS = {"default", "current_user", "current_role", "session_user", "localtime", "localtimestamp"}
_NOT_COLUMNS |= {"sysdate", "systimestamp", "current_date", "current_time", "current_timestamp"}
_NOT_COLUMNS_IN = {"oracle": ("rownum", "level", "user"), "postgres": ("user",), "tsql": ("user", "system_user")}
_XML_METHODS = ("value", "query", "exist")
_NOTHING: Origins = frozenset()


class Expressions:
    def __init__(self, session: Session, subquery: Callable[[Node, Scope], Relation]) -> None:
        self._session, self._dialect, self._subquery = session, session.dialect, subquery

    def name(self, identifier: Node) -> str:
        while isinstance(identifier.this, Node):
            identifier = identifier.this
        return self._dialect.column_name(text_of(identifier), is_quoted=bool(identifier.args.get("quoted")))

    def origins(self, nodes: Iterable[Node], scope: Scope, clause: Clause = "select") -> Origins:
        """Return what the expressions are made from. Their subqueries count as read by the scope."""
        found: set[Origins] = set()
        waiting = list(nodes)  # no recursion: a chain of operators is as deep as it is long
        while waiting:
            node = waiting.pop()
            if isinstance(node, exp.Query):
                inner = self._subquery(node, scope)
                scope.absorb(inner)
                if not isinstance(node.parent, exp.Exists):
                    found.add(origins_of(expanded(inner.fields, scope.schemas)))
            elif isinstance(node, exp.Column):
                found.add(self._column(node, scope, clause))
            elif isinstance(node, exp.Star):
                is_count = node.find_ancestor(exp.Count, exp.Select).__class__ is exp.Count
                found.add(_NOTHING if is_count else origins_of(expanded(scope.fields, scope.schemas)))
            elif isinstance(node, exp.Columns | exp.PositionalColumn) or _is_position(node):
                found.add(UNTRACED if scope.sources else _NOTHING)
            elif self._dialect.family == "tsql" and isinstance(node, exp.Dot) and node.name.lower() in _XML_METHODS:
                found.add(UNTRACED)  # sqlglot does not keep the columns before the dot as columns
                waiting += node.iter_expressions()
            elif isinstance(node, exp.Kwarg | exp.PropertyEQ):
                waiting.append(node.expression)
            else:
                waiting += node.iter_expressions()
        return _NOTHING.union(*found)

    def read_subqueries(self, nodes: Iterable[Node], scope: Scope) -> None:
        for node in nodes:
            for inner in node.walk(prune=lambda one: isinstance(one, exp.Query)):
                if isinstance(inner, exp.Query):
                    scope.absorb(self._subquery(inner, scope))

    def _column(self, node: exp.Column, scope: Scope, clause: Clause) -> Origins:
        self._session.check_time()
        if _is_position(node.this):
            return UNTRACED
        parts = [self.name(part) for part in node.parts]
        # In a.b.c, the column may be c, or b or a with a path into it.
        for size in range(len(parts) - 1, 0, -1):
            if source := scope.source_named(parts[:size]):
                if parts[size] == "*":
                    return origins_of(expanded(source.relation.fields, scope.schemas))
                return column_in(source.relation, parts[size], scope.schemas)
        name = parts[0]
        if len(parts) > 1:
            if parts[-1].lower() in ("nextval", "currval"):
                return _NOTHING
            has_structs = self._dialect.is_in("bigquery", "spark", "duckdb", "trino", "redshift", "clickhouse")
            return self._unqualified(name, scope, clause) if has_structs else UNTRACED
        is_builtin = name.lower() in _NOT_COLUMNS or name.lower() in _NOT_COLUMNS_IN.get(self._dialect.family, ())
        if is_builtin and not node.this.args.get("quoted"):
            return _NOTHING
        return UNTRACED if name == UNKNOWN else self._unqualified(name, scope, clause)

    def _unqualified(self, name: str, scope: Scope, clause: Clause) -> Origins:
        if (alias := scope.aliases.get(name.lower())) is not None:
            return self._alias_or_column(name, alias, scope, clause)
        if name.lower() in self._session.variables:
            own = scope.own_column(name)
            return own.origins if own and own.is_certain else UNTRACED
        source = scope.source_named([name]) if self._dialect.is_in("postgres", "bigquery", "duckdb") else None
        if source:
            own = scope.own_column(name)
            # A column is often named as its table is, and seldom as its alias.
            if own is None or not (own.is_certain or source.name[-1:] == (source.alias,)):  # the whole row
                return origins_of(expanded(source.relation.fields, scope.schemas))
        return scope.column(name)

    def _alias_or_column(self, name: str, alias: Origins, scope: Scope, clause: Clause) -> Origins:
        if any(origin and origin[1].lower() == name.lower() for origin in alias):
            own = scope.own_column(name, must_exist=True)
            if own and own.origins <= alias:  # as in lower(a) AS a
                return own.origins
        own = scope.own_column(name)
        if own is None:
            return alias
        if own.is_certain:
            return own.origins
        if clause == "group":
            return alias
        return UNTRACED if self._dialect.has_lateral_aliases else own.origins


def _is_position(node: object) -> bool:
    """Return whether this is Snowflake's $1, the first column of a file or a table."""
    return isinstance(node, exp.Parameter) and node.name.isdigit() and not isinstance(node.parent, exp.Predicate)
