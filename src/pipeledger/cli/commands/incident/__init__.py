"""Show one incident, or acknowledge, assign, snooze, note or close it."""

from pipeledger.cli import commands

PANEL = commands.MONITORING
