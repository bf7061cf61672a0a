"""Lineage from SQL text, where no facet gives it. A column that cannot be traced is marked, never guessed."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import sqlglot
from sqlglot import exp
from sqlglot.dialects.dialect import Dialect
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import Scope, build_scope, find_all_in_scope

from pipeledger.model.datasets import dataset_named
from pipeledger.model.details import combine
from pipeledger.model.events import ALL_COLUMNS, ColumnEdge, Detail, Output
from pipeledger.model.ids import DatasetId

if TYPE_CHECKING:
    _Node = exp.Expr
else:  # before sqlglot 30, the base of all nodes is Expression
    _Node = getattr(exp, "Expr", exp.Expression)

ColumnsOf = Callable[[DatasetId], Sequence[str] | None]
#: A table's column, or None if it cannot be traced.
_Source = tuple[DatasetId, str] | None

_DIALECTS = {"mssql": "tsql", "postgresql": "postgres", "mariadb": "mysql"}
_WRITES = (exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Create, exp.Drop)
_INDIRECT_CLAUSES = ("where", "joins", "having", "qualify", "group")

# Its warnings quote the SQL, which may hold a secret.
logging.getLogger("sqlglot").addFilter(lambda record: "unsupported syntax" not in record.getMessage())


def detail_from_sql(
    sql: str,
    *,
    namespace: str,
    dialect: str | None = None,
    database: str | None = None,
    schema: str | None = None,
    rows: int | None = None,
    columns_of: ColumnsOf = lambda dataset: None,
) -> Detail:
    """Return what the SQL reads and writes, or nothing if it cannot be parsed. `rows` is for the last statement."""
    dialect = _DIALECTS.get(dialect or "", dialect)
    reader = _Reader(namespace, dialect if Dialect.get(dialect or "") else None, database, schema, columns_of)
    try:
        parsed = sqlglot.parse(sql, read=reader.dialect)
        statements = [normalize_identifiers(one, dialect=reader.dialect) for one in parsed if one]
    except (SqlglotError, RecursionError):
        return Detail()
    return combine(reader.detail(one, rows if one is statements[-1] else None) for one in statements)


@dataclass(frozen=True)
class _Reader:
    namespace: str
    dialect: str | None
    database: str | None
    schema: str | None
    columns_of: ColumnsOf

    def detail(self, statement: _Node, rows: int | None) -> Detail:
        target = _target(statement)
        if not isinstance(statement, exp.Query) and target is None:
            return Detail()
        own_names = {cte.alias_or_name for cte in statement.find_all(exp.CTE)}
        tables = [one for one in statement.find_all(exp.Table) if one is not target and one.name]
        read = [one for one in tables if one.db or one.name not in own_names]
        inputs = tuple(sorted({self._dataset(one) for one in read if not one.find_ancestor(exp.Reference)}))
        if target is None:
            return Detail(inputs)
        output = Output(self._dataset(target), inputs=inputs)
        query = statement.args.get("expression")
        if isinstance(statement, exp.Drop):
            return Detail(outputs=(replace(output, kind="drop"),))
        if isinstance(statement, exp.Create) and not isinstance(query, exp.Query):
            return Detail()  # an empty table is no fresh data
        if isinstance(statement, exp.Insert | exp.Create) and isinstance(query, exp.Query):
            edges = self._column_edges(statement, query, output.dataset, read)
            output = replace(output, column_edges=tuple(dict.fromkeys(edges)))
        # A DELETE's row count is not a count of rows written.
        is_counted = rows is not None and rows >= 0 and not isinstance(statement, exp.Delete)
        return Detail(inputs, (replace(output, rows=rows if is_counted else None),))

    def _dataset(self, table: exp.Table) -> DatasetId:
        parts = [table.catalog or self.database, table.db or self.schema, table.name]
        if self.dialect == "sqlite":
            parts = [table.db if table.db not in ("", "main") else None, table.name]
        elif self.dialect == "mysql":  # a schema is a database
            parts = [table.db or self.schema or self.database, table.name]
        return dataset_named(self.namespace, ".".join(filter(None, parts)))

    def _column_edges(
        self, statement: _Node, query: exp.Query, target: DatasetId, read: Sequence[exp.Table]
    ) -> Iterator[ColumnEdge]:
        listed = statement.this.expressions if isinstance(statement.this, exp.Schema) else None
        names: Sequence[str] | None = None if listed is None else [one.name for one in listed]
        if names is None and isinstance(statement, exp.Insert):
            names = self.columns_of(target) or ()
        scope = self._resolved(statement, query, read)
        selects = scope.expression.selects if scope and isinstance(scope.expression, exp.Query) else []
        names = [one.alias_or_name for one in selects] if names is None else names
        if scope is None or len(names) != len(selects) or any(one.is_star for one in selects):
            yield from (ColumnEdge(name, "untraced") for name in names or [ALL_COLUMNS])
            return
        for index, name in enumerate(names):
            for source in self._selected(scope, index):
                yield ColumnEdge(name, "direct", *source) if source else ColumnEdge(name, "untraced")
        for inner in scope.traverse():
            for clause in (one for key in _INDIRECT_CLAUSES for one in _listed(inner.expression.args.get(key))):
                columns = find_all_in_scope(clause, exp.Column)
                sources = (source for column in columns for source in self._origin(inner, column))
                yield from (ColumnEdge(ALL_COLUMNS, "indirect", *source) for source in sources if source)

    def _resolved(self, statement: _Node, query: exp.Query, read: Sequence[exp.Table]) -> Scope | None:
        """Resolve each column to its table, as far as the SQL and the known columns allow."""
        whole, known = query.copy(), {}
        if outer := statement.args.get("with_") or statement.args.get("with"):
            for cte in outer.expressions:
                whole = whole.with_(cte.args["alias"].copy(), cte.this.copy(), recursive=outer.args.get("recursive"))
        datasets = {(one.catalog, one.db, one.name): self._dataset(one) for one in read}
        for number, table in enumerate(list(whole.find_all(exp.Table))):
            if dataset := datasets.get((table.catalog, table.db, table.name)):
                # One flat list of names lets tables of any depth share a schema.
                alias = table.args.get("alias") or exp.TableAlias(this=table.this.copy())
                placeholder = exp.Table(this=exp.to_identifier(f"pipeledger_{number}"), alias=alias)
                placeholder.meta["dataset"] = dataset
                for part in ("joins", "pivots", "laterals"):
                    placeholder.set(part, table.args.get(part))
                table.replace(placeholder)
                if columns := self.columns_of(dataset):
                    known[placeholder.name] = {exp.to_identifier(name).sql(self.dialect): "unknown" for name in columns}
        try:
            qualified = qualify(
                whole, dialect=self.dialect, schema=dict(known), validate_qualify_columns=False, quote_identifiers=False
            )
            return build_scope(qualified)
        except (SqlglotError, RecursionError):
            return None

    def _selected(self, scope: Scope, index: int, depth: int = 0) -> Iterator[_Source]:
        """Yield the sources of a query's nth column."""
        selects = scope.expression.selects if isinstance(scope.expression, exp.Select) else []
        if parts := _operands(scope):
            for part in parts:
                yield from self._selected(part, index, depth)
        elif index >= len(selects) or selects[index].is_star or depth > 50:
            yield None
        else:
            select = selects[index]
            for column in find_all_in_scope(select, exp.Column):
                yield from self._origin(scope, column, depth + 1)
            for inner in scope.subquery_scopes:
                if any(inner.expression is one for one in select.find_all(exp.Query)):
                    yield from self._selected(inner, 0, depth + 1)

    def _origin(self, scope: Scope, column: exp.Column, depth: int = 0) -> Iterator[_Source]:
        outer: Scope | None = scope
        while outer and column.table not in outer.sources:
            outer = outer.parent
        source = outer.sources[column.table] if outer else None
        if not column.table and len(scope.selected_sources) == 1 and not scope.is_subquery:
            [(_, source)] = scope.selected_sources.values()
        query = source.expression if isinstance(source, Scope) else None
        names = query.named_selects if isinstance(query, exp.Query) else []
        if isinstance(source, exp.Table) and "dataset" in source.meta:
            yield source.meta["dataset"], column.name
        elif isinstance(source, Scope) and column.name in names:
            yield from self._selected(source, names.index(column.name), depth)
        else:
            yield None


