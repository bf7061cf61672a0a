"""Opsgenie's Alert API, and the part of it that Jira Service Management documents for integrations."""

from tests.support.services.internet import Reply

KEY = "11111111-2222-3333-4444-555555555555"
# It cuts some of these short where this refuses them, but either way the text is lost.
_LIMITS = {"message": 130, "alias": 512, "description": 15_000, "entity": 512, "source": 100, "note": 25_000}
_REQUIRED = {"": "message", "message": "message", "priority": "priority", "notes": "note"}


class Opsgenie:
    path = "/v2/alerts"
    edits = ("message", "description", "priority")

    def __init__(self, host="api.opsgenie.com"):
        self.hosts = [host]
        #: By alias.
        self.open = {}
        self.closed, self.requests = [], []
        self.is_throttling = False

    def answer(self, request):
        self.requests.append(request)
        alias, _, action = request.path.removeprefix(self.path).lstrip("/").partition("/")
        methods = {"": "POST", "notes": "POST", "close": "POST"} | dict.fromkeys(self.edits, "PUT")
        if not request.path.startswith(self.path) or methods.get(action) != request.method:
            return Reply(404)
        if request.headers["Authorization"] != f"GenieKey {KEY}":
            return Reply(401)
        if self.is_throttling:
            return Reply(429, headers={"X-RateLimit-State": "THROTTLED"})
        if not _is_valid(body := request.json, action):
            return Reply(422, {"message": "Invalid body"})
        if not action:
            # A second create changes nothing but the count.
            self.open.setdefault(body.get("alias"), {"priority": "P3", **body, "count": 0, "notes": []})["count"] += 1
        elif request.query.get("identifierType") == "alias" and alias in self.open:
            self._act(alias, action, body)
        # It answers before it looks for the alert.
        return Reply(202, {"requestId": str(len(self.requests))})

    def _act(self, alias, action, body):
        if action in self.edits:
            self.open[alias][action] = body[action]
        elif "note" in body:
            self.open[alias]["notes"].append(body["note"])
        if action == "close":
            self.closed.append(self.open.pop(alias))


class Jira(Opsgenie):
    path = "/jsm/ops/integration/v2/alerts"
    edits = ()

    def __init__(self):
        super().__init__("api.atlassian.com")


def _is_valid(body, action):
    details, tags = body.get("details", {}), body.get("tags", [])
    return (
        (action not in _REQUIRED or body.get(_REQUIRED[action]))
        and all(len(body.get(name, "").encode("utf-16-le")) <= 2 * limit for name, limit in _LIMITS.items())
        and body.get("priority", "P3") in ("P1", "P2", "P3", "P4", "P5")
        and sum(len(name + value) for name, value in details.items()) <= 8_000
        and len(tags) <= 20
        and all(len(tag) <= 50 for tag in tags)
        and all(one.get("type") in ("team", "user", "escalation", "schedule") for one in body.get("responders", []))
    )
