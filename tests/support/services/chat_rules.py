"""What the chat services' stand-ins share."""

from dataclasses import dataclass, field


class Refused(Exception):
    """Its argument is the Reply."""


@dataclass
class Shown:
    """A message as a reader gets it."""

    body: dict
    lines: list = field(default_factory=list)
    notification: str = ""
    #: (label, address)
    links: list = field(default_factory=list)
    #: What the service would take for a mention, an emoji or formatting.
    markup: list = field(default_factory=list)
    channel: str | None = None
    thread: str | None = None

    @property
    def text(self):
        return "\n".join(self.lines).replace("\u200b", "")


class ChatStandIn:
    """A subclass has `accept(request)`, which returns a Reply or raises Refused, and `too_many_requests(request)`."""

    def __init__(self):
        self.requests, self.messages, self.refusals = [], [], []
        self.is_throttled = False
        #: The answers to the next requests, whatever they hold. None lets one through.
        self.next_replies = []

    def answer(self, request):
        self.requests.append(request)
        if self.is_throttled:
            return self.too_many_requests(request)
        if self.next_replies and (reply := self.next_replies.pop(0)):
            return reply
        try:
            return self.accept(request)
        except Refused as refusal:
            self.refusals.append(refusal.args[0])
            return refusal.args[0]


def require(condition, reply):
    if not condition:
        raise Refused(reply)


def units(text):
    """Count as JavaScript does, which is the strictest reading of "characters"."""
    return len(text.encode("utf-16-le")) // 2
