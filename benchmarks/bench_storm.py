"""What a tick costs when a source fails and every SLA breaches, against a calm tick of the same store.

A tick's time leaves out its sending, which is given apart. Another process records runs all the while. The webhook
takes a limited number of messages on each tick and refuses the rest, so a large storm also leaves a full outbox.
The check of writes for anomalies is left out: it has a time budget of its own, and no part in a storm.
"""

import argparse
import json
import time
from dataclasses import dataclass
from datetime import timedelta
from itertools import product
from statistics import median

from benchmarks.storm_actors import Orchestrator, Ticker, UnfinishedError, actor
from benchmarks.storms import SHAPES
from benchmarks.timing import engines, p95, scratch_home
from tests.support.clock import at
from tests.support.sql import column, query
from tests.support.webhook import Webhook

# All in one day, since the first tick of a day writes a row of history for each SLA.
BUILT, CALM, FAILED, BREACHED, MENDED = (
    at(f"2026-08-03 {hour}") for hour in ("00:30", "02:00", "15:00", "17:00", "18:00")
)
SLA, MINUTE = "16h", timedelta(minutes=1)
MOST_GROWTH, MOST_WORST, MOST_LATER, MOST_RECORDING, MOST_MEGABYTES = 12, 15, 3, 3, 300
_CALM_TICKS, _LATER_TICKS = 7, 5
_CALM_PAUSE_SECONDS = 0.2


class Receiver(Webhook):
    """Times the messages of a tick, and refuses those past its allowance."""

    def __init__(self, allowance):
        super().__init__()
        self._allowance, self._arrivals = allowance, []

    @property
    def busy_seconds(self):
        return self._arrivals[-1] - self._arrivals[0] if self._arrivals else 0.0

    def begin_tick(self):
        self.bodies, self.requests, self._arrivals = [], [], []

    def on_request(self):
        self._arrivals.append(time.perf_counter())
        self.status = 200 if len(self._arrivals) <= self._allowance else 503


@dataclass(frozen=True)
class Tick:
    deciding: float
    sending: float
    sent: int
    #: The time of each run that was recorded beside it.
    recordings: list[float]


@dataclass(frozen=True)
class Figures:
    calm: float
    worst: float
    later: float
    #: The later tick that repeats the whole review.
    repeat: float
    recovery: float
    calm_recordings: list[float]
    storm_recordings: list[float]
    megabytes: float
    breaches: int
    sent: int
    sending: float


def measure(shape, slas, url, webhook, limit):
    deadline = time.monotonic() + limit
    with actor(Orchestrator, url, deadline) as orchestrator, actor(Ticker, url, deadline) as ticker:

        def tick(now, pause=0.0):
            webhook.begin_tick()
            orchestrator.begin(now, "record_until_interrupted")
            time.sleep(pause)
            total = ticker.call(now, "tick")
            recordings = orchestrator.interrupt()
            return Tick(total - webhook.busy_seconds, webhook.busy_seconds, len(webhook.bodies), recordings)

        orchestrator.call(BUILT, "run_everything", shape, slas)
        if not url.startswith("sqlite"):
            query(url, "ANALYZE")
        query(url, "DELETE FROM meta_unjudged_writes")
        # A tick is calm only once the day's history has been written, which takes many.
        while column(url, "SELECT count(*) FROM meta_sla_terms WHERE tally_from <= :day", day=str(CALM.date()))[0]:
            tick(CALM - MINUTE)
        calm = [tick(CALM + number * MINUTE, _CALM_PAUSE_SECONDS) for number in range(_CALM_TICKS)]
        orchestrator.call(FAILED, "fail_the_source")
        storm = [tick(FAILED + MINUTE), tick(BREACHED)]
        later = [tick(BREACHED + number * MINUTE) for number in range(1, _LATER_TICKS + 1)]
        breaches = open_breaches(url)
        orchestrator.call(MENDED, "run_everything", shape, slas)
        query(url, "DELETE FROM meta_unjudged_writes")
        recovery = tick(MENDED)
        if breaches < 0.95 * slas or open_breaches(url):
            raise UnfinishedError(f"{breaches:,} breaches were opened, and {open_breaches(url):,} are left")
        every = [*storm, *later, recovery]
        return Figures(
            median(one.deciding for one in calm),
            max(one.deciding for one in (*storm, *later)),
            median(one.deciding for one in later),
            max(one.deciding for one in later),
            recovery.deciding,
            [took for one in calm for took in one.recordings],
            [took for one in storm for took in one.recordings],
            ticker.call(MENDED, "peak_megabytes"),
            breaches,
            sum(one.sent for one in every),
            sum(one.sending for one in every),
        )


