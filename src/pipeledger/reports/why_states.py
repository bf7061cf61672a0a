"""Makes an explanation answer for the state that `status` and the pages show."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from sqlalchemy.engine import Connection

from pipeledger.model.results import DatasetTrouble
from pipeledger.reports.datasets import DatasetStatus, dataset_statuses
from pipeledger.reports.pipelines import SILENCE, current_faults, pipeline_statuses
from pipeledger.reports.selection import Selection
from pipeledger.reports.slow_runs import first_runs
from pipeledger.reports.why import Case, Explanation, is_within
from pipeledger.rules.incidents import model
from pipeledger.rules.incidents.inquiry import Answer
from pipeledger.rules.slas.freshness import note_on_drop
from pipeledger.store.datasets.drops import drop_times
from pipeledger.store.slas.subjects import Subject
from pipeledger.store.views.freshness import STALE_HOURS

#: The states that come from a subject's own fault of these kinds.
_KINDS = {"ANOMALY": (model.VOLUME_ANOMALY, model.SCHEMA_CHANGE), "WARNING": (model.CHECK_FAILED,)}
#: The states that come from not being refreshed, so that the cause is whatever the subject waits for.
_IDLE = ("STALE", "SILENT", "WAITING", "UNWRITTEN", "LOAD_FAILED")
#: What a state means, where no cause would say it.
_MEANINGS = {
    "UNKNOWN": "The probe of its SLA failed, so its age is unknown.",
    "STALE": f"It has no SLA, and no write in {STALE_HOURS} hours.",
    "SILENT": f"It has no SLA, and no run in {SILENCE.days} days.",
    "WAITING": "It has never run.",
    "UNWRITTEN": "No write to it has ever been recorded.",
    "CANCELLED": "Its last run was cancelled.",
    "RETIRED": "It is retired, and no longer watched.",
}
#: For when no cause is on record, or the reader may not see it.
_LAST_RESORTS = {
    "BREACHED": "Its SLA is overdue.",
    "AT_RISK": "Its SLA is expected to be missed.",
    "FAILED": "It has failed, or failed a check, and has not succeeded since.",
    "LOAD_FAILED": "A run that failed should have written it.",
    "STUCK": "It waits in a stuck queue, or has passed its time limit.",
    "ANOMALY": "Its latest load had an unusual volume or a changed schema.",
    "WARNING": "It is failing a check of the severity warning.",
    "SUSPECT": "Some of its data is suspect.",
    "MISSING": "Some of its partitions are missing.",
    "OUTDATED": "It was built before an input was repaired.",
    "PAUSED": "It is paused.",
}
#: The states that raise no alert, and so are in no diagnosis. Likeliest cause first.
_UNALERTED = ("DROPPED", "SILENT", "WAITING", "SLOW", "STALE")
_IDLE_FAULTS = ("not_started", "not_written")
#: A subject's own faults that add nothing to what its state means.
_SAID_ALREADY = {
    "WAITING": ("not_started", "running"),
    **dict.fromkeys(("UNWRITTEN", "DROPPED", "BREACHED", "UNKNOWN"), _IDLE_FAULTS),
}


class State(NamedTuple):
    name: str
    #: A pipeline's `error_summary`.
    summary: str | None = None

    @classmethod
    def of_dataset(cls, status: DatasetStatus) -> "State":
        # Nothing is meant to write a dashboard.
        is_dashboard = status.state == "UNWRITTEN" and (status.kind or "").lower() == "dashboard"
        return cls("DASHBOARD" if is_dashboard else status.state)


def explain_state(connection: Connection, key: str, state: State, within: Selection, now: datetime) -> Explanation:
    """Explain the state on a subject's page, naming nothing outside the selection."""
    case = Case(connection, [key], now)
    found = case.explain(key, answer_for(case, key, state.name))
    return with_state(connection, case, found if is_within(found, within) else case.explain(key, None), key, state)


def state_of(connection: Connection, subject: Subject, troubles: Iterable[DatasetTrouble], now: datetime) -> State:
    found = _states(connection, [subject.key], troubles, now, with_gone=True)
    # A pipeline that only another's declaration names is in no list.
    return found.get(subject.key) or State("RETIRED" if subject.is_retired else "WAITING")


