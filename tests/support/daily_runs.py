"""Daily loads with periods, for tests whose clock starts on 3 August 2026."""

from datetime import timedelta

from tests.support.clock import at
from tests.support.past_runs import flow, past_run


def end_of(day):
    """Return the end of a day of August."""
    return at("2026-08-01") + timedelta(days=day)


class Loads:
    def __init__(self, clock):
        self.clock = clock

    def wait_for(self, day, hours=1):
        """Move the clock on to some hours after the end of a day."""
        self.clock.now = max(self.clock.now + timedelta(minutes=2), end_of(day) + timedelta(hours=hours))

    def run(self, day, name="load", writes=("orders",), reads=(), region=None, error=None, **more):
        """Record a run for a day, an hour after its end or else now."""
        self.wait_for(day)
        detail = flow(reads, writes, partition=region and f"region={region}") if not error else flow(reads)
        events = past_run(name, self.clock.now, minutes=1, error=error, detail=detail, period_end=end_of(day), **more)
        self.clock.store(events)

    def tick(self, day=None, hours=7):
        self.wait_for(day or -9, hours)
        self.clock.tick()
