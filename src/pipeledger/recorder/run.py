"""A run of a script, recorded with `with` blocks."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from pipeledger.model.events import (
    CANCELLED,
    AttemptReported,
    Event,
    Failure,
    Outcome,
    RunFinished,
    RunStarted,
    RunStatus,
)
from pipeledger.model.failures import failure_from_exception
from pipeledger.model.times import utc_now
from pipeledger.recorder.node import Node, block_node, detail_of, events_of
from pipeledger.recorder.recorder import Recorder
from pipeledger.rules.rollup import terminal_by_data


class Run:
    """What `Ledger.run()` yields."""

    def __init__(
        self, started: RunStarted, record: Callable[[list[Event]], None], recorder: Recorder | None = None
    ) -> None:
        self._started = started
        self._record = record
        self._recorder = recorder
        self._tries: Counter[str] = Counter()
        self._attempts: list[AttemptReported] = []
        self._lock = threading.Lock()

    @contextmanager
    def node(self, name: str, *, inputs: Iterable[str] = ()) -> Iterator[Node]:
        """Record one attempt of a node. Using a name again is its next attempt."""
        name = str(name)
        with self._lock:
            self._tries[name] += 1
            attempt = self._tries[name]
        node = Node(lambda: (self._started.run, name, attempt, None))
        for dataset in [inputs] if isinstance(inputs, str) else inputs:
            node.input(dataset)
        started_at = utc_now()
        token = block_node.set(node)
        error = None
        try:
            yield node
        except BaseException as raised:
            error = raised
            raise
        finally:
            with suppress(ValueError):  # a generator can end the block in another context
                block_node.reset(token)
            status, native_status, failure = _outcome(error)
            ended_at = utc_now()
            report = AttemptReported(
                self._started.run,
                name,
                attempt,
                reporter="orchestrator",
                reported_at=ended_at,
                outcome=Outcome(status, native_status, started_at, ended_at),
                failure=failure,
                detail=detail_of(node),
            )
            events = events_of(node, report, self._recorder)
            self._attempts += [event for event in events if isinstance(event, AttemptReported)]
            self._record(events)


def finish(run: Run, error: BaseException | None) -> list[Event]:
    """Return the run's attempts and its end as events, so that one write makes all of them durable."""
    started, ended_at = run._started, utc_now()
    status, native_status, failure = _outcome(error)
    finished = RunFinished(
        started.run,
        status,
        native_status,
        started.started_at,
        ended_at,
        reported_at=ended_at,
        run_type=started.run_type,
        period_end=started.period_end,
        terminal_nodes=terminal_by_data((attempt.node_name, attempt.detail) for attempt in run._attempts),
        failure=failure,
    )
    return [*run._attempts, finished]


def _outcome(error: BaseException | None) -> tuple[RunStatus, str, Failure | None]:
    if error is None or (isinstance(error, SystemExit) and not error.code):
        return "SUCCESS", "success", None
    # Ctrl-C and a cancelled coroutine are BaseExceptions.
    native_status = "failed" if isinstance(error, Exception | SystemExit) else CANCELLED
    return "FAILURE", native_status, failure_from_exception(error)
