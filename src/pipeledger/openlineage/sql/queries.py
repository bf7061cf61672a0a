"""Follows a query from its tables to its columns."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from sqlglot import ErrorLevel, exp

from pipeledger.openlineage.sql.cursor import UnreadableError
from pipeledger.openlineage.sql.dialects import GENERIC
from pipeledger.openlineage.sql.expressions import Expressions
from pipeledger.openlineage.sql.parsing import Node, listed
from pipeledger.openlineage.sql.relations import (
    UNKNOWN_FIELDS,
    UNTRACED,
    Column,
    Field,
    Relation,
    Schemas,
    Star,
    by_position,
    expanded,
    origins_of,
    renamed,
    without,
)
from pipeledger.openlineage.sql.scopes import Scope, Source, match
from pipeledger.openlineage.sql.session import Session
from pipeledger.openlineage.sql.sources import Sources

_READ_APART = {"with_", "expressions", "from_", "joins", "laterals", "into", "where", "prewhere", "group", "having"}
_READ_APART |= {"qualify"}
_MAX_FIELDS = 20_000
_MAX_ROUNDS = 10
_MAX_NAME = 128
_OTHER_STRINGS = (exp.HexString, exp.BitString, exp.ByteString, exp.RawString, exp.National)


class Queries:
    def __init__(self, session: Session, change: Callable[[Node, Scope], Relation] | None = None) -> None:
        """`change` carries out an INSERT, UPDATE, DELETE or MERGE in a WITH, and returns its RETURNING."""
        self._session, self._change, self._dialect = session, change, session.dialect
        self.expressions = Expressions(session, self.query)
        self.sources = Sources(session, self.expressions, self.query)

    def query(self, node: Node, outer: Scope | None = None) -> Relation:
        self._session.check_time()
        outer = outer or Scope(self._session.schema_of)
        if isinstance(node, exp.Insert | exp.Update | exp.Delete | exp.Merge):
            if self._change is None:
                raise UnreadableError
            return self._change(node, outer)
        scope = self.scope_of(node, outer)
        if isinstance(node, exp.Select):
            return self._select(node, scope)
        if isinstance(node, exp.SetOperation):
            return self._set_operation(node, scope)
        if isinstance(node, exp.Values):
            return self._values(node, scope)
        if isinstance(node, exp.Subquery) and not (node.alias or node.args.get("joins")):
            return self.query(node.this, scope)
        self.sources.add(node.this if isinstance(node, exp.Pivot) else node, scope)
        return scope.result(UNKNOWN_FIELDS if isinstance(node, exp.Pivot) else scope.fields)

    def scope_of(self, node: Node, outer: Scope) -> Scope:
        """Return a new scope that has the statement's CTEs."""
        scope = outer.inner()
        if clause := node.args.get("with_"):
            scope.ctes = ctes = dict(scope.ctes)
            is_recursive = clause.args.get("recursive") or self._dialect.is_in("tsql", "oracle", "snowflake", "sqlite")
            for cte in clause.expressions:
                if cte.args.get("scalar") and not isinstance(cte.this, exp.Query):  # ClickHouse's WITH 1 AS x
                    scope.merged[cte.alias.lower()] = UNTRACED if cte.this.find(exp.Column) else frozenset()
                else:
                    self._define(cte, ctes, scope, is_recursive=bool(is_recursive))
        return scope

    def fields(self, items: Sequence[Node], scope: Scope) -> list[Field]:
        """Return what a select list gives."""
        fields: list[Field] = []
        windows = (
            {one.name.lower(): one for one in listed(items[0].parent and items[0].parent.args.get("windows"))}
            if items
            else {}
        )
        for item in items:
            if isinstance(item, exp.Star) or (isinstance(item, exp.Column | exp.Dot) and item.is_star):
                fields += self._star(item, scope)
            elif isinstance(item, exp.Columns):
                fields += UNKNOWN_FIELDS
            else:
                named = [windows.get(one.alias.lower()) for one in item.find_all(exp.Window)] if windows else []
                origins = self.expressions.origins([item, *filter(None, named)], scope)
                aliases = item.expressions if isinstance(item, exp.Aliases) else listed(item.args.get("alias"))
                names = [self.expressions.name(one) for one in aliases]
                scope.aliases |= {name.lower(): origins for name in names}
                fields += [Column(name, origins) for name in names or [self._name(item, len(fields))]]
            if len(fields) > _MAX_FIELDS:
                raise UnreadableError
        return fields

    def _define(self, cte: Node, ctes: dict[str, Relation], scope: Scope, *, is_recursive: bool) -> None:
        alias, body = cte.args["alias"], cte.this.unnest()
        name = self._dialect.table_name(alias.name, is_quoted=bool(alias.this.args.get("quoted")))
        key, columns = self.sources.cte_key(name), [self.expressions.name(one) for one in alias.columns]
        self._session.mentioned.add(name.lower())

        def bind(node: Node) -> tuple[Field, ...]:
            ctes[key] = renamed(self.query(node, scope), columns, scope.schemas)
            return ctes[key].fields

        is_recursive = is_recursive and isinstance(body, exp.SetOperation)
        if not (is_recursive and any(one.name.lower() == name.lower() for one in body.expression.find_all(exp.Table))):
            bind(cte.this)
            return
        # Each round lets values move on by one column.
        fields = bind(_branches(body)[0][1])
        for _ in range(_MAX_ROUNDS):
            if fields == (fields := bind(body)):
                break

    def _select(self, node: exp.Select, scope: Scope) -> Relation:
        if clause := node.args.get("from_"):
            self.sources.add(clause.this, scope)
        self.sources.add_joins(node, scope)
        if node.args.get("match"):  # MATCH_RECOGNIZE makes columns of its own
            scope.sources, scope.fields = [Source("", Relation(UNKNOWN_FIELDS))], [*UNKNOWN_FIELDS]
        fields = self.fields(node.expressions, scope)
        origins = self.expressions.origins
        scope.filters |= origins(listed([node.args.get("where"), node.args.get("prewhere")]), scope, "where")
        scope.filters |= origins(listed([node.args.get(key) for key in ("group", "having", "qualify")]), scope, "group")
        if group := node.args.get("group"):
            positions = [int(one.name) for one in group.expressions if one.is_int and 0 < int(one.name) <= len(fields)]
            if not any(isinstance(one, Star) for one in fields):
                scope.filters |= origins_of(fields[position - 1] for position in positions)
        others = (one for key, value in node.args.items() if key not in _READ_APART for one in listed(value))
        self.expressions.read_subqueries(others, scope)
        return scope.result(without(fields, [one.name for one in listed(node.args.get("exclude"))]))

    def _star(self, item: Node, scope: Scope) -> list[Field]:
        name, star, fields = self.expressions.name, item, list(scope.fields)
        if not isinstance(item, exp.Star):
            source = (
                scope.source_named([name(one) for one in item.parts[:-1]]) if isinstance(item, exp.Column) else None
            )
            if source is None:  # the fields of a struct
                inner = exp.column(item.parts[-2].copy()) if isinstance(item, exp.Column) else item.this
                return [Star(None, self.expressions.origins([inner], scope))]
            star, fields = item.this, list(source.relation.fields)
        if star.args.get("ilike"):
            return list(UNKNOWN_FIELDS)
        fields = without(fields, [name(one) for one in listed(star.args.get("except_"))])
        for key in ("replace", "rename"):
            for change in listed(star.args.get(key)):
                new = Column(name(change.args["alias"]), self.expressions.origins([change.this], scope))
                old = (new.name if key == "replace" else name(change.this)).lower()
                fields = expanded(fields, scope.schemas)
                at = next(
                    (at for at, one in enumerate(fields) if isinstance(one, Column) and one.name.lower() == old), None
                )
                fields = [*without(fields, [old]), new] if at is None else [*fields[:at], new, *fields[at + 1 :]]
        return fields

    def _name(self, item: Node, position: int) -> str:
        """Return the name that the database gives to an expression with no alias."""
        whole, is_postgres = item, self._dialect.family == "postgres"
        while isinstance(item, exp.Paren) or (is_postgres and isinstance(item, exp.Cast | exp.Window | exp.Filter)):
            item = item.this
        if is_postgres and isinstance(item, exp.Subquery) and isinstance(item.this, exp.Select):
            inner = item.this.expressions[0]
            return self.expressions.name(inner.args["alias"]) if inner.alias else self._name(inner, position)
        if isinstance(item, exp.Column | exp.Dot):
            return self.expressions.name(item.this if isinstance(item, exp.Column) else item.expression)
        # Most use its text, but a string in that may be a secret.
        has_string = any(one.is_string or isinstance(one, _OTHER_STRINGS) for one in item.walk())
        if is_postgres and isinstance(item, exp.Func):
            return _function_name(item)
        is_text = not has_string and self._dialect.is_in("mysql", "sqlite", "snowflake", "duckdb", "spark", GENERIC)
        if is_text and sum(1 for _ in whole.walk()) < _MAX_NAME and len(text := whole.sql()) <= _MAX_NAME:
            return self._dialect.column_name(text, is_quoted=False)
        return f"_col_{position}"

    def _set_operation(self, node: exp.SetOperation, scope: Scope) -> Relation:
        fields: list[Field] = []
        for operation, branch in _branches(node):
            relation = self.query(branch, scope)
            scope.absorb(relation)
            theirs = expanded(relation.fields, scope.schemas)
            if operation is None:
                fields = theirs
            elif isinstance(operation, exp.Except):
                scope.filters |= origins_of(theirs)
            elif operation.args.get("by_name"):
                fields = _united_by_name(fields, relation.having(theirs), scope.schemas)
            else:
                fields = _united(fields, theirs)
        self.expressions.read_subqueries(listed([node.args.get("order"), node.args.get("limit")]), scope)
        return scope.result(fields)

    def _values(self, node: exp.Values, scope: Scope) -> Relation:
        fields: list[Field] = []
        first = 0 if self._dialect.is_in("mysql") else 1
        stem = "col" if self._dialect.is_in("spark") else "column_" if self._dialect.is_in("mysql") else "column"
        for row in node.expressions:
            values = row.expressions if isinstance(row, exp.Tuple) else [row]
            origins = [self.expressions.origins([value], scope) for value in values]
            theirs: list[Field] = [Column(f"{stem}{number}", one) for number, one in enumerate(origins, first)]
            fields = _united(fields, theirs) if fields else theirs
        return scope.result(fields)


