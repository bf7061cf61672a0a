"""Reads a FROM clause: tables, subqueries, table functions, joins and pivots."""

from collections.abc import Callable, Iterable

from sqlglot import exp

from pipeledger.openlineage.sql.expressions import Expressions
from pipeledger.openlineage.sql.names import UNKNOWN, Name
from pipeledger.openlineage.sql.parsing import Node, listed, text_of
from pipeledger.openlineage.sql.relations import (
    UNKNOWN_FIELDS,
    UNTRACED,
    Column,
    Field,
    Relation,
    Star,
    expanded,
    renamed,
    without,
)
from pipeledger.openlineage.sql.scopes import Scope, Source, column_in
from pipeledger.openlineage.sql.session import Session

_FILE_FUNCTIONS = ("read_", "parquet_scan", "delta_scan", "iceberg_scan", "cloud_files")
_FLATTENED = ("SEQ", "KEY", "PATH", "INDEX", "VALUE", "THIS")
_GENERATORS = ("generate_", "exploding_generate", "generator", "range", "numbers", "sequence")


class Sources:
    def __init__(self, session: Session, expressions: Expressions, query: Callable[[Node, Scope], Relation]) -> None:
        self._session, self._expressions, self._query = session, expressions, query
        self._dialect = session.dialect

    def name_of(self, table: Node) -> Name:
        last = list(table.this.flatten()) if isinstance(table.this, exp.Dot) else [table.this]
        parts = [
            self._dialect.table_name(text_of(part), is_quoted=bool(part.args.get("quoted")))
            if isinstance(part, Node)
            else ""
            for part in (table.args.get("catalog"), table.args.get("db"), *last)
        ]
        if any(not isinstance(part, exp.Identifier | exp.Literal) for part in last):
            parts[-1] = UNKNOWN
        return tuple(parts[next((index for index, part in enumerate(parts) if part), -1) :])

    def cte_key(self, name: str) -> str:
        return name.lower() if self._dialect.is_in("mysql", "bigquery") else name

    def add(self, node: Node, scope: Scope) -> None:
        """Add an item to the scope, with all that is joined to it."""
        if _is_bracketed_join(node) and not node.alias:
            self.add(node.this, scope)
        else:
            scope.add(self._source(node, scope))
        self.add_joins(node, scope)

    def add_joins(self, node: Node, scope: Scope) -> None:
        joins, laterals = listed(node.args.get("joins")), listed(node.args.get("laterals"))
        # The tree does not keep their order, so a LATERAL VIEW goes first only if all that it needs is there.
        is_early = all(
            one.text("table") and scope.source_named([one.text("table")]) for one in _all(laterals, exp.Column)
        )
        for item in [*laterals, *joins] if is_early else [*joins, *laterals]:
            if isinstance(item, exp.Join):
                self._join(item, scope)
            else:
                self.add(item, scope)

    def _join(self, join: Node, scope: Scope) -> None:
        self._session.check_time()
        left, count, merged = list(scope.fields), len(scope.sources), dict(scope.merged)
        if join.text("kind").upper() == "ARRAY":  # ClickHouse's
            for item in (join.this, *join.expressions):
                origins = self._expressions.origins([item.unalias()], scope)
                scope.merged[item.alias_or_name.lower()] = origins
            return
        self.add(join.this, scope)
        right = scope.fields[len(left) :]
        names = [self._expressions.name(one) for one in listed(join.args.get("using"))]
        if join.text("method").upper() == "NATURAL":
            ours, theirs = (Relation(tuple(expanded(side, scope.schemas))).by_name for side in (left, right))
            names = [columns[0].name for key, columns in ours.items() if key in theirs]
        if names:
            self._merge(names, left, right, scope)
        conditions = [*listed(join.args.get("on")), *listed(join.args.get("match_condition"))]
        scope.filters |= self._expressions.origins(conditions, scope, "where")
        if join.text("kind").upper() in ("SEMI", "ANTI"):
            scope.fields, scope.sources, scope.merged = left, scope.sources[:count], merged
        for pivot in listed(join.args.get("pivots")):
            pivoted = self.pivoted(scope.result(scope.fields), pivot, scope)
            scope.fields, scope.sources = [], []
            scope.add(Source(pivot.alias.lower(), pivoted))

    def _merge(self, names: list[str], left: list[Field], right: list[Field], scope: Scope) -> None:
        sides = Relation(tuple(left)), Relation(tuple(right))
        shared = {}
        for name in names:
            origins = column_in(sides[0], name, scope.schemas) | column_in(sides[1], name, scope.schemas)
            shared[name.lower()] = Column(name, origins)
            scope.merged[name.lower()] = origins
            scope.filters |= origins
        scope.fields = [*shared.values(), *without([*left, *right], names)]
        if self._dialect.is_in("sqlite", "duckdb"):  # they leave a shared column where the left side has it
            known = expanded(left, scope.schemas)
            if shared.keys() <= {one.name.lower() for one in known if isinstance(one, Column)}:
                kept = (shared.get(one.name.lower(), one) if isinstance(one, Column) else one for one in known)
                scope.fields = [*kept, *without(right, names)]

    def _source(self, node: Node, scope: Scope) -> Source:
        while type(node).__name__ in ("Final", "Stream"):
            node = node.this
        is_table = isinstance(node, exp.Table) and not isinstance(node.this, exp.Func | exp.Query | None)
        name = self.name_of(node) if is_table else ()
        alias = node.args.get("alias") or (node.this.args.get("alias") if isinstance(node, exp.Lateral) else None)
        columns = [self._expressions.name(one) for one in alias.args.get("columns") or ()] if alias else []
        label = text_of(alias.this) if alias and alias.this else name[-1] if name else ""
        relation = self._table(node, name, label, scope) if is_table else self._derived(node, scope)
        if relation is None:
            relation = self._function(node, label, columns, scope)
        else:
            relation = renamed(relation, columns, scope.schemas)
        source = Source(label.lower(), relation, tuple(part.lower() for part in name))
        for pivot in listed(node.args.get("pivots")):
            pivoted = self.pivoted(source.relation, pivot, scope, source.alias)
            source = Source(pivot.alias.lower() or source.alias, pivoted)
        return source

    def _table(self, node: Node, name: Name, label: str, scope: Scope) -> Relation:
        if len(name) == 1 and (cte := scope.ctes.get(self.cte_key(name[0]))) is not None:
            return cte
        if self._dialect.is_in("bigquery", "redshift") and len(name) > 1:
            outer = scope.source_named(name[:1])
            if outer and outer.name[-1:] != (outer.alias,):  # a path into an earlier item's array
                origins = column_in(outer.relation, name[1].lower(), scope.schemas)
                return Relation((Column(label, origins),))
        if [part.lower() for part in name] in (["dual"], ["sys", "dual"]) and self._dialect.family != "postgres":
            return Relation()
        return self._session.table(name).relation()

    def _derived(self, node: Node, scope: Scope) -> Relation | None:
        # Only a lateral subquery sees its neighbours.
        outside = Scope(scope.schemas, scope.ctes, scope.parent)
        if isinstance(node, exp.Lateral | exp.Table) and isinstance(node.this, exp.Query | exp.Values):
            return self._query(node.this, scope)
        if isinstance(node, exp.Subquery):
            return self._query(node.this, outside)
        return self._query(node, scope) if isinstance(node, exp.Query | exp.Values) else None

    def _function(self, node: Node, label: str, columns: list[str], scope: Scope) -> Relation:
        """Return the rows of a table function. Each of its columns comes from all of its arguments."""
        call = node if isinstance(node, exp.Unnest) or node.this is None else node.this
        call = call.expression if isinstance(call, exp.Dot) else call
        function = call.name if isinstance(call, exp.Anonymous) else getattr(call, "sql_name", str)()
        function = function.lower()
        arguments = [one for one in call.iter_expressions() if one.arg_key not in ("alias", "joins", "offset")]
        if function.startswith(_FILE_FUNCTIONS) and arguments:
            paths = [one.name for one in arguments[0].find_all(exp.Literal)]
            files = [self._session.file(path) for path in paths]
            rows = files[0].relation() if len(files) == 1 else Relation(UNKNOWN_FIELDS, frozenset(files))
            return renamed(rows, columns, scope.schemas)
        if tables := [
            one for one in (call, *arguments) if isinstance(one, exp.Table | exp.Subquery) and one is not node
        ]:
            inner = scope.inner()
            for table in tables:  # it takes whole tables, and may make anything of them
                self.add(table, inner)
            return inner.result(UNKNOWN_FIELDS)
        origins = self._expressions.origins(arguments, scope)
        is_flat = isinstance(call, exp.Unnest) or function.startswith(_GENERATORS)
        if not (origins or is_flat or isinstance(call, exp.Explode)):
            origins = UNTRACED  # it may read any table
        if isinstance(call, exp.Explode) and self._dialect.family == "snowflake":
            columns = columns or list(_FLATTENED)
        elif function == "string_split":
            columns = columns or ["value"]
        elif is_flat and label and self._dialect.is_in("postgres", "duckdb"):
            columns = columns or [label]
        fields: list[Field] = [Column(name, origins) for name in columns] or [Star(None, origins)]
        if isinstance(call, exp.Unnest) and len(columns) == len(call.expressions) > 1:  # a column for each array
            arrays = zip(columns, call.expressions, strict=True)
            fields = [Column(name, self._expressions.origins([array], scope)) for name, array in arrays]
        fields += [Column(self._expressions.name(one), origins) for one in listed(node.args.get("offset"))]
        return Relation(tuple(fields))

    def pivoted(self, relation: Relation, pivot: Node, outer: Scope, alias: str = "") -> Relation:
        scope = outer.inner()
        scope.parent = None
        scope.add(Source(alias, relation))
        names, origins = self._expressions.name, self._expressions.origins
        tests = [one for one in listed(pivot.args.get("fields")) if isinstance(one, exp.In)]
        keys, choices = [one.this for one in tests], [choice for one in tests for choice in one.expressions]
        made: list[Field]
        if not tests:  # DuckDB's statement, whose columns depend on the data
            return scope.result(UNKNOWN_FIELDS)
        if pivot.args.get("unpivot"):
            used = [names(one) for one in _all(choices, exp.Column)]
            values = origins(choices, scope)
            made = [Column(names(one), frozenset()) for one in _all(keys, exp.Identifier)]
            made += [Column(names(one), values) for one in _all(pivot.expressions, exp.Identifier)]
        else:
            used = [names(one) for one in _all([*pivot.expressions, *keys], exp.Column)]
            values = origins(pivot.expressions, scope)
            scope.filters |= origins(keys, scope)
            self._expressions.read_subqueries(choices, scope)
            is_open = any(isinstance(one, exp.PivotAny | exp.Query) for one in choices) or not choices
            made = [] if is_open else [Column(names(one), values) for one in listed(pivot.args.get("columns"))]
            made = made or [Star(None, values)]
        result = scope.result([*without(relation.fields, used), *made])
        table_alias = pivot.args.get("alias")
        return renamed(result, [names(one) for one in table_alias.columns] if table_alias else [], scope.schemas)


def _is_bracketed_join(node: Node) -> bool:
    if not isinstance(node, exp.Subquery) or node.args.get("pivots"):
        return False
    return isinstance(node.this, exp.Table | exp.Subquery)


def _all(nodes: Iterable[Node], kind: type[Node]) -> list[Node]:
    return [found for node in nodes for found in node.find_all(kind, bfs=False)]
