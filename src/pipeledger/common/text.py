"""Decodes the files that users save: UTF-8, UTF-16, UTF-32 or Windows-1252."""

import codecs
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from pipeledger.model.errors import ConfigError

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

_NARROW = ["utf_8", "cp1252"]
_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
# How wide text starts when it is read in a narrower encoding.
_MISREAD = re.compile(".?\0|\xff\xfe|\xfe\xff", re.DOTALL)
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")


def decode_text(raw: bytes, path: Path) -> str:
    """Decode a whole file, or raise ConfigError."""
    if (match := _best_match(raw)) is None:
        raise ConfigError(f"{path}: not text in an encoding that pipeledger knows. Save it as UTF-8.")
    # Old DOS tools end a file with Ctrl-Z. macOS may save an accent apart from its letter, which would match no name.
    return unicodedata.normalize("NFC", str(match).lstrip("\ufeff").rstrip("\x1a"))


def decode_stream(chunks: Iterable[bytes], head: bytes) -> Iterator[str]:
    """Decode a stream of any size. `head` is its first four bytes."""
    if (match := _best_match(head)) is not None and match.encoding in _WIDE:
        return codecs.iterdecode(chunks, match.encoding, "replace")
    # Several producers may append to one file, so a byte that is not UTF-8 says nothing about its neighbours.
    texts = codecs.iterdecode(chunks, "utf_8_sig", "surrogateescape")
    return (_ESCAPED_BYTE.sub(lambda found: _decode_byte(found[0]), text) for text in texts)


@cache
def _decode_byte(escaped: str) -> str:
    return str(_best_match(escaped.encode(errors="surrogateescape")) or "\ufffd")


def _best_match(raw: bytes) -> "CharsetMatch | None":
    from charset_normalizer import from_bytes  # slow to import, and a hook seldom decodes

    # Its scores are made for prose, and misjudge YAML and CSV. So it lists every encoding that fits all the bytes.
    matches = from_bytes(
        raw, cp_isolation=_NARROW + _WIDE, threshold=math.inf, steps=1, chunk_size=16, preemptive_behaviour=False
    )
    # Some releases file Latin text under its UTF-16 reading, since the two strings have the same hash.
    fits = [one for match in matches for one in (match, *match.submatch) if _is_plausible(one)]
    return min(fits, key=lambda match: match.encoding != "utf_8", default=None)


def _is_plausible(match: "CharsetMatch") -> bool:
    start = str(match)[:2]
    # Nearly any bytes fit UTF-16, as Chinese. Without a byte order mark, it must start with a Latin character.
    return not _MISREAD.match(start) and (match.encoding in _NARROW or match.bom or start < "\u0100")
