"""Puts statements that sqlglot reads badly, or not in every version, into plainer SQL with the same lineage."""

from collections.abc import Iterator
from itertools import chain, pairwise

from pipeledger.openlineage.sql.cursor import Cursor, Tokens, UnreadableError, comma_separated, find, outermost
from pipeledger.openlineage.sql.dialects import Dialect
from pipeledger.openlineage.sql.names import UNKNOWN
from pipeledger.openlineage.sql.tokens import Token, tokenize, words

_VERBS = {"REPLACE": "INSERT", "UPSERT": "INSERT", "SEL": "SELECT", "INS": "INSERT", "UPD": "UPDATE", "DEL": "DELETE"}
_MODIFIERS = ("LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK", "IGNORE", "ONLY")
_AFTER_SELECT_LIST = ("WHERE", "GROUP", "HAVING", "ORDER", "SORT", "DISTRIBUTE", "CLUSTER", "LIMIT", "LATERAL")
_NOISE = ("OVERRIDING SYSTEM VALUE", "OVERRIDING USER VALUE", "WITH SCHEMA EVOLUTION", "WITH ( NOLOCK )", "( NOLOCK )")
# Table hints and partitions' names, which sqlglot confuses with an INSERT's column list.
_AFTER_TARGET = {"tsql": "WITH", "oracle": "PARTITION", "mysql": "PARTITION"}
_NOISE_STARTS = {phrase.split()[0] for phrase in _NOISE}


def with_plain_names(tokens: Tokens, dialect: Dialect) -> Tokens:
    """Replace IDENTIFIER('a.b') and TABLE('a.b') with a.b, and leave out the options of a stage in a query."""
    if not any(token.key in ("IDENTIFIER", "TABLE") or token.kind == "stage" for token in tokens):
        return tokens
    cursor, plain = Cursor(tokens, dialect), list[Token]()
    while (token := cursor.next()).kind != "end":
        if token.kind == "stage" and cursor.peek(1).key in ("FILE_FORMAT", "PATTERN"):
            cursor.group()
        is_literal = token.key == "TABLE" and cursor.peek(1).kind == "string" and cursor.peek(2).key == ")"
        inner = cursor.group() if token.key == "IDENTIFIER" or is_literal else None
        if inner is None:
            plain.append(token)
        elif len(inner) == 1 and inner[0].kind in ("string", "word") and not inner[0].text.startswith("@"):
            plain += tokenize(inner[0].text, dialect)
        else:
            plain.append(Token("quoted", UNKNOWN))
    return plain


def plain_statements(tokens: Tokens, dialect: Dialect) -> Iterator[Tokens]:
    """Return one statement for each table that this one inserts into."""
    cursor = Cursor(tokens, dialect)
    if cursor.take("INSERT ALL", "INSERT FIRST", "INSERT OVERWRITE ALL", "INSERT OVERWRITE FIRST", "INSERT WHEN"):
        return _conditional_inserts(tokens, dialect)
    verb = find(tokens, "SELECT", "INSERT", "UPDATE", "DELETE", "MERGE", "FROM", *_VERBS)
    key = tokens[verb].key if verb < len(tokens) else ""
    if key == "FROM" and find(tokens, "INSERT") < len(tokens):
        return _hive_inserts(tokens[:verb], tokens[verb:])
    if not key or tokens[0].key == "(":
        return iter([tokens])
    statement = _without_noise([*words(_VERBS.get(key, key)), *tokens[verb + 1 :]], dialect)
    if statement[0].key == "INSERT":
        statement = _insert_set(statement, dialect)
        if dialect.family == "clickhouse" and find(statement, "SELECT") == len(statement):
            # ClickHouse's drivers send the rows apart.
            statement = [*statement[: find(statement, "VALUES", "FORMAT")], *words("VALUES ( NULL )")]
    if [token.key for token in statement[-2:]] == ["REMOVE", "DUPLICATES"]:  # Redshift's short MERGE
        statement = [*statement[:-2], *words("WHEN NOT MATCHED THEN INSERT ROW")]
    if [token.key for token in statement[:2]] == ["DELETE", "FROM"]:  # DELETE FROM d FROM dim d, and MySQL's USING
        second = find(statement, "FROM", *(["USING"] if dialect.family == "mysql" else []), start=2)
        if second < find(statement, "WHERE", "RETURNING"):
            statement = [statement[0], *statement[2:second], *words("FROM"), *statement[second + 1 :]]
    if statement[0].key == "UPDATE" and dialect.family == "mysql":  # UPDATE a, b
        end = find(statement, "SET")
        first, *others = comma_separated(statement[1:end])
        joins = [[*words("JOIN"), *one, *words("ON TRUE" if find(one, "JOIN") == len(one) else "")] for one in others]
        statement = [statement[0], *first, *chain.from_iterable(joins), *statement[end:]]
    if statement[0].key == "UPDATE" and dialect.family == "teradata":
        start, end = find(statement, "FROM"), find(statement, "SET")
        where = find(statement, "WHERE")
        if start < end:
            statement = [*statement[:start], *statement[end:where], *statement[start:end], *statement[where:]]
    return iter([[*(tokens[:verb] if tokens[0].key != "LOCKING" else ()), *statement]])


