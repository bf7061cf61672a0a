"""Mail."""

from dataclasses import replace

from pipeledger.model.urls import scheme_of
from pipeledger.monitoring.alerts.services.apprise_services import APPRISE
from pipeledger.monitoring.alerts.services.service import WHOLE

MAIL = replace(
    APPRISE,
    name="Mail",
    takes=lambda url: scheme_of(url) in ("mailto", "mailtos"),
    targets=lambda url, recipient: [recipient or WHOLE],
)
