"""INSERT, UPDATE, DELETE and MERGE."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlglot import exp

from pipeledger.openlineage.sql.cursor import UnreadableError
from pipeledger.openlineage.sql.parsing import Node, listed, text_of
from pipeledger.openlineage.sql.queries import Queries
from pipeledger.openlineage.sql.relations import (
    UNKNOWN_FIELDS,
    UNTRACED,
    Column,
    Field,
    Relation,
    by_position,
    expanded,
    origins_of,
)
from pipeledger.openlineage.sql.scopes import Scope, Source, column_in
from pipeledger.openlineage.sql.session import Key, Session
from pipeledger.openlineage.sql.statements.emptiness import has_no_rows, takes_every_row
from pipeledger.openlineage.sql.statements.targets import Targets, label_of, tables_in


class Changes:
    def __init__(self, session: Session, statement: Node, rows: int | None) -> None:
        self._session, self._statement, self._rows = session, statement, rows
        self.queries = Queries(session, self._change)
        self._expressions, self._sources = self.queries.expressions, self.queries.sources
        self._targets = Targets(session, self._sources)

    def _change(self, node: Node, outer: Scope) -> Relation:
        scope = self.queries.scope_of(node, outer)
        rows = self._rows if node is self._statement else None
        if isinstance(node, exp.Insert):
            key, alias = self._insert(node, scope, rows)
            scope = outer.inner()
        elif isinstance(node, exp.Merge):
            key, alias = self._merge(node, scope, rows)
        else:
            key, alias = self._update_or_delete(node, scope, rows)
        returning = node.args.get("returning")
        if returning is None or node is self._statement:
            return Relation()
        if isinstance(node, exp.Delete):  # its scope has the rows as they were
            scope.reads.update(*(source.relation.reads for source in scope.sources))
        else:
            others = [source for source in scope.sources if source.alias != alias]
            scope = outer.inner()
            for source in (Source(alias, self._session.at(key).relation()), *others):
                scope.add(source)
        return scope.result(self.queries.fields(returning.expressions, scope))

    def _insert(self, node: Node, scope: Scope, rows: int | None) -> tuple[Key, str]:
        table = node.this.this if isinstance(node.this, exp.Schema) else node.this
        if not isinstance(table, exp.Table):
            raise UnreadableError
        key = self._session.key(self._sources.name_of(table))
        alias = table.args.get("alias")
        given = node.this.expressions if isinstance(node.this, exp.Schema) else alias.columns if alias else []
        names = [self._expressions.name(one) for one in given]
        body = node.expression or node.args.get("source")
        if not (body or node.args.get("default")):
            raise UnreadableError
        content = self.queries.query(body, scope) if body else Relation()
        parts = [
            one
            for holder in (node, table)
            for clause in listed(holder.args.get("partition"))
            for one in clause.expressions
        ]
        fixed = {self._expressions.name(one).lower() for one in parts if isinstance(one, exp.EQ)}
        dynamic = [self._expressions.name(one) for one in parts if not isinstance(one, exp.EQ)]
        if node.args.get("by_name"):
            fields = expanded(content.fields, scope.schemas)
        else:
            names += [name for name in dynamic if names and name not in names]
            fields = self._positioned(key, names, content.fields, scope, fixed)
        label = (table.alias or table.name).lower()
        scope.absorb(content)
        if conflict := node.args.get("conflict"):
            scope.add(Source(label, self._own_rows(key)))
            scope.parent = Scope(scope.schemas, sources=[Source("excluded", Relation(tuple(fields)))])
            updates = [one for one in conflict.expressions if not self._repeats_insert(one)]
            fields = [*fields, *(column for _, column in self._assignments(updates, scope))]
        replaces = bool(node.args.get("overwrite")) and not parts
        if not (body and has_no_rows(body)):
            self._session.write(key, scope.result(fields), rows, replaces=replaces)
        elif replaces:
            self._session.empty(key)
        return key, label

    def _repeats_insert(self, assignment: Node) -> bool:
        """Return whether MySQL's ON DUPLICATE KEY takes a value from the new row, whose sources are known already."""
        return self._session.dialect.family == "mysql" and any(
            one.name.upper() == "VALUES" for one in assignment.find_all(exp.Anonymous)
        )

    def _positioned(
        self, key: Key, names: Sequence[str], fields: Sequence[Field], scope: Scope, fixed: set[str] | None = None
    ) -> list[Field]:
        """Name the fields after the columns that they go to."""
        if all(isinstance(one, Column) and not one.origins for one in fields):
            return [Column(name, frozenset()) for name in names]
        fields, table = expanded(fields, scope.schemas), self._session.at(key)
        if not names:
            left_out = table.generated | (fixed or set())
            names = [name for name in self._session.columns(table) or () if name.lower() not in left_out]
        return [*by_position(names, fields)] if names else [*UNKNOWN_FIELDS]

    def _update_or_delete(self, node: Node, scope: Scope, rows: int | None) -> tuple[Key, str]:
        clause = node.args.get("from_")
        joined = [*listed(clause and clause.this), *listed(node.args.get("using"))]
        named = listed(node.args.get("tables"))
        if named:
            items = [*listed(node.this), *joined] or named
        else:
            named = [node.this]
            is_repeated = self._session.dialect.family != "postgres" or not node.this.alias
            items = joined if is_repeated and self._targets.referent(node.this, joined) else [node.this, *joined]
        if named[0] is not items[0] and not self._targets.referent(named[0], items):
            items = [named[0], *items]
        for item in items:
            self._sources.add(item, scope)
        targets = [self._targets.referent(one, items) or one for one in named]
        own = scope.reads
        scope.reads = set()
        changed: dict[int, tuple[Node, list[Field]]] = {}
        for qualifier, column in self._assignments(node.expressions, scope):
            target = self._targets.assigned_table(qualifier, column.name, targets[0], items, scope)
            changed.setdefault(id(target), (target, []))[1].append(column)
        scope.filters |= self._expressions.origins(listed(node.args.get("where")), scope, "where")
        writes = list(changed.values()) or [(target, []) for target in targets]
        keys = [self._targets.key(target, scope) for target, _ in writes]
        # A target is a source only if it is joined to itself.
        tables = [self._sources.name_of(one) for one in tables_in(items) if not any(one is t for t, _ in writes)]
        again = {self._session.key(name) for name in tables if self._sources.cte_key(name[-1]) not in scope.ctes}
        scope.reads |= own - {self._session.at(key) for key in keys if key not in again}
        for key, (_, fields) in zip(keys, writes, strict=True):
            # A DELETE's row count is not a count of rows written.
            count = rows if isinstance(node, exp.Update) and len(keys) == 1 else None
            is_whole = len(scope.sources) == 1 and not node.args.get("limit") and takes_every_row(node)
            if isinstance(node, exp.Delete) and is_whole:  # as a TRUNCATE, it refreshes nothing
                self._session.empty(key)
            else:
                self._session.write(key, scope.result(fields), count)
        return keys[0], label_of(writes[0][0])

    def _merge(self, node: Node, scope: Scope, rows: int | None) -> tuple[Key, str]:
        target = node.this.this if isinstance(node.this, exp.Schema) else node.this
        key, label = self._targets.key(target, scope), label_of(target)
        self._sources.add(node.args["using"], scope)
        source = scope.result(scope.fields)
        both = Scope(
            scope.schemas, scope.ctes, scope.parent, list(scope.sources), reads=scope.reads, filters=scope.filters
        )
        both.add(Source(label, self._own_rows(key), tuple(part.lower() for part in self._sources.name_of(target))))
        scope.filters |= self._expressions.origins(listed(node.args.get("on")), both, "where")
        fields: list[Field] = []
        for when in node.args["whens"].expressions:
            action = when.args["then"]
            # A row that has no match has only the source's columns.
            visible = both if when.args.get("matched") or when.args.get("source") else scope
            conditions = listed([when.args.get("condition"), action.args.get("where")])
            scope.filters |= self._expressions.origins(conditions, visible, "where")
            fields += self._merged_fields(action, key, source, visible)
        self._session.write(key, scope.result(fields), rows)
        return key, label

    def _merged_fields(self, action: Node, key: Key, source: Relation, scope: Scope) -> Sequence[Field]:
        if not isinstance(action, exp.Insert | exp.Update):
            return []
        parts = listed(action.args.get("expressions")) if isinstance(action, exp.Update) else listed(action.this)
        if isinstance(action, exp.Update) and parts and not parts[0].is_star:
            return [column for _, column in self._assignments(parts, scope)]
        if parts and parts[0].name.upper() == "ROW":
            return self._positioned(key, [], source.fields, scope)
        if action.expression is None:  # SET * and INSERT * go by name
            names = self._session.columns(self._session.at(key))
            if names is None:
                return expanded(source.fields, scope.schemas)
            return [Column(name, column_in(source, name, scope.schemas)) for name in names]
        names = [self._expressions.name(one) for part in parts for one in _items(part)]
        values = [Column("", self._expressions.origins([one], scope)) for one in _items(action.expression)]
        return self._positioned(key, names, values, scope)

    def _assignments(self, assignments: Sequence[Node], scope: Scope) -> Iterator[tuple[str, Column]]:
        """Yield each column of a SET, with the alias that qualifies it."""
        for assignment in assignments:
            if not isinstance(assignment, exp.EQ):
                raise UnreadableError
            targets, value = _items(assignment.this), assignment.expression
            if len(targets) == 1:
                origins = [self._expressions.origins([value], scope)]
            elif isinstance(value, exp.Query):
                inner = self.queries.query(value, scope)
                scope.absorb(inner)
                origins = [origins_of([one]) for one in expanded(inner.fields, scope.schemas)]
            else:
                origins = [self._expressions.origins([one], scope) for one in value.expressions]
            origins = origins if len(origins) == len(targets) else [UNTRACED] * len(targets)
            for target, found in zip(targets, origins, strict=True):
                if column := target.find(exp.Column):  # T-SQL also sets variables
                    qualifier = text_of(column.args["table"]).lower() if column.table else ""
                    is_path = (
                        qualifier
                        and not scope.source_named([qualifier])
                        and self._session.dialect.is_in("bigquery", "spark")
                    )
                    yield qualifier, Column(self._expressions.name(column.parts[0] if is_path else column), found)

    def _own_rows(self, key: Key) -> Relation:
        return replace(self._session.at(key).relation(), reads=frozenset())


def _items(node: Node) -> list[Node]:
    return node.expressions if isinstance(node, exp.Tuple) else [node.this if isinstance(node, exp.Paren) else node]
