"""The pagers that take one kind of event, with a key and a word for opening or closing."""

from dataclasses import dataclass, field

from tests.support.services.internet import Reply


@dataclass
class KeyedPager:
    host: str
    key: str
    action: str
    #: The values of `action` that open an alert. None stands for its absence.
    openings: tuple
    closing: str
    required: tuple = ()
    #: The events of each open alert, by its key.
    open: dict = field(default_factory=dict)
    requests: list = field(default_factory=list)
    is_throttling: bool = False

    @property
    def hosts(self):
        return [self.host]

    def answer(self, request):
        self.requests.append(request)
        if self.is_throttling:
            return Reply(429)
        event = request.json
        key, action = event.get(self.key) or f"made-up-{len(self.requests)}", event.get(self.action)
        if action not in (*self.openings, self.closing) or not all(event.get(name) for name in self.required):
            return Reply(400)
        if action == self.closing:
            self.open.pop(key, None)
        else:
            self.open.setdefault(key, []).append(event)
        return Reply(200, {})


def incident_io():
    return KeyedPager("api.incident.io", "deduplication_key", "status", ("firing",), "resolved", ("title",))


def ilert():
    return KeyedPager("api.ilert.com", "alertKey", "eventType", ("ALERT",), "RESOLVE", ("integrationKey", "summary"))


def squadcast():
    return KeyedPager(
        "api.squadcast.com", "event_id", "status", ("trigger", None), "resolve", ("message", "description")
    )


def firehydrant():
    return KeyedPager("signals.firehydrant.com", "idempotency_key", "status", ("OPEN",), "CLOSED", ("summary",))


def goalert():
    return KeyedPager("goalert.example.com", "dedup", "action", (None,), "close", ("summary",))


def signl4():
    return KeyedPager("connect.signl4.com", "X-S4-ExternalID", "X-S4-Status", ("new", None), "resolved")


def splunk():
    return KeyedPager("alert.victorops.com", "entity_id", "message_type", ("CRITICAL", "WARNING"), "RECOVERY")