def _function_name(call: exp.Func) -> str:
    """Return PostgreSQL's name for a function, which sqlglot may know by another."""
    if isinstance(call, exp.Anonymous):
        return call.name.lower()
    if isinstance(call, exp.Trim):
        return {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(call.text("position").upper(), "btrim")
    if isinstance(call, exp.Case) and isinstance(default := call.args.get("default"), exp.Column):
        return default.name.lower()
    written = re.match(r"(\w+)\(", call.sql("postgres", unsupported_level=ErrorLevel.IGNORE))
    return (written[1] if written else call.sql_name()).lower()


def _branches(node: Node) -> list[tuple[Node | None, Node]]:
    """Return a chain of set operations from left to right: each operator, and the query after it."""
    branches: list[tuple[Node | None, Node]] = []
    while isinstance(node, exp.SetOperation) and not (branches and node.args.get("with_")):
        branches.append((node, node.expression))
        node = node.this
    return [(None, node), *reversed(branches)]


def _united(ours: list[Field], theirs: list[Field]) -> list[Field]:
    columns = [one for one in ours if isinstance(one, Column)]
    if len(columns) < len(ours):
        return [_with_untraced(one) for one in ours]
    others = by_position([one.name for one in columns], theirs)
    return [Column(one.name, one.origins | other.origins) for one, other in zip(columns, others, strict=True)]


def _united_by_name(ours: list[Field], theirs: Relation, schemas: Schemas) -> list[Field]:
    left = Relation(tuple(ours))
    names = {one.name.lower(): one.name for one in (*ours, *theirs.fields) if isinstance(one, Column)}
    fields: list[Field] = []
    for name in names.values():
        found = filter(None, (match([side], name, schemas) for side in (left, theirs)))
        fields.append(Column(name, frozenset().union(*(one.origins if one.is_certain else UNTRACED for one in found))))
    return [*fields, *UNKNOWN_FIELDS] if left.stars or theirs.stars else fields


def _with_untraced(one: Field) -> Field:
    return (
        replace(one, extra=one.extra | UNTRACED) if isinstance(one, Star) else Column(one.name, one.origins | UNTRACED)
    )
