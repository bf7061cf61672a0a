"""The services that keep an alert open until they are told to close it."""

from pipeledger.monitoring.alerts.services.pagers.better_stack import BETTER_STACK
from pipeledger.monitoring.alerts.services.pagers.keyed import KEYED_PAGERS
from pipeledger.monitoring.alerts.services.pagers.opsgenie import JIRA, OPSGENIE
from pipeledger.monitoring.alerts.services.pagers.pagerduty import PAGERDUTY
from pipeledger.monitoring.alerts.services.service import Service

PAGERS: tuple[Service, ...] = (PAGERDUTY, OPSGENIE, JIRA, BETTER_STACK, *KEYED_PAGERS)
