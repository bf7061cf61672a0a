"""The services that keep an alert open until they are told to close it."""

from pipeledger.monitoring.alerts.services.pagers.pagerduty import PAGERDUTY
from pipeledger.monitoring.alerts.services.service import Service

PAGERS: tuple[Service, ...] = (PAGERDUTY,)
