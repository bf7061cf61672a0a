"""Finds where T-SQL's statements end, since it needs no semicolons."""

from collections.abc import Iterator

from pipeledger.openlineage.sql.cursor import Tokens, outermost

_CHANGES = {"INSERT", "UPDATE", "DELETE", "MERGE"}
_CONTROL = {"IF", "ELSE", "WHILE", "BEGIN", "END", "SET", "DECLARE", "PRINT"}
_STARTS = _CHANGES | _CONTROL | {"SELECT", "WITH", "CREATE", "DROP", "ALTER", "TRUNCATE", "EXEC", "EXECUTE", "USE"}
_STARTS |= {"COMMIT", "ROLLBACK", "SAVE", "RETURN", "RAISERROR", "THROW", "BULK", "OPEN", "CLOSE", "DEALLOCATE"}
_STARTS |= {"GRANT", "REVOKE", "DENY", "DBCC", "WAITFOR", "COPY", "FETCH", "GOTO", "BREAK", "CONTINUE"}
_SOURCES = {"SELECT", "VALUES", "EXEC", "EXECUTE"}


def tsql_statements(tokens: Tokens) -> Iterator[Tokens]:
    start, verb, seen = 0, "", set[str]()
    for index, key in outermost(tokens):
        if index and key in _STARTS and not _continues(tokens, index, verb, seen):
            yield tokens[start:index]
            start, verb, seen = index, "", set()
        if not verb or (verb == "WITH" and (key in _CHANGES or key == "SELECT")):
            verb = key
        seen.add(key)
    yield tokens[start:]


def _continues(tokens: Tokens, index: int, verb: str, seen: set[str]) -> bool:
    """Return whether a word that can start a statement belongs to the one before."""
    before, key, after, later, *_ = [*(token.key for token in tokens[index - 1 : index + 3]), "", ""]
    if verb in ("MERGE", "WITH"):  # a MERGE must end in a semicolon
        return True
    if verb in ("GRANT", "REVOKE", "DENY"):
        return not seen & {"TO", "FROM"} or "WITH" in (key, before)
    if key in _SOURCES and verb == "INSERT" and not seen & _SOURCES:
        return True
    if key in _CHANGES:
        return before in ("BULK", "FOR") or after == "JOIN" or (before == "ON" and verb in ("CREATE", "ALTER"))
    return {
        "SELECT": before in ("UNION", "ALL", "EXCEPT", "INTERSECT", "AS", "FOR", ")")
        and (before != ")" or (verb == "CREATE" and "AS" in seen and "SELECT" not in seen)),
        "WITH": verb not in _CONTROL or after == "MARK",
        "SET": (verb == "UPDATE" and "SET" not in seen) or (verb in ("CREATE", "ALTER") and before in _CHANGES),
        "IF": after == "EXISTS" and later != "(",
        "ALTER": before == "OR" or after == "COLUMN",
        "DROP": after in ("COLUMN", "CONSTRAINT"),
        "FETCH": before in ("ROW", "ROWS"),
        "COPY": after != "INTO",
    }.get(key, False)
