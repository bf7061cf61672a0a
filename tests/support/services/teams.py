"""Teams' workflows, which answer before they post, and its older connectors, which answer 200 to a failure."""

import json
import re

from tests.support.services.chat_rules import ChatStandIn, Refused, Shown, require, units
from tests.support.services.internet import Reply

WORKFLOW, SIGNATURE = "3f9a1c0be7d24b6a8c5d2e1f0a9b8c7d", "Zq8-Signature_4fT2kLm9XwB1"
_GUID = "0f8fad5b-d9cb-469f-a165-70867728950e"
CONNECTOR = (f"{_GUID}@{_GUID}", "a1b2c3d4e5f60718293a4b5c6d7e8f90", _GUID)
_MAX_BYTES = 28_000


class Teams(ChatStandIn):
    hosts = ("*.logic.azure.com", "*.api.powerplatform.com", "*.webhook.office.com", "outlook.office.com")

    def too_many_requests(self, request):
        if request.host.endswith("office.com"):
            return _failed_delivery(429)
        return Reply(429, {"error": {"code": "WorkflowRequestsThrottled", "message": WORKFLOW}}, {"Retry-After": 90})

    def accept(self, request):
        if request.host.endswith("office.com"):
            require("/{}/IncomingWebhook/{}/{}".format(*CONNECTOR) in request.path, Reply(400, "Invalid webhook URL"))
            require(len(request.content) <= _MAX_BYTES, _failed_delivery(413))
            self._post(request.json, Reply(400, "Summary or Text is required."))
            return Reply(200, "1")
        is_ours = request.path.endswith(f"/workflows/{WORKFLOW}/triggers/manual/paths/invoke")
        require(is_ours, Reply(404, {"error": {"code": "WorkflowNotFound", "message": request.path}}))
        is_signed = request.query.get("sig") == SIGNATURE and {"api-version", "sp", "sv"} <= set(request.query)
        require(is_signed, Reply(401, {"error": {"code": "AuthorizationFailed", "message": WORKFLOW}}))
        self._post(request.json, Reply(202))
        return Reply(202)

    def _post(self, body, failure):
        require(body.get("type") == "message" and body.get("attachments"), failure)
        for attachment in body["attachments"]:
            card = attachment["content"]
            require(attachment["contentType"] == "application/vnd.microsoft.card.adaptive", failure)
            require(card["type"] == "AdaptiveCard" and float(card["version"]) <= 1.5, failure)
            require(2 * units(json.dumps(card, ensure_ascii=False, separators=(",", ":"))) <= _MAX_BYTES, failure)
            actions = card.get("actions", [])
            require(len(actions) <= 6 and all(one["type"] == "Action.OpenUrl" for one in actions), failure)
            shown = Shown(body, [], body.get("summary", ""), [(one["title"], one["url"]) for one in actions])
            shown.markup += card.get("msteams", {}).get("entities", [])
            _read(card["body"], shown, failure)
            self.messages.append(shown)


def _failed_delivery(status):
    return Reply(200, f"Delivery failed: Microsoft Teams endpoint returned HTTP error {status} with ContextId 1.")


def _read(elements, shown, failure):
    for element in elements:
        if element["type"] == "Container":
            _read(element["items"], shown, failure)
            continue
        if element["type"] == "RichTextBlock":
            text = "".join(run["text"] for run in element["inlines"])
        elif element["type"] == "TextBlock":
            text = element["text"]
            shown.markup += re.findall(r"\*\*|\b_|\]\(", text)
        else:
            raise Refused(failure)
        shown.markup += re.findall(r"<at>|\{\{(?:DATE|TIME)\(", text)
        shown.lines.append(text.replace("\n", " "))  # one line break is not shown
