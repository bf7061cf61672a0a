"""Finds the service that a URL leads to."""

from pipeledger.monitoring.alerts.services.apprise_services import APPRISE
from pipeledger.monitoring.alerts.services.chats import CHATS
from pipeledger.monitoring.alerts.services.mail import MAIL
from pipeledger.monitoring.alerts.services.pagers import PAGERS
from pipeledger.monitoring.alerts.services.service import Service
from pipeledger.monitoring.alerts.services.webhook import WEBHOOK


def service_of(url: str, *, prefers_json: bool = False) -> Service:
    if prefers_json and WEBHOOK.takes(url):
        return WEBHOOK
    return next((service for service in (*CHATS, *PAGERS, MAIL, WEBHOOK) if service.takes(url)), APPRISE)