def answer_for(case: Case, key: str, state: str) -> Answer | None:
    """Return the cause of this state, rather than the gravest of all that is wrong."""
    inquiry = case.inquiry
    if own := inquiry.of_own(key, _KINDS.get(state, ())):
        return own
    answer = inquiry.answer(key, by_pace=False)
    if state in _IDLE:
        late = inquiry.of_lateness(key)
        # If it waits for nothing, a fault nearby says more than that it is idle.
        return late if len(late.path) > 1 else answer or late
    if state == "FAILED" and answer and answer.cause.fault in _IDLE_FAULTS:
        return inquiry.of_own(key, (model.RUN_FAILURE, model.CHECK_FAILED)) or answer
    return answer


def with_state(connection: Connection, case: Case, found: Explanation, key: str, state: State) -> Explanation:
    """Begin the cause with what the state means. Only a subject that is OK is left without one."""
    found, reason = replace(found, status=state.name), _reason(connection, key, state)
    if state.name in ("OK", "DASHBOARD") or (found.cause and not reason):
        return found
    is_own = len(found.path) == 1
    if found.cause is None or (is_own and found.fault in _SAID_ALREADY.get(state.name, ())):
        return replace(_about(case, found, [key], state), cause=reason or _LAST_RESORTS[state.name])
    # The cause of a run that has hung gives the same times, and names the task.
    return (
        found
        if is_own and (state.name, found.fault) == ("SLOW", "hung")
        else replace(found, cause=f"{reason} {found.cause}")
    )


def with_upstream_state(connection: Connection, case: Case, found: Explanation, key: str, now: datetime) -> Explanation:
    """Name what is amiss without any alert, at or upstream of a subject that is OK."""
    below = case.inquiry.ways_down(key)
    # A staging table that is gone was meant to be dropped.
    states = _states(connection, below, found.troubles, now, with_gone=False)
    flagged = [one for one in below if one in states and states[one].name in _UNALERTED]
    if not flagged:
        behind = case.explain(key, case.inquiry.answer(key))
        cause = behind.cause and f"It has no SLA to miss, but is later than usual. {behind.cause}"
        return replace(behind, status=found.status, cause=cause)
    path = [root := min(flagged, key=lambda one: _UNALERTED.index(states[one].name))]
    while path[-1] != key:
        path.append(below[path[-1]])
    name, state = case.subjects[root].name, states[root]
    reason = str(_reason(connection, root, state))
    cause = f"Upstream of it, {name} is {state.name}: {reason[0].lower()}{reason[1:]}"
    return replace(_about(case, found, path, state), cause=cause)


def _states(
    connection: Connection, keys: Collection[str], troubles: Iterable[DatasetTrouble], now: datetime, *, with_gone: bool
) -> dict[str, State]:
    faults, everything = current_faults(connection, now), Selection()
    pipelines = pipeline_statuses(connection, Selection(pipeline_keys=frozenset(keys)), now, faults, with_idle=True)
    datasets = dataset_statuses(
        connection, everything, now, keys, with_gone=with_gone, troubles=troubles, faults=faults
    )
    states = {row.key: State(row.state, row.error_summary) for row in pipelines}
    return states | {row.dataset_key: State.of_dataset(row) for row in datasets}


def _about(case: Case, found: Explanation, path: list[str], state: State) -> Explanation:
    """Make the state of the first on a path the fault."""
    steps = case.steps(path)
    owner, runbook = next(filter(None, (step.owner for step in steps)), None), case.subjects[path[0]].runbook
    # As a fault, `silent` is an orchestrator that has stopped reporting.
    fault = "not_started" if state.name in ("SILENT", "WAITING") else state.name.lower()
    return replace(found, fault=found.fault or fault, path=steps, owner=owner, runbook=runbook)


def _reason(connection: Connection, key: str, state: State) -> str | None:
    if state.name in ("DROPPED", "BREACHED") and (at := drop_times(connection, [key]).get(key)):
        return note_on_drop(at)
    if state.name == "WAITING" and (going := first_runs(connection, [key])):
        return going[key]
    return state.summary if state.name == "SLOW" else _MEANINGS.get(state.name)
