"""The chat services that get a layout of their own."""

from pipeledger.monitoring.alerts.services.service import Service

CHATS: tuple[Service, ...] = ()
