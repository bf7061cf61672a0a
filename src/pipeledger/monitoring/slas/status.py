"""Keeps the stored verdicts up to date with the facts and the clock."""

from collections.abc import Collection, Mapping
from datetime import datetime
from functools import partial

from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks
from pipeledger.model.results import SlaStatus
from pipeledger.monitoring.slas.evaluation import judge_subjects
from pipeledger.rules.incidents.model import DATASET
from pipeledger.rules.slas.freshness import BREACHED, note_on, note_on_drop
from pipeledger.store.database import LONG_READ_SECONDS, Store, Work
from pipeledger.store.datasets.drops import drop_times
from pipeledger.store.slas.standings import Standing
from pipeledger.store.slas.subjects import Subject, load_subjects, subjects_with_sla
from pipeledger.store.slas.terms import update_terms
from pipeledger.store.slas.verdicts import (
    Evaluation,
    delete_verdicts,
    load_verdicts,
    outdated_verdicts,
    save_verdicts,
    verdict_aging,
    verdict_updates,
)

_REDECLARED_AT_ONCE = 100


def judge_from_facts(connection: Connection, now: datetime, until: datetime | None) -> list[SlaStatus]:
    """Judge every SLA, soonest due first, changing nothing."""
    subjects = subjects_with_sla(connection)
    stored = {} if until else load_verdicts(connection, subjects)
    judged = judge_subjects(connection, subjects, stored, now, until)
    drops = drop_times(connection, [key for key, one in subjects.items() if one.type == DATASET], until)
    statuses = [_status(result, now, drops.get(key)) for key, result in judged.items()]
    return sorted(statuses, key=lambda status: (status.due_at, status.subject))


def update_slas(
    connection: Connection,
    subjects: Mapping[str, Subject],
    now: datetime,
    standings: Mapping[str, Standing] | None = None,
) -> dict[str, Evaluation]:
    """Judge the subjects that have an SLA from the facts, and store their verdicts.

    `standings` saves reading again. It must leave out the pipelines whose declaration has changed.
    """
    subjects = {key: subject for key, subject in subjects.items() if subject.sla_json}
    known = {key: standing for key, standing in (standings or {}).items() if standing.has_run_sla}
    stored = load_verdicts(connection, {key: subject for key, subject in subjects.items() if key not in known})
    stored |= {key: standing.verdict for key, standing in known.items() if standing.verdict}
    by_runs = {key: standing.refreshed_at for key, standing in known.items()}
    evaluations = judge_subjects(connection, subjects, stored, now, by_runs=by_runs)
    save_verdicts(connection, evaluations, stored, now, is_declared_alike=subjects.keys() <= known.keys())
    return evaluations


def apply_declarations(connection: Connection, keys: Collection[str], now: datetime) -> dict[str, Subject]:
    """Update the SLA terms, drop the verdicts of removed SLAs, and return the subjects that still exist."""
    if not keys:
        return {}
    subjects = load_subjects(connection, keys)
    without = [key for key in keys if key not in subjects or subjects[key].sla_json is None]
    delete_verdicts(connection, without)
    update_terms(connection, {key: subjects.get(key) for key in keys}, now)
    return subjects


def judge_all(store: Store, now: datetime) -> dict[str, Evaluation]:
    """Bring every verdict up to now. Only those that may have changed are judged from the facts, and returned."""

    def plan(connection: Connection) -> tuple[dict[str, Evaluation], set[str], list[Work]]:
        to_judge, redeclared = outdated_verdicts(connection, now)
        judged, updates = judge_again(connection, to_judge - redeclared, now)
        return judged, redeclared, verdict_aging(connection, now) + updates

    def redeclare(keys: Collection[str], connection: Connection) -> dict[str, Evaluation]:
        return update_slas(connection, apply_declarations(connection, keys, now), now)

    judged, redeclared, updates = store.read(plan, deadline=LONG_READ_SECONDS)
    store.write_each(updates)
    for keys in chunks(redeclared, _REDECLARED_AT_ONCE):
        judged |= store.write(partial(redeclare, keys))
    return judged


def judge_again(
    connection: Connection, keys: Collection[str], now: datetime
) -> tuple[dict[str, Evaluation], list[Work]]:
    """Judge SLAs on a snapshot. Return their verdicts, and the work that stores them."""
    subjects = {key: subject for key, subject in load_subjects(connection, keys).items() if subject.sla_json}
    stored = load_verdicts(connection, subjects)
    judged = judge_subjects(connection, subjects, stored, now)
    return judged, verdict_updates(judged.values(), stored, now)


def _status(evaluation: Evaluation, now: datetime, dropped_at: datetime | None) -> SlaStatus:
    subject, sla, verdict = evaluation.subject, evaluation.subject.sla, evaluation.verdict
    assert sla is not None
    identity = subject.name, subject.type, subject.project, subject.environment, subject.owner
    state = verdict.state, verdict.due_at, evaluation.hours_overdue(now), evaluation.refreshed_at
    late_parts = evaluation.late_parts if verdict.state == BREACHED else None
    note = note_on(evaluation.empty_load_at, evaluation.future_value, late_parts)
    remarks = evaluation.problem, note_on_drop(dropped_at) if dropped_at else note
    return SlaStatus(*identity, sla.freshness_sla, *state, sla.due_by, sla.label, subject.namespace, *remarks)
