"""What an Airflow would report of itself, for tests that move the clock."""

from datetime import timedelta

from pipeledger.model.declarations import Declaration
from pipeledger.model.events import AttemptReported, Outcome, PipelineDeclared, RunFinished, RunStarted
from pipeledger.model.failures import failure_from_text
from pipeledger.model.ids import PipelineId, RunKey
from pipeledger.model.platform import InFlight, LoadError, PlatformReported, Queue, Waiting
from tests.support.past_runs import store


class Platform:
    def __init__(self, clock):
        self.clock = clock
        self.state = {"load_errors": (), "queues": (), "triggers": (), "in_flight": ()}

    def declare(self, name, presence="active", **declared):
        store([PipelineDeclared(PipelineId(name), "airflow", self.clock.now, Declaration(**declared), (), presence)])

    def tick(self, minutes=1, **changes):
        """Let time pass, report the state with these changes, and tick."""
        self.clock.now += timedelta(minutes=minutes)
        self.state |= {name: tuple(value) for name, value in changes.items()}
        store([PlatformReported("airflow", self.clock.now, **self.state)])
        self.clock.tick()

    def start(self, name, run_id="now"):
        key = RunKey(PipelineId(name), "airflow", run_id)
        store([RunStarted(key, self.clock.now)])
        return InFlight(key, self.clock.now)

    def end(self, run, error=None, *, is_lost=False):
        status, now = ("FAILURE", "failed") if error or is_lost else ("SUCCESS", "success"), self.clock.now
        failure = failure_from_text("ValueError", error, "") if error else None
        outcome = Outcome(*status, run.started_at, now)
        attempt = AttemptReported(run.run, "load", 1, "orchestrator", now, outcome, failure=failure)
        store([attempt, RunFinished(run.run, *status, run.started_at, now, now)])

    def run(self, name, minutes=1):
        run = self.start(name, self.clock.now.isoformat())
        self.clock.now += timedelta(minutes=minutes)
        self.end(run)


def broken(path, *dags, error="ModuleNotFoundError: No module named 'pandas' (line 1)"):
    return LoadError(path, error, tuple(map(PipelineId, dags)))


def queue(name, since=None, *dags, moved_at=None):
    return Queue(name, tuple(Waiting(PipelineId(dag), since) for dag in dags), moved_at)
