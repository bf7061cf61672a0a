"""PagerDuty's Events API v2."""

from tests.support.services.internet import Reply

KEY = "0123456789abcdef0123456789abcdef"
_MAX_EVENT_BYTES = 512 * 1024


class PagerDuty:
    def __init__(self, host="events.pagerduty.com"):
        self.hosts = [host]
        #: The events of each open alert, by its key.
        self.open = {}
        self.events, self.requests = [], []
        self.is_throttling = False

    def answer(self, request):
        self.requests.append(request)
        if (request.method, request.path) != ("POST", "/v2/enqueue"):
            return Reply(404)
        if self.is_throttling:
            return Reply(429)
        event = request.json
        if errors := list(_errors(event, len(request.content))):
            return Reply(400, {"status": "invalid event", "errors": errors})
        self.events.append(event)
        key = event.get("dedup_key") or f"made-up-{len(self.events)}"
        if event["event_action"] == "trigger":
            self.open.setdefault(key, []).append(event)
        elif event["event_action"] == "resolve":
            self.open.pop(key, None)
        return Reply(202, {"status": "success", "dedup_key": key})


def _errors(event, size):
    action, payload = event.get("event_action"), event.get("payload", {})
    rules = {
        "size": size <= _MAX_EVENT_BYTES,
        "routing_key": event.get("routing_key") == KEY,
        "event_action": action in ("trigger", "acknowledge", "resolve"),
        "dedup_key": (action != "trigger") <= len(event.get("dedup_key", "")) <= 255,
    }
    if action == "trigger":
        rules |= {
            "summary": 1 <= len(payload.get("summary", "")) <= 1_024,
            "source": bool(payload.get("source")),
            "severity": payload.get("severity") in ("critical", "error", "warning", "info"),
            "links": all(link.get("href") for link in event.get("links", [])),
        }
    return (f"'{name}' is invalid" for name, holds in rules.items() if not holds)
