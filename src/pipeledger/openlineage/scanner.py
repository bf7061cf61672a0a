"""Steps through JSON text that comes in pieces, passing over values without building or keeping them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate

_SPACE = re.compile(r"[ \t\r\n]*")
_SCALAR = re.compile(r"[^\s,:\]}]*")
_TOKEN = re.compile(r'\\.|["\[\]{}]', re.DOTALL)
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NO_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))
_FIRST_BLOCK, _LARGEST_BLOCK = 128, 256 * 1024


class Scanner:
    """Its methods raise EOFError where the text ends too soon."""

    def __init__(self, pieces: Iterator[str]) -> None:
        self._pieces, self._text, self._position = pieces, "", 0
        self._depth, self._is_in_string = 0, False

    @property
    def rest(self) -> str:
        """What has been taken from the pieces, and not scanned."""
        return self._text[self._position :]

    def peek(self) -> str:
        """Return the next character that is no space."""
        while True:
            space = _SPACE.match(self._text, self._position)
            self._position = space.end() if space else self._position
            if self._position < len(self._text):
                return self._text[self._position]
            self._read_more()

    def accept(self, character: str) -> bool:
        if is_next := self.peek() == character:
            self._position += 1
            self._depth += _step(character)
        return is_next

    def value(self) -> Iterator[str]:
        """Yield the text of the next value, in blocks. Its end is found by brackets and quotes alone."""
        return self._until(self._depth) if self.peek() in '"[{' else self._scalar()

    def finish(self) -> bool:
        """Pass over the rest of the outermost object or array. Return False if none is open, or it never ends."""
        was_open = self._depth > 0
        with suppress(EOFError):
            for _ in self._until(0) if was_open else ():
                pass
        return was_open and self._depth == 0

    def _until(self, level: int) -> Iterator[str]:
        size = _FIRST_BLOCK
        while True:
            block, depth, is_in_string = self._block(size), self._depth - level, self._is_in_string
            outside = block.replace("\\\\", "").replace('\\"', "").split('"')
            steps = "".join(outside[is_in_string::2]).encode(errors="replace").translate(_STEPS, _NO_BRACKETS)
            depths = list(accumulate(memoryview(steps).cast("b"), initial=depth))
            if min(depths) > 0:
                # Most blocks of a large value cannot hold its end, and need no loop over their tokens.
                depth, is_in_string, end = depths[-1], is_in_string != (len(outside) % 2 == 0), None
            else:
                depth, is_in_string, end = _scan(block, depth, is_in_string)
            self._position += end or len(block)
            self._depth, self._is_in_string = depth + level, is_in_string
            yield block[:end]
            if end:
                return
            size = min(size * 2, _LARGEST_BLOCK)

    def _scalar(self) -> Iterator[str]:
        while found := _SCALAR.match(self._text, self._position):
            self._position = found.end()
            yield found[0]
            if self._position < len(self._text):
                return
            self._read_more()

    def _block(self, size: int) -> str:
        """Return the next characters, never parting a backslash from the one that it escapes."""
        while True:
            block = self._text[self._position : self._position + size]
            if block := block[: len(block) - (len(block) - len(block.rstrip("\\"))) % 2]:
                return block
            self._read_more()

    def _read_more(self) -> None:
        if (piece := next(self._pieces, None)) is None:
            raise EOFError
        self._text, self._position = self.rest + piece, 0


def _step(character: str) -> int:
    return (character in "[{") - (character in "]}")


def _scan(block: str, depth: int, is_in_string: bool) -> tuple[int, bool, int | None]:
    """Return the state after a block, and where in it the value ends, if it does."""
    for token in _TOKEN.finditer(block):
        if token[0] == '"':
            is_in_string = not is_in_string
        elif not is_in_string:
            depth += _step(token[0])
        if not (depth or is_in_string):
            return depth, is_in_string, token.end()
    return depth, is_in_string, None
