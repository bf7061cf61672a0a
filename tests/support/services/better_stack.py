"""Better Stack's incidents, which are known only by the ids that it gives them."""

import re

from tests.support.services.internet import Reply

TOKEN = "madeuptoken"


class BetterStack:
    hosts = ("incidents.betterstack.com", "uptime.betterstack.com")

    def __init__(self):
        #: The body that created each open incident and then its comments, by its id.
        self.open = {}
        self.requests = []
        self.is_throttling = False

    def answer(self, request):
        self.requests.append(request)
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return Reply(401)
        if self.is_throttling:
            return Reply(429)
        if not (path := re.fullmatch(r"/api/v[23]/incidents(?:/(\d+)/(resolve|comments))?", request.path)):
            return Reply(404)
        number, action = path.groups()
        if action == "resolve":
            return Reply(200 if self.open.pop(number, None) else 409)
        if action and number not in self.open:
            return Reply(404)
        if not request.json.get("content" if action else "summary"):
            return Reply(422)
        number = number or str(len(self.requests))
        self.open.setdefault(number, []).append(request.json)
        return Reply(201, {"data": {"id": number}})
