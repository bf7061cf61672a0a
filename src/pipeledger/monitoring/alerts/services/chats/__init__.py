"""The chat services that get a layout of their own."""

from pipeledger.monitoring.alerts.services.chats.discord import DISCORD
from pipeledger.monitoring.alerts.services.chats.google_chat import GOOGLE_CHAT
from pipeledger.monitoring.alerts.services.chats.slack import SLACK_BOT, SLACK_WEBHOOK
from pipeledger.monitoring.alerts.services.chats.teams import TEAMS_CONNECTOR, TEAMS_WORKFLOW
from pipeledger.monitoring.alerts.services.service import Service

CHATS: tuple[Service, ...] = (SLACK_BOT, SLACK_WEBHOOK, TEAMS_WORKFLOW, TEAMS_CONNECTOR, DISCORD, GOOGLE_CHAT)
