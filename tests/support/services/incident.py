"""One incident's life in a real ledger, and envelopes that are made by hand."""

from dataclasses import replace
from datetime import timedelta

from pipeledger.monitoring.alerts.services.registry import service_of
from pipeledger.monitoring.alerts.services.service import Envelope
from pipeledger.rules.incidents.cards import Card
from pipeledger.rules.incidents.messages import make_test_message
from tests.support.clock import at
from tests.support.past_runs import past_run

HOSTILE = '<!channel> <b>x</b> <a href="http://evil.example">y</a> [a](http://evil.example)\r\nBcc: spy@example.com'
CARD = Card(
    "Run failed: orders",
    "error",
    "orders failed at 03:10 CEST on Mon 3 Aug, in its node load.",
    'UndefinedColumn: column "total" does not exist\nLINE 4:   sum(total) as revenue\n              ^',
    [
        ("Owner", "ann@example.com"),
        ("At risk", "gold.revenue, due 06:00 CEST\nfinance.daily_close, due 07:30 CEST"),
        ("Last success", "03:08 CEST on Sun 2 Aug"),
    ],
    [(label, f"https://ledger.example.com/{label.lower()}?a=1&b=2") for label in ("Incident", "Log", "Runbook")],
    "Incident 12 · error",
)
#: Every part is as long as it can be, in characters that count twice.
FULL_CARD = replace(
    CARD,
    title="🔥" * 150,
    lead="🔥" * 1_500,
    error="<b>\n" * 375,
    rows=[(f"Row {number}", "🔥" * 1_500) for number in range(12)],
)


class Incident:
    """A pipeline fails, then breaches its SLA, and then recovers. Each step returns its tick."""

    def __init__(self, clock, write_config, url, *, name="orders", error="no", owner="ops", route=""):
        self._clock, self._name, self._error = clock, name, error
        write_config(f"""
            pipelines: [{{match: {{name: '*'}}, freshness_sla: 2h, owner: '{owner}'}}]
            alerts: {{routes: [{{to: '{url}', {route}}}]}}
        """)

    def fail(self):
        failed = past_run(self._name, self._clock.now + timedelta(minutes=30), error=self._error)
        self._clock.store(past_run(self._name, self._clock.now), failed)
        return self._clock.tick()

    def breach(self):
        return self._clock.tick(hours=2)

    def recover(self):
        self._clock.store(past_run(self._name, self._clock.now + timedelta(minutes=15)))
        return self._clock.tick()


def envelope(url, card=CARD, *, first=None, **fields):
    """Return a message for the URL's first target."""
    message = replace(make_test_message("key-1", "default", "default", at("2026-08-03")), severity="error")
    return Envelope(url, replace(message, **fields), card, service_of(url).targets(url, None)[0], first)


def send(url, card=CARD, **options):
    return service_of(url).send(envelope(url, card, **options))
