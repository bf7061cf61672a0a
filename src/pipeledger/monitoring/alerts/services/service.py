"""What a service is given, and how it says that sending failed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from pipeledger.model.errors import PipeledgerError
from pipeledger.rules.incidents.cards import Card
from pipeledger.rules.incidents.messages import Message

SENDER_THREAD = "pipeledger-sender"
#: The target of a URL that takes each message in one request.
WHOLE = ""


@dataclass(frozen=True)
class FirstMessage:
    """An incident's opening at one target, for a service that replies to it or edits it."""

    #: What `send` returned for it.
    receipt: str
    #: The opening, with the incident's present title, tone and state.
    card: Card


@dataclass(frozen=True)
class Envelope:
    """One message for one target."""

    url: str = field(repr=False)
    message: Message
    card: Card
    target: str = WHOLE
    first: FirstMessage | None = None
    #: Only `first` is to be edited, and nothing is posted.
    is_edit: bool = False


class SendError(PipeledgerError):
    """A message was not accepted. The text is stored and shown, so it never holds a part of the URL."""

    def __init__(
        self,
        reason: str,
        *,
        holds_destination: bool = True,
        retry_after: timedelta = timedelta(),
        is_permanent: bool = False,
    ) -> None:
        super().__init__(reason)
        #: The fault is the destination's, so its other messages and targets should wait too.
        self.holds_destination = holds_destination and not is_permanent
        self.retry_after = retry_after
        #: This target will never take this message, so it is not tried again.
        self.is_permanent = is_permanent


def _whole(url: str, recipient: str | None) -> Sequence[str]:
    return [WHOLE]


@dataclass(frozen=True)
class Service:
    name: str
    #: Tells whether a URL is this service's. Every tick asks, so it imports nothing and never raises.
    takes: Callable[[str], bool]
    #: Returns what a target is sent, without any secret of the URL.
    body: Callable[[Envelope], object]
    #: Sends to one target, or raises SendError. It may return a receipt, which later messages get as `first`.
    send: Callable[[Envelope], str | None]
    #: Returns the mailboxes or channels of a URL, given the owner that a route names. They are stored and shown.
    targets: Callable[[str, str | None], Sequence[str]] = _whole
    #: An opening stays open there until its closing. It gets no digest, and a test is closed at once.
    is_pager: bool = False
    #: Its later messages of an incident need `first`.
    has_threads: bool = False
    #: It edits an incident's first message when somebody acknowledges, assigns or snoozes it.
    shows_state: bool = False