def _operands(scope: Scope) -> list[Scope]:
    """Return the two sides of a UNION, EXCEPT or INTERSECT. Older versions of sqlglot have another name for them."""
    older: list[Scope] | None = getattr(scope, "union_scopes", None)
    return scope.set_operation_scopes if older is None else older


def _target(statement: _Node) -> exp.Table | None:
    kind = str(statement.args.get("kind") or "TABLE").upper()
    if not isinstance(statement, _WRITES) or kind not in ("TABLE", "VIEW"):
        return None
    table = statement.this or next(iter(statement.args.get("tables") or ()), None)
    table = table.this if isinstance(table, exp.Schema) else table
    return table if isinstance(table, exp.Table) else None


def _listed(clause: object) -> list[_Node]:
    return [one for one in (clause if isinstance(clause, list) else [clause]) if isinstance(one, _Node)]


@dataclass(frozen=True)
class TracedQuery:
    #: In the select's order. None if a star could not be expanded.
    columns: tuple[str, ...] | None
    edges: tuple[ColumnEdge, ...]
    is_parsed: bool


def trace_query(
    sql: str,
    *,
    namespace: str,
    dialect: str | None = None,
    database: str | None = None,
    schema: str | None = None,
    columns_of: ColumnsOf = lambda dataset: None,
) -> TracedQuery:
    """Return the columns of one SELECT, and where each comes from."""
    dialect = _DIALECTS.get(dialect or "", dialect)
    reader = _Reader(namespace, dialect if Dialect.get(dialect or "") else None, database, schema, columns_of)
    try:
        query = normalize_identifiers(sqlglot.parse_one(sql, read=reader.dialect), dialect=reader.dialect)
    except (SqlglotError, RecursionError):
        return TracedQuery(None, (), is_parsed=False)
    if not isinstance(query, exp.Query):
        return TracedQuery(None, (), is_parsed=False)
    own_names = {cte.alias_or_name for cte in query.find_all(exp.CTE)}
    read = [one for one in query.find_all(exp.Table) if one.name and (one.db or one.name not in own_names)]
    holder = exp.Create(this=exp.to_table("t"))
    edges = tuple(dict.fromkeys(reader._column_edges(holder, query, DatasetId(namespace, ""), read)))
    scope = reader._resolved(holder, query, read)
    selects = scope.expression.selects if scope and isinstance(scope.expression, exp.Query) else []
    is_known = selects and not any(one.is_star for one in selects)
    return TracedQuery(tuple(one.alias_or_name for one in selects) if is_known else None, edges, is_parsed=True)
