"""Finds every secret that its surroundings or its own form give away."""

from collections.abc import Callable, Iterator

from pipeledger.model.redaction import commands, logins, pairs, records
from pipeledger.model.redaction.patterns import Span, has_any, regex
from pipeledger.model.redaction.statements import STATEMENTS
from pipeledger.model.redaction.tokens import SHORTEST, TOKENS

_URL_ENCODED = r"""(?<![^\s"'&])(?=[^\s"'&%+]*+[%+])[^\s"'&]{8,}+"""
_ESCAPES = {"\\n": "\n", "\\r": "\r", "\\t": "\t", '\\"': '"', "\\'": "'", "\\/": "/", "\\\\": "\\"}


def find(text: str, decodings: int = 3) -> Iterator[Span]:
    """Yield the spans to mask, in any order. Escaped and URL-encoded text is decoded `decodings` times at most."""
    lowered = text.lower()
    if len(text) >= SHORTEST:
        yield from TOKENS.find(text, lowered)
    if text.replace("-", "_").replace(".", "_").isidentifier():
        return
    yield from pairs.find(text, lowered)
    if "value" in lowered:
        yield from records.find(text, lowered)
    yield from logins.find(text, lowered)
    if has_any(text, " \t\n("):
        yield from commands.find(text, lowered)
        yield from STATEMENTS.find(text, lowered)
    if not decodings:
        return
    if "\\" in text and has_any(text, _ESCAPES):
        yield from _find_decoded(text, 0, r"""\\[nrt"'/\\]""", _ESCAPES.__getitem__, decodings)
    elif "%" in text or text.count("+") > 1:
        for part in regex(_URL_ENCODED).finditer(text):
            yield from _find_decoded(part[0], part.start(), r"%[0-9A-Fa-f]{2}|\+", _unquote, decodings)


def _unquote(escape: str) -> str:
    return " " if escape == "+" else chr(int(escape[1:], 16))


def _find_decoded(text: str, offset: int, escape: str, decode: Callable[[str], str], decodings: int) -> Iterator[Span]:
    """Find secrets in the decoded text, and yield where they stand in the original, which starts at `offset`."""
    pieces, offsets, position = [], [], 0
    for found in regex(escape).finditer(text):
        pieces += [text[position : found.start()], decode(found[0])]
        offsets += [*range(position, found.start() + 1)]
        position = found.end()
    if pieces:
        offsets += range(position, len(text) + 1)
        for start, end in find("".join([*pieces, text[position:]]), decodings - 1):
            yield offset + offsets[start], offset + offsets[end]
