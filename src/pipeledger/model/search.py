"""Matches what a user typed against names and owners, whatever their letter case and accents."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

from pipeledger.model.datasets import parse_dataset

# Unicode does not decompose these.
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"})
# Only the accents of Latin, Greek and Cyrillic. In other scripts a mark makes another letter.
_ACCENT = re.compile("[\u0300-\u036f]")


def folded(text: str) -> str:
    """Return the form in which texts are compared and sorted."""
    return text.lower() if text.isascii() else _folded(text)


def alphabetical(text: str) -> tuple[str, str]:
    """A sort key."""
    return folded(text), text


class Search:
    """Words that must all be found, in any order.

    A word is any part of a text, except that an address must begin where one does: data@x is not bigdata@x.
    A URI also finds the dataset whose namespace and name it spells.
    """

    def __init__(self, typed: str) -> None:
        self.words = typed.split()
        self._tests = [_test_for(word) for word in self.words]

    def matches(self, *texts: str | None) -> bool:
        if not self._tests:
            return True
        text = folded("\n".join(filter(None, texts))) + "\n"
        return all(test(text) for test in self._tests)


def _test_for(word: str) -> Callable[[str], object]:
    plain = folded(word)
    if "://" in word:
        dataset = parse_dataset(word)
        namespace, name = f"{folded(dataset.namespace)}\n", folded(dataset.name).strip("/")
        return lambda text: plain in text or (namespace in text and name in text)
    # An `owner` column can be pasted whole, with its commas.
    plain = plain.rstrip(",") or plain
    if "@" in plain[1:]:
        return re.compile(rf"(?<![\w.+-]){re.escape(plain)}").search
    return lambda text: plain in text


@lru_cache(maxsize=16_384)
def _folded(text: str) -> str:
    bare = _ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare.translate(_PLAIN_LETTERS))
