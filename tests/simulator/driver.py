"""Plays the steps of a scenario to a real ledger."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress

import pytest
from apprise.plugins import pagerduty
from sqlalchemy import create_engine, event, text
from sqlalchemy.engine import Engine

from pipeledger import Ledger
from pipeledger.config.loading import load_valid_settings
from pipeledger.config.settings import Options
from pipeledger.delivery.channel import Channel
from pipeledger.recorder.recorder import Recorder
from tests.simulator import reports
from tests.simulator.config import config_of
from tests.simulator.observations import Alert, Observation, message_from
from tests.simulator.responses import ASSIGN, SNOOZE, Response
from tests.simulator.routes import CHAT, PAGER
from tests.support.clock import Clock
from tests.support.sql import with_driver
from tests.support.webhook import Webhook


class Killed(BaseException):
    """Stands for SIGKILL: nothing that the process does afterwards is committed."""


class Driver:
    def __init__(self, scenario, folder, url, stack):
        self._scenario, self._stack = scenario, stack
        self._url, self._path = url, folder / "pipeledger.yaml"
        self._patches = stack.enter_context(pytest.MonkeyPatch.context())
        self._patches.setenv("PIPELEDGER_HOME", str(folder))
        self._clock = Clock(self._patches, scenario.steps[0].at)
        self._receivers, self._routes, self._was_killed = {}, None, False
        self._commits, self._commits_left, self._usual_commits = 0, None, 1
        self._reader = create_engine(with_driver(url))
        stack.callback(self._reader.dispose)
        event.listen(Engine, "commit", self._commit)
        stack.callback(event.remove, Engine, "commit", self._commit)
        self._configure(scenario.steps[0].routes)
        self._tickers = [Ledger(url), Ledger(url)]
        stack.callback(lambda: [ticker.close() for ticker in self._tickers])
        # The orchestrator's own process, which keeps the config that it started with.
        self._channel = stack.enter_context(closing(Channel(Recorder(load_valid_settings(Options(url))))))
        self._channel.deliver_directly(reports.declarations(scenario.layout, self._clock.now))

    def play(self, step):
        self._clock.now = step.at
        self._configure(step.routes)
        for name, (_, receiver) in self._receivers.items():
            receiver.status = 503 if name in step.down else 200
        # After a killed tick the alerts are behind the facts, so the model could not say what a closing dismisses.
        responses = () if self._was_killed else tuple(filter(None, map(self._respond, step.intents)))
        self._channel.deliver_directly(reports.events_of(step, self._scenario.checked))
        self._was_killed = was_killed = self._tick(step)
        messages, refused = [], set()
        for name, (service, receiver) in self._receivers.items():
            messages += [message_from(body, step.at, name, service) for body in receiver.bodies]
            refused |= {name} if receiver.requests and name in step.down else set()
            receiver.bodies.clear()
            receiver.requests.clear()
        return Observation(tuple(messages), self._alerts(), frozenset(refused), was_killed, responses)

    def _respond(self, intent):
        ledger = self._tickers[1]
        if not (incidents := ledger.incidents(is_open=True)):
            return None
        incident = incidents[int(intent.choice * len(incidents))]
        details = {SNOOZE: [intent.snooze], ASSIGN: ["platform"]}.get(intent.action, [])
        getattr(ledger, f"{intent.action}_incident")(incident.number, *details, by="on-call")
        return Response(intent.action, incident.incident_id, self._clock.now + intent.snooze)

    def _configure(self, routes):
        if routes != self._routes:
            self._routes = routes
            addresses = {route.destination: self._address(route) for route in routes}
            self._path.write_text(json.dumps(config_of(self._scenario.layout, routes, addresses)))

    def _address(self, route):
        if route.destination not in self._receivers:
            self._receivers[route.destination] = route.service, self._stack.enter_context(Webhook())
        url = self._receivers[route.destination][1].url
        if route.service == PAGER:
            self._patches.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", url)
            return "pagerduty://integration@apikey"
        return url.replace("http:", "json:") if route.service == CHAT else url

    def _tick(self, step):
        """Return whether the tick was killed before its end."""
        self._commits = 0
        if step.is_raced:
            with ThreadPoolExecutor() as pool:
                list(pool.map(Ledger.tick, self._tickers))
            return False
        if step.killed_after is None:
            self._tickers[0].tick()
            self._usual_commits = max(self._commits, (self._usual_commits + self._commits) // 2)
            return False
        self._commits_left = int(step.killed_after * self._usual_commits)
        with suppress(Killed):
            self._tickers[0].tick()
        was_killed, self._commits_left = self._commits_left < 0, None
        self._tickers[0].close()
        self._tickers[0] = Ledger(self._url)
        return was_killed

    def _commit(self, connection):
        self._commits += 1
        if self._commits_left is not None:
            self._commits_left -= 1
            if self._commits_left < 0:
                connection.connection.rollback()
                raise Killed

    def _alerts(self):
        with self._reader.connect() as connection:
            rows = connection.execute(text("SELECT * FROM meta_alerts")).mappings().all()
        return tuple(
            Alert(
                str(row["alert_id"]),
                str(row["incident_id"]),
                row["kind"],
                row["subject"],
                row["partition"],
                row["resolved_at"] is None,
                row["outcome"] == "recovered",
                bool(row["is_warning"]),
            )
            for row in rows
        )


@contextmanager
def driving(scenario, folder, url):
    with ExitStack() as stack:
        yield Driver(scenario, folder, url, stack)
