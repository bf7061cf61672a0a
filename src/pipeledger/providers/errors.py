"""What a built-in provider can tell the sender, beyond a failure or a rejected record."""

from datetime import timedelta

from pipeledger.model.errors import PipeledgerError
from pipeledger.providers.protocol import RecordRejectedError


class ThrottledError(PipeledgerError):
    """The backend failed, and asked not to be called for a while."""

    def __init__(self, message: str, wait: timedelta) -> None:
        super().__init__(message)
        self.wait = wait


class BatchRejectedError(RecordRejectedError):
    """The backend refused a whole batch, and no part of it may be sent again."""


class PartlyAcceptedError(RecordRejectedError):
    """The backend took a batch, except for some records that it does not name. None may be sent again."""