def _without_noise(tokens: Tokens, dialect: Dialect) -> Tokens:
    cursor = Cursor(tokens, dialect)
    plain = [cursor.next()]
    verb, source = plain[0].key, find(tokens, "SELECT", "VALUES")
    if verb != "SELECT":
        while cursor.take(*_MODIFIERS):
            pass
        if cursor.peek(1).key == "(" and cursor.take("TOP"):
            cursor.group()
            cursor.take("PERCENT")
    if verb == "DELETE" and cursor.peek(2).kind != "end" and cursor.take("FROM TABLE"):
        plain += words("FROM")
    while cursor.peek().kind != "end":
        if cursor.peek().key in _NOISE_STARTS and cursor.take(*_NOISE):
            continue
        if dialect.family == "oracle" and cursor.take("LOG ERRORS"):
            break
        if dialect.family == "oracle" and verb == "MERGE" and cursor.take("DELETE WHERE"):
            cursor.at = find(tokens, "WHEN", start=cursor.at)
            continue
        if verb == "INSERT" and cursor.take("ON CONFLICT"):  # which index it means does not matter
            plain += words(f"ON CONFLICT {cursor.seek('DO')}")
        is_clause = cursor.peek().key == _AFTER_TARGET.get(dialect.family) and cursor.peek(1).key == "("
        if is_clause and verb == "INSERT" and cursor.at < source:
            cursor.next()
            cursor.group()
            continue
        token = cursor.next()
        if token.key == "TOP" and plain[-1].key in ("SELECT", "DISTINCT") and (count := cursor.group()):
            plain += words("TOP 0" if count[0].text == "0" else "TOP 1")  # to most grammars, TOP (n) is a function
            continue
        is_compound = token.key in tuple("+-*/%&|^") and cursor.peek().key == "=" and not cursor.peek().gap
        if is_compound and dialect.family == "tsql":  # a += 1
            plain += [cursor.next(), *plain[-3 if len(plain) > 2 and plain[-2].key == "." else -1 :]]
        plain.append(token)
    return plain


def _insert_set(tokens: Tokens, dialect: Dialect) -> Tokens:
    """Rewrite MySQL's INSERT INTO t SET a = 1."""
    start, end = find(tokens, "SET", "SELECT", "VALUES"), find(tokens, "ON")
    if dialect.family != "mysql" or start == len(tokens) or tokens[start].key != "SET":
        return tokens
    pairs = [(one[: find(one, "=")], one[find(one, "=") + 1 :]) for one in comma_separated(tokens[start + 1 : end])]
    names, values = ([token for pair in pairs for token in (*words(","), *pair[side])][1:] for side in (0, 1))
    return [*tokens[:start], *words("("), *names, *words(") VALUES ("), *values, *words(")"), *tokens[end:]]


def _hive_inserts(ctes: Tokens, tokens: Tokens) -> Iterator[Tokens]:
    """FROM s INSERT INTO a SELECT x INSERT INTO b SELECT y"""
    starts = [index for index, key in outermost(tokens) if key == "INSERT"]
    for start, end in pairwise([*starts, len(tokens)]):
        insert = tokens[start:end]
        cut = find(insert, *_AFTER_SELECT_LIST, start=find(insert, "SELECT"))
        yield [*ctes, *insert[:cut], *words("FROM"), *tokens[1 : starts[0]], *insert[cut:]]


def _conditional_inserts(tokens: Tokens, dialect: Dialect) -> Iterator[Tokens]:
    """INSERT ALL WHEN c THEN INTO a (x) VALUES (y) INTO b SELECT ..."""
    cursor, targets, condition = Cursor(tokens, dialect), [], list[Token]()
    cursor.at = find(tokens, "WHEN", "INTO")
    while keyword := cursor.take("WHEN", "ELSE", "INTO"):
        start = cursor.at
        if keyword == "INTO":
            cursor.name()
            if cursor.peek(1).key not in ("SELECT", "WITH"):
                cursor.group()
            target = tokens[start : cursor.at]
            targets.append((target, cursor.group() if cursor.take("VALUES") else None, condition))
        elif keyword == "WHEN" and cursor.seek("THEN"):
            condition = [*words("WHERE"), *tokens[start : cursor.at - 1]]
    if not targets:
        raise UnreadableError
    for target, values, where in targets:
        select = [*words("SELECT"), *(values or words("*")), *words("FROM ("), *cursor.rest(), *words(") q"), *where]
        yield [*words("INSERT INTO"), *target, *select]