def open_breaches(url):
    return column(url, "SELECT count(*) FROM meta_alerts WHERE kind = 'sla_breach' AND resolved_at IS NULL")[0]


def against(value, most, unit="x", places=1):
    return f"{value:.{places}f}{unit}" + (f" (OVER {most})" if value > most else "")


def report(figures):
    def tick(seconds, most):
        return f"{1_000 * seconds:,.0f} ms, {against(seconds / figures.calm, most)}"

    calm, storm = p95(figures.calm_recordings), p95(figures.storm_recordings)
    print(
        f"    ticks: calm {1_000 * figures.calm:,.0f} ms; worst {tick(figures.worst, MOST_WORST)}; "
        f"later {tick(figures.later, MOST_LATER)}, at most {tick(figures.repeat, MOST_LATER)}; "
        f"recovery {tick(figures.recovery, MOST_WORST)}\n"
        f"    recording, p95: calm {1_000 * calm:,.0f} ms; storm {1_000 * storm:,.0f} ms, "
        f"{against(storm / calm, MOST_RECORDING)}; the slowest of {len(figures.storm_recordings)} took "
        f"{1_000 * max(figures.storm_recordings):,.0f} ms\n"
        f"    peak memory {against(figures.megabytes, MOST_MEGABYTES, ' MB', 0)}; {figures.breaches:,} breaches; "
        f"{figures.sent:,} messages, sent in {figures.sending:.1f} s",
        flush=True,
    )


def report_growth(by_size):
    (few, small), (many, large) = min(by_size.items()), max(by_size.items())
    most = round(MOST_GROWTH * many / few / 10, 1)
    names = ("calm", "worst", "later", "recovery")
    costs = "; ".join(f"{name} {against(getattr(large, name) / getattr(small, name), most)}" for name in names)
    print(f"  {many / few:g} times the SLAs cost: {costs}", flush=True)


def config(webhook):
    rules = {"pipelines": "p*", "datasets": "t*"}
    slas = {key: [{"match": {"name": pattern}, "freshness_sla": SLA}] for key, pattern in rules.items()}
    return slas | {"alerts": {"routes": [{"to": [webhook.url]}]}}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=SHAPES, nargs="+", default=list(SHAPES))
    parser.add_argument("--size", type=int, nargs="+", default=[1_000, 10_000], help="numbers of SLAs")
    parser.add_argument("--engine", choices=["SQLite", "PostgreSQL"])
    parser.add_argument("--limit", type=float, default=300, help="seconds for each case, with building its store")
    parser.add_argument("--allowance", type=int, default=100, help="messages that the webhook takes on each tick")
    given = parser.parse_args()
    with scratch_home() as home, engines(home) as stores, Receiver(given.allowance) as webhook:
        (home / "pipeledger.yaml").write_text(json.dumps(config(webhook)))
        for engine, shape in product([given.engine] if given.engine else stores, given.shape):
            print(f"{engine}, {shape}")
            by_size = {}
            for slas in given.size:
                print(f"  {slas:,} SLAs", flush=True)
                try:
                    by_size[slas] = measure(shape, slas, stores[engine](), webhook, given.limit)
                except UnfinishedError as reason:
                    print(f"    did not finish: {reason}", flush=True)
                else:
                    report(by_size[slas])
            if len(by_size) > 1:
                report_growth(by_size)


if __name__ == "__main__":
    main()
