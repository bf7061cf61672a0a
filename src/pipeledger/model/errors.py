"""The errors that pipeledger raises. Each message says what is wrong and how to mend it."""

from collections.abc import Iterable
from difflib import get_close_matches


class PipeledgerError(Exception):
    """Base of every error that pipeledger raises."""


class ConfigError(PipeledgerError):
    """A setting or an argument is wrong. A retry cannot help."""


class UnknownNameError(ConfigError):
    """No pipeline or dataset has the name."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message + hint)
        self.hint = hint


class StoreUnavailableError(PipeledgerError):
    """The store cannot be reached or written. A retry can help."""


class StoreMissingError(StoreUnavailableError):
    """Nothing has created the store yet."""


class SlowTransactionError(StoreUnavailableError):
    """The store began a transaction, and ran out of time in it. A smaller one may succeed."""


class AuditError(PipeledgerError):
    """Under `profile: audit`, a record could not be made durable."""


def missing_extra(extra: str, purpose: str) -> ConfigError:
    return ConfigError(f"{purpose} needs the {extra} extra. In your clone of pipeledger, run: pip install '.[{extra}]'")


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Return a sentence that names the nearest spelling, or nothing if none is near."""
    spellings = {candidate.lower(): candidate for candidate in known}
    nearest = get_close_matches(name.lower()[:200], spellings, n=1)
    return f' Did you mean "{spellings[nearest[0]]}"?' if nearest else ""
