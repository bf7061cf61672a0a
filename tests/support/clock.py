"""A ledger whose clock the test moves, so that days pass at once."""

import sys
from datetime import UTC, datetime, timedelta
from importlib import import_module

from pipeledger import Ledger
from pipeledger.cli.app import build
from pipeledger.model import times
from tests.support.past_runs import store

_REAL = times.utc_now


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


class Clock:
    def __init__(self, monkeypatch, now):
        self.now = now
        # These load every module that reads the time.
        build()
        import_module("pipeledger.delivery.backends.sql")
        import_module("pipeledger.monitoring.incidents.responding")
        for name, module in list(sys.modules.items()):
            if name.startswith("pipeledger.") and module is not times and getattr(module, "utc_now", None) is _REAL:
                monkeypatch.setattr(module, "utc_now", lambda: self.now)
        # Ticks that are hours apart would otherwise be taken for an outage.
        monkeypatch.setattr("pipeledger.monitoring.slas.outages.SUSPICIOUS_GAP", timedelta.max)

    def tick(self, moment=None, **later):
        self.now = (at(moment) if isinstance(moment, str) else moment or self.now) + timedelta(**later)
        with Ledger() as ledger:
            return ledger.tick()

    def store(self, *runs):
        """Deliver runs as they end."""
        self.now = max(self.now, *(getattr(event, "ended_at", self.now) for run in runs for event in run))
        store(*runs)
