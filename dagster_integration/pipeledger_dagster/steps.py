"""A run's events, sorted into the attempts of its steps."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import dagster as dg
from dagster import DagsterEventType as Kind

from pipeledger.model.events import CANCELLED, Failure, NodeStatus
from pipeledger_dagster.failures import failure_from_error
from pipeledger_dagster.plans import FanOut, Plan, Step, split_step_key

STARTS = {Kind.STEP_START, Kind.STEP_RESTARTED}
ENDS: dict[Kind, tuple[NodeStatus, str]] = {
    Kind.STEP_SUCCESS: ("SUCCESS", "success"),
    Kind.STEP_FAILURE: ("FAILURE", "failure"),
    Kind.STEP_UP_FOR_RETRY: ("FAILURE", "up_for_retry"),
    Kind.STEP_SKIPPED: ("SKIPPED", "skipped"),
}
#: The metadata of an engine event that carries an op's own report.
REPORT_KEY = "pipeledger/report"
_KILLED = Failure("StepKilled", "The step never reported its end: its process was killed or lost.", "killed")
_CANCELLED = Failure("StepCancelled", "The run was cancelled before the step ended.", "killed")


@dataclass
class StepAttempt:
    #: From 1; 0 for a step that got its only state without starting.
    number: int
    started_at: datetime | None = None
    ended_at: datetime | None = None
    #: None while it runs.
    status: NodeStatus | None = None
    native_status: str = "started"
    failure: Failure | None = None
    #: The events between its start and its end.
    records: list[dg.EventLogRecord] = field(default_factory=list)
    newest_id: int = 0


Attempts = dict[Step, list[StepAttempt]]


def time_of(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)


def event_in(record: dg.EventLogRecord) -> dg.DagsterEvent:
    return record.event_log_entry.get_dagster_event()


def sort_into_attempts(records: Iterable[dg.EventLogRecord]) -> Attempts:
    steps: Attempts = {}
    for record, kind in _step_events(records):
        event = event_in(record)
        step, at = split_step_key(str(event.step_key)), time_of(record.timestamp)
        if kind in STARTS:
            attempts = steps.setdefault(step, [])
            # A step that starts again with no end between was on a worker that died.
            if attempts and attempts[-1].status is None:
                _cut_short(attempts[-1], at, is_cancelled=False)
            attempts.append(StepAttempt(attempts[-1].number + 1 if attempts else 1, at))
        elif kind in ENDS:
            _end(steps.setdefault(step, []), kind, event, at)
        elif step in steps and (kind != Kind.ENGINE_EVENT or REPORT_KEY in event.engine_event_data.metadata):
            steps[step][-1].records.append(record)
        else:
            continue
        steps[step][-1].newest_id = record.storage_id
    return steps


def complete(steps: Attempts, plan: Plan, ended_at: datetime, *, is_cancelled: bool) -> None:
    """Give a final state to every step of a run that has ended, including the steps with no event."""
    for attempts in steps.values():
        if attempts[-1].status is None:
            _cut_short(attempts[-1], ended_at, is_cancelled=is_cancelled)
    failed = {name for (name, _), attempts in steps.items() if attempts[-1].status == "FAILURE"}
    behind_failure: set[str] = set()
    for name, parents in plan.parents.items():
        if any(parent in failed or parent in behind_failure for parent in parents):
            behind_failure.add(name)
    for step in list(_planned_steps(steps, plan)):
        native_status = "upstream_failed" if step[0] in behind_failure and not is_cancelled else "not_started"
        steps.setdefault(step, [StepAttempt(0, status="SKIPPED", native_status=native_status)])


def _step_events(records: Iterable[dg.EventLogRecord]) -> Iterator[tuple[dg.EventLogRecord, Kind]]:
    """Yield the events of steps. In Dagster 1.11 a step whose resource failed gets no end, so that failure is one."""
    unended: dict[str, dg.EventLogRecord] = {}
    for record in records:
        event = event_in(record)
        if event.step_key is None:
            while unended and event.event_type == Kind.RUN_FAILURE:
                yield unended.popitem()[1], Kind.STEP_FAILURE
        elif event.event_type == Kind.RESOURCE_INIT_FAILURE:
            unended[event.step_key] = record
        else:
            if event.event_type in STARTS or event.event_type in ENDS:
                unended.pop(event.step_key, None)
            yield record, event.event_type


def _end(attempts: list[StepAttempt], kind: Kind, event: dg.DagsterEvent, at: datetime) -> None:
    status, native_status = ENDS[kind]
    if not attempts:
        # With no start, as when a resource fails. Only a retry makes that the first of several.
        attempts.append(StepAttempt(int(kind == Kind.STEP_UP_FOR_RETRY)))
    elif attempts[-1].native_status == "up_for_retry":
        attempts.append(StepAttempt(attempts[-1].number + 1))
    attempt = attempts[-1]
    attempt.status, attempt.native_status, attempt.ended_at = status, native_status, at
    error = getattr(event.event_specific_data, "error", None)
    if status != "FAILURE":
        attempt.failure = None
    elif error and attempt.failure is None:
        # The executor may report a failure again, as a crash, after the step gave the real error.
        attempt.failure = failure_from_error(error)


def _cut_short(attempt: StepAttempt, at: datetime, *, is_cancelled: bool) -> None:
    attempt.status, attempt.ended_at = "FAILURE", at
    attempt.native_status, attempt.failure = (CANCELLED, _CANCELLED) if is_cancelled else ("killed", _KILLED)


def _planned_steps(steps: Attempts, plan: Plan) -> Iterator[Step]:
    yield from plan.steps
    keys = {**plan.known_keys, **_mapping_keys(steps, set(plan.mapped.values()))}
    with_events = {name for name, _ in steps}
    for name, fan_out in plan.mapped.items():
        if fan_out in keys:
            yield from ((name, key) for key in keys[fan_out])
        elif name not in with_events:
            yield name, None


def _mapping_keys(steps: Attempts, fan_outs: Iterable[FanOut]) -> Mapping[FanOut, Sequence[str]]:
    keys = {}
    for step_key, output_name in fan_outs:
        attempts = steps.get(split_step_key(step_key))
        if attempts and attempts[-1].status == "SUCCESS":
            events = map(event_in, attempts[-1].records)
            outputs = [event.step_output_data for event in events if event.event_type == Kind.STEP_OUTPUT]
            keys[step_key, output_name] = [
                output.mapping_key for output in outputs if output.output_name == output_name and output.mapping_key
            ]
    return keys
