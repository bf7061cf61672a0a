"""Steps through a statement's tokens."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from pipeledger.openlineage.sql.dialects import Dialect
from pipeledger.openlineage.sql.names import UNKNOWN, Name
from pipeledger.openlineage.sql.tokens import Token

Tokens = Sequence[Token]
_END = Token("end", "")


class UnreadableError(Exception):
    """A statement cannot be parsed. It carries no text, since SQL may hold a secret."""


def outermost(tokens: Tokens, start: int = 0) -> Iterator[tuple[int, str]]:
    """Yield the index and the key of each token that is in no brackets and no CASE, and follows no dot."""
    depth = cases = 0
    for index in range(start, len(tokens)):
        key = "" if index and tokens[index - 1].key == "." else tokens[index].key
        if key == ")":
            depth -= 1
        elif not depth and (key == "CASE" or (cases and key == "END")):
            cases += 1 if key == "CASE" else -1
        elif not (depth or cases):
            yield index, key
        depth += key == "("


def find(tokens: Tokens, *keys: str, start: int = 0) -> int:
    """Return the index of the first outermost token with one of these keys, or else the length."""
    return next((index for index, key in outermost(tokens, start) if key in keys), len(tokens))


def comma_separated(tokens: Tokens) -> list[Tokens]:
    cuts = [-1, *(index for index, key in outermost(tokens) if key == ","), len(tokens)]
    return [tokens[start + 1 : end] for start, end in pairwise(cuts) if end > start + 1]


class Cursor:
    def __init__(self, tokens: Tokens, dialect: Dialect) -> None:
        self.tokens, self.dialect, self.at = tokens, dialect, 0

    def peek(self, ahead: int = 0) -> Token:
        return self.tokens[self.at + ahead] if self.at + ahead < len(self.tokens) else _END

    def next(self) -> Token:
        self.at += 1
        return self.peek(-1)

    def rest(self) -> Tokens:
        return self.tokens[self.at :]

    def take(self, *phrases: str) -> str:
        """Pass the first of these phrases that comes next, and return it."""
        for phrase in phrases:
            keys = phrase.split()
            if all(self.peek(ahead).key == key for ahead, key in enumerate(keys)):
                self.at += len(keys)
                return phrase
        return ""

    def seek(self, *keys: str) -> str:
        """Pass everything up to and including one of these keys, and return it. Stay here if there is none."""
        index = find(self.tokens, *keys, start=self.at)
        if index == len(self.tokens):
            return ""
        self.at = index + 1
        return self.tokens[index].key

    def group(self) -> Tokens | None:
        """Pass a pair of brackets, if one comes next, and return what it holds."""
        if self.peek().key != "(":
            return None
        start, depth = self.at + 1, 0
        while (token := self.next()) is not _END:
            depth += (token.key == "(") - (token.key == ")")
            if not depth:
                return self.tokens[start : self.at - 1]
        raise UnreadableError

    def column(self) -> str:
        token = self.next()
        return self.dialect.column_name(token.text, is_quoted=token.kind != "word")

    def name(self) -> Name:
        parts = [self._part()]
        while self.take("."):
            parts.append("" if self.peek().key == "." else self._part())
        return tuple(parts)

    def names(self) -> list[Name]:
        names = [self.name()]
        while self.take(",", "* ,"):
            self.take("ONLY")
            names.append(self.name())
        return names

    def _part(self) -> str:
        token = self.next()
        if token.kind == "parameter":
            return UNKNOWN
        if token.kind not in ("word", "quoted", "number", "string"):
            raise UnreadableError
        text = token.text
        while self.dialect.family == "bigquery" and self.peek().key == "-" and not self.peek().gap:
            text += self.next().text + self.next().text
        return self.dialect.table_name(text, is_quoted=token.kind in ("quoted", "string"))
