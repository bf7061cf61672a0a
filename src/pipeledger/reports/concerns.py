"""What is wrong and in no incident: no tick has seen it yet, it raises no alert, or somebody closed it by hand."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from sqlalchemy import exists, func, or_, select
from sqlalchemy.engine import Connection

from pipeledger.reports.held import parse_held
from pipeledger.reports.incident_causes import unfixed_causes
from pipeledger.reports.pipelines import STATES, TROUBLE, UNPROVEN, SlaSummary
from pipeledger.reports.selection import Selection
from pipeledger.reports.slow_runs import first_runs
from pipeledger.reports.status import Status, causes_of
from pipeledger.rules.incidents import model
from pipeledger.rules.incidents.model import DATASET, PIPELINE
from pipeledger.store import tables
from pipeledger.store.seeks import exists_by
from pipeledger.store.views.dropped import is_dropped

#: The states that an open alert of each kind accounts for.
_ACCOUNTS_FOR = {
    model.SLA_BREACH: TROUBLE,
    model.SLA_AT_RISK: ("AT_RISK",),
    model.SLA_UNKNOWN: ("UNKNOWN",),
    model.VOLUME_ANOMALY: ("SUSPECT",),
}
_OF_FAULTS = tuple(state for state in TROUBLE if state not in ("BREACHED", "UNKNOWN", "DROPPED"))
#: Of a cause that is only late, hung or paused.
_OF_STOPPAGES = tuple(state for state in _OF_FAULTS if state not in ("FAILED", "SUSPECT"))


@dataclass(frozen=True, slots=True)
class Concern:
    type: str
    key: str
    name: str
    state: str
    owner: str | None
    reason: str | None = None
    sla: SlaSummary | None = None
    last_run_at: datetime | None = None
    #: Its first run is going.
    is_running: bool = False


@dataclass(frozen=True)
class Concerns:
    #: How many pipelines and datasets have each state, whether or not they are in an incident.
    states: Counter[str]
    #: Those in trouble that no open incident accounts for, worst first.
    unattended: list[Concern]
    #: Those that have never run or been written, and are not late yet.
    unproven: list[Concern]


def read_concerns(connection: Connection, status: Status, within: Selection, explained: int) -> Concerns:
    """Sort out a status. The first few that are unattended get the cause that `why` gives."""
    subjects, covered = list(_subjects(status)), _covered(connection, within)
    known = {one.key for one in subjects}
    subjects += (one for one in _without_sla(connection, within) if one.key not in known)
    origins = {one.key: one.origin_key for one in status.troubles}

    def is_covered(one: Concern) -> bool:
        if one.state in covered.get(one.key, ()):
            return True
        # Bad data that has spread from an incident's subject is on that incident's page.
        return one.state in ("SUSPECT", "MISSING", "OUTDATED") and origins.get(one.key, one.key) in covered

    unattended = [one for one in subjects if one.state in TROUBLE and not is_covered(one)]
    unattended.sort(key=lambda one: STATES.index(one.state))
    first = [one.key for one in unattended[:explained] if _has_cause(one)]
    causes = causes_of(connection, first, within, status.at)
    unattended[:explained] = (replace(one, reason=causes.get(one.key, one.reason)) for one in unattended[:explained])
    unproven = [one for one in subjects if one.state in UNPROVEN]
    going = first_runs(
        connection, [row.key for row in status.pipelines if row.state == "WAITING" and row.running_since]
    )
    unproven = [replace(one, reason=going[one.key], is_running=True) if one.key in going else one for one in unproven]
    unproven.sort(key=lambda one: (one.type != PIPELINE, not one.is_running))
    return Concerns(Counter(one.state for one in subjects), unattended, unproven)


def _has_cause(one: Concern) -> bool:
    """Tell whether a walk upstream can say more than its own reason does."""
    return (one.type == PIPELINE and one.state not in ("SLOW", "FAILED")) or bool(one.sla and one.sla.state != "MET")


def _without_sla(connection: Connection, within: Selection) -> Iterator[Concern]:
    """Yield the declared datasets with no SLA that were dropped, or that are built from others and never were."""
    dataset, write, edge = tables.datasets.c, tables.dataset_metrics.c, tables.edges.c
    name, code = tables.dataset_names.c, tables.dataset_declarations.c
    in_code = select(name.dataset_key).join_from(
        tables.dataset_names, tables.dataset_declarations, code.name_key == name.name_key
    )
    is_in_code = dataset.dataset_key.in_(in_code.where(code.missing_since.is_(None)))
    query = select(dataset.dataset_key, dataset.dataset_name, dataset.owner).where(
        dataset.state != "retired", dataset.sla_json.is_(None), *within.conditions(tables.datasets, "dataset_key")
    )
    # A source or a dashboard is never written either, and is not meant to be.
    is_unbuilt = (
        ~exists_by(write.observed_at, write.dataset_key == dataset.dataset_key),
        exists().where(edge.downstream_key == dataset.dataset_key, edge.is_current, edge.origin != "config"),
        func.lower(func.coalesce(dataset.kind, "")) != "dashboard",
    )
    for state, found in (
        ("DROPPED", query.where(or_(dataset.in_config, is_in_code), is_dropped(tables.datasets))),
        ("UNWRITTEN", query.where(is_in_code, *is_unbuilt)),
    ):
        for key, dataset_name, owner in connection.execute(found.order_by(dataset.dataset_name)):
            yield Concern(DATASET, key, dataset_name, state, owner)


def _subjects(status: Status) -> Iterator[Concern]:
    """Yield each subject once, with its worst state."""
    of_data = {one.key: one.message for one in status.troubles}
    late = {row.key for row in status.datasets if row.state == "BREACHED"}
    failed = {row.key: row for row in reversed(status.failed_datasets) if row.key not in late}
    for row in status.pipelines:
        if not status.is_told_by_its_assets(row):
            about = row.key, row.pipeline_name, row.state, row.owner
            yield Concern(PIPELINE, *about, row.error_summary or of_data.get(row.key), row.sla, row.last_run_at)
    for one in status.datasets:
        if one.key not in failed:
            yield Concern(DATASET, one.key, one.dataset_name, one.state, one.owner, of_data.get(one.key), one.sla)
    for fault in reversed(failed.values()):
        yield Concern(DATASET, fault.key, fault.dataset_name, fault.state, fault.owner, fault.message)
    known = {*failed, *(row.key for row in status.pipelines), *(row.key for row in status.datasets)} if of_data else ()
    for bad in status.troubles:
        if bad.key not in known:
            yield Concern(DATASET, bad.key, bad.name, bad.state.upper(), bad.owner, bad.message)


def _covered(connection: Connection, within: Selection) -> dict[str, tuple[str, ...]]:
    """Return, by subject, the states that its open alerts account for, or the incident of which it is the cause."""
    alert = tables.alerts.c
    query = select(alert.subject_key, alert.kind, alert.held_json).where(
        alert.resolved_at.is_(None), alert.incident_id.is_not(None), *within.conditions(tables.alerts, "subject_key")
    )
    covered: dict[str, tuple[str, ...]] = {}
    for key, kind, held_json in connection.execute(query).all():
        for one in (key, *(held.key for held in parse_held(held_json))) if held_json else (key,):
            covered[one] = covered.get(one, ()) + _ACCOUNTS_FOR.get(kind, _OF_FAULTS)
    for _, key, kind in unfixed_causes(connection, within):
        covered[key] = covered.get(key, ()) + (_ACCOUNTS_FOR.get(kind, _OF_FAULTS) if kind else _OF_STOPPAGES)
    return covered
