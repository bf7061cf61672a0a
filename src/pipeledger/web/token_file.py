"""The config file's tokens, read again whenever the file changes."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pipeledger.config.files import read_bytes
from pipeledger.config.reader import read_tokens
from pipeledger.config.settings import Token
from pipeledger.config.variables import expand
from pipeledger.model.errors import ConfigError
from pipeledger.recorder.recorder import logger

_MIN_SAFE_LENGTH = 16
_UNKNOWN = object()


class TokenFile:
    def __init__(self, path: Path, env: str | None) -> None:
        """Read the tokens, if the file exists. Raise ConfigError if one of them cannot be used."""
        self._path, self._env = path, env
        self._content: object = self._read()
        declared = () if self._content is None else read_tokens(path, env)
        self.tokens = [checked(_expanded(token)) for token in declared]
        #: The file cannot be read, so nothing says whether `tokens`, its last ones, are still in it.
        self.is_unreadable = False
        #: Once true it stays so, since a server must not open up when its last token is deleted.
        self.had_tokens = bool(declared)

    def refresh(self) -> None:
        content = self._read()
        if content == self._content:
            return
        try:
            declared = read_tokens(self._path, self._env)
        except ConfigError as error:
            if self.tokens:
                logger.warning("pipeledger: The config's tokens are refused until it is mended. %s", error)
            self.is_unreadable = True
        else:
            self.had_tokens |= bool(declared)
            self.tokens, self.is_unreadable = list(_usable(declared)), False
        # If it changed while it was parsed, the next request must parse it again, whatever it holds by then.
        self._content = content if content == self._read() else _UNKNOWN

    def _read(self) -> bytes | None:
        with suppress(ConfigError):
            return read_bytes(self._path)
        return None


def checked(token: Token) -> Token:
    if not (token.token and token.token.isascii() and token.token.isprintable()):
        raise ConfigError(f'The token "{token.name}" must be printable ASCII, and not empty.')
    if len(token.token) < _MIN_SAFE_LENGTH:
        logger.warning('pipeledger: The token "%s" is short enough to be guessed.', token.name)
    return token


def _expanded(token: Token) -> Token:
    return Token(token.name, expand(token.token, f'The token "{token.name}"'), token.scopes)


def _usable(declared: tuple[Token, ...]) -> Iterator[Token]:
    for token in declared:
        try:
            yield checked(_expanded(token))
        except ConfigError as error:
            logger.warning("pipeledger: %s", error)
