"""Regular expressions that are compiled, and run, only for a text that could match them.

Time must stay linear. A repeat is possessive or bounded, and one that can fail after a long scan starts only at the
start of a word.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import NamedTuple

Span = tuple[int, int]


@cache
def regex(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.DOTALL | re.ASCII)


def is_whole(pattern: str, text: str) -> bool:
    return regex(pattern).fullmatch(text) is not None


def has_any(text: str, words: Iterable[str]) -> bool:
    return any(map(text.__contains__, words))


class Shape(NamedTuple):
    #: The pattern runs only if one of these is in the lower-cased text.
    hints: tuple[str, ...]
    #: Its last group that matched is the secret.
    pattern: str
    is_secret: Callable[[str], bool] = bool


class Shapes:
    def __init__(self, *shapes: Shape) -> None:
        self._shapes = shapes
        self._hints = tuple({hint: None for shape in shapes for hint in shape.hints})

    def find(self, text: str, lowered: str) -> Iterator[Span]:
        if not has_any(lowered, self._hints):
            return
        for hints, pattern, is_secret in self._shapes:
            if has_any(lowered, hints):
                for found in regex(pattern).finditer(text):
                    if is_secret(found[group := found.lastindex or 0]):
                        yield found.span(group)
