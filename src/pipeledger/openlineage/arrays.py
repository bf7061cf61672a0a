"""Finds the items of a JSON array in a request's body, without building the array in memory."""

import json
import re
from collections.abc import Iterator

# An item of up to half of this is measured by the JSON parser, which is quick but builds it.
_WINDOW = 1024 * 1024
# Far past the limit on one event's nesting, which is checked later.
_DEEPEST = 1_000
_SPACE = re.compile(rb"[ \t\r\n]*")
_TOKEN = re.compile(rb'\\.|["\[\]{}]', re.DOTALL)
_QUOTE, _OPENERS, _CLOSERS = ord('"'), b"[{", b"]}"
_DECODER = json.JSONDecoder(strict=False)


def as_utf8(body: bytes) -> bytes:
    encoding = json.detect_encoding(body)
    return body if encoding == "utf-8" else body.decode(encoding, "surrogatepass").encode(errors="surrogatepass")


def is_array(body: bytes) -> bool:
    return body.startswith(b"[", _skip_space(body, 0))


def item_spans(body: bytes) -> Iterator[tuple[int, int]]:
    """Yield where each item of a UTF-8 array starts and ends. Raise ValueError or RecursionError as `json` does."""
    position = _skip_space(body, _skip_space(body, 0) + 1)
    window, window_at = "", 0
    has_more = not body.startswith(b"]", position)
    while has_more:
        if window_at + len(window) < min(position + _WINDOW // 2, len(body)):
            # In Latin-1 a character is a byte, and JSON's syntax reads as it does in UTF-8.
            window, window_at = body[position : position + _WINDOW].decode("latin-1"), position
        try:
            end = window_at + _DECODER.raw_decode(window, position - window_at)[1]
        except json.JSONDecodeError as error:
            end = _end_of_large_item(body, position)
            if end <= window_at + len(window):
                raise ValueError(f"{error.msg.removesuffix(' at')} at byte {window_at + error.pos}") from None
        yield position, end
        position = _skip_space(body, end)
        if has_more := body.startswith(b",", position):
            position = _skip_space(body, position + 1)
    if not body.startswith(b"]", position) or _skip_space(body, position + 1) < len(body):
        raise ValueError(f"Expecting ',' or the array's end at byte {position}")


def _end_of_large_item(body: bytes, start: int) -> int:
    """Return where the object, array or string at `start` ends, by its brackets alone. For anything else, `start`."""
    if not body.startswith((b"{", b"[", b'"'), start):
        return start
    depth, is_in_string = 0, False
    for token in _TOKEN.finditer(body, start):
        first = body[token.start()]
        if first == _QUOTE:
            is_in_string = not is_in_string
        elif is_in_string:
            continue
        elif first in _CLOSERS:
            depth -= 1
        elif first in _OPENERS and (depth := depth + 1) > _DEEPEST:
            raise RecursionError
        if not (depth or is_in_string):
            return token.end()
    return start


def _skip_space(body: bytes, position: int) -> int:
    space = _SPACE.match(body, position)
    return space.end() if space else position
