"""Replaces secrets with a mask, in linear time. Redacting again changes nothing."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain

from pipeledger.model.redaction import shapes
from pipeledger.model.redaction.patterns import Span, regex
from pipeledger.model.redaction.values import MASK
from pipeledger.model.redaction.variables import Environment, environment

_MAX_PASSES = 6
_Finder = Callable[[str], Iterable[Span]]


def storable(text: str) -> str:
    """Replace NUL and lone surrogates, which PostgreSQL and UTF-8 refuse."""
    return text if text.isascii() and "\x00" not in text else regex("[\x00\ud800-\udfff]").sub("\ufffd", text)


def split_digest(name: str) -> tuple[str, str]:
    """Split a masked name from the ~digest that ends it. Any other name has an empty digest."""
    has_digest = MASK in name and regex(r"~[0-9a-f]{8}").fullmatch(name[-9:])
    return (name[:-9], name[-9:]) if has_digest else (name, "")


def masker_of(variables: Mapping[str, str]) -> Callable[[str], str]:
    """Return a function that masks the secrets in these variables, as if this process held them."""
    finder = Environment(variables, variables).find_in_text
    return lambda text: _redact(text, [finder])


class Redactor:
    def __init__(self, patterns: Iterable[str] = (), mask: Callable[[str], str] | None = None) -> None:
        """Compile the user's regular expressions. `mask` hides values that the orchestrator knows to be secret."""
        self._user_patterns = [re.compile(pattern) for pattern in patterns]
        self._mask = mask
        self._finders: list[_Finder] = [shapes.find, self._find_users] if self._user_patterns else [shapes.find]

    def text(self, text: str) -> str:
        """Mask shapes, the user's patterns, and the secrets that this process holds."""
        return _redact(self._mask(text) if self._mask else text, [*self._finders, environment().find_in_text])

    def name(self, name: str) -> str:
        """Mask as in text, but of the secrets that this process holds only the long and generated ones."""
        return _redact(name, [*self._finders, environment().find_in_name])

    def identifier(self, name: str) -> str:
        """Mask only shapes and the user's patterns, which gives the same result in every process."""
        return _redact(name, self._finders)

    def _find_users(self, text: str) -> Iterator[Span]:
        for pattern in self._user_patterns:
            for found in pattern.finditer(text):
                # A pattern such as `(?<=pin ).{4}` would otherwise take more with each pass.
                if not (text.startswith(MASK, found.start()) or text.endswith(MASK, 0, found.start())):
                    yield found.span()


def _redact(text: str, finders: list[_Finder]) -> str:
    text = storable(text)
    # A mask can change how its neighbours read, so passes go on until one finds nothing.
    for _ in range(_MAX_PASSES):
        spans = sorted(chain(*[find(text) for find in finders]))
        if not spans or (masked := _masked(text, spans)) == text:
            return text
        text = masked
    return MASK


def _masked(text: str, spans: list[Span]) -> str:
    pieces, position = [], 0
    for start, end in spans:
        if start < position:
            position = max(position, end)
        elif text[start:end].strip("*"):
            pieces += [text[position:start], MASK]
            position = end
    return "".join([*pieces, text[position:]])
