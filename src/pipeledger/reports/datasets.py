"""Each dataset's current status."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import case, func, select
from sqlalchemy.engine import Connection

from pipeledger.model.results import DatasetTrouble
from pipeledger.model.search import folded
from pipeledger.monitoring.troubles import current_troubles
from pipeledger.reports.failed_loads import failed_loads
from pipeledger.reports.pipelines import current_faults
from pipeledger.reports.selection import Selection, is_among
from pipeledger.rules.incidents.model import CHECK_FAILED, Finding
from pipeledger.rules.slas.freshness import state_by_clock
from pipeledger.store import tables
from pipeledger.store.datasets.unusual_loads import datasets_with_unusual_loads
from pipeledger.store.views.dropped import is_dropped
from pipeledger.store.views.freshness import STALE_HOURS, last_updates

#: Worst first. STALE is over a day old, with no SLA. WARNING has failed a warning-level check.
DATASET_STATES = (
    *("BREACHED", "FAILED", "ANOMALY", "SUSPECT", "DROPPED", "UNKNOWN", "AT_RISK", "MISSING", "OUTDATED"),
    *("LOAD_FAILED", "WARNING", "STALE", "OK", "UNWRITTEN"),
)
_MOST_NAMED = 4_000
_RANKS = {state: rank for rank, state in enumerate(DATASET_STATES)}


# A page may make ten thousand, and a frozen one takes four times as long to make.
@dataclass(slots=True)
class DatasetStatus:
    dataset_key: str
    environment: str
    namespace: str
    dataset_name: str
    state: str
    kind: str | None
    owner: str | None
    updated_at: datetime | None
    sla: str | None
    due_at: datetime | None


def dataset_statuses(
    connection: Connection,
    within: Selection,
    now: datetime,
    keys: Collection[str] | None = None,
    *,
    with_gone: bool = False,
    with_failed_loads: bool = True,
    in_order: bool = True,
    troubles: Iterable[DatasetTrouble] | None = None,
    faults: Sequence[Finding] | None = None,
) -> list[DatasetStatus]:
    """Return the status of each dataset that is not retired, worst first if `in_order`.

    `with_gone` adds dropped staging tables. `with_failed_loads` marks those that a failed run should have written.
    """
    if keys is not None and not keys:
        return []
    troubles = current_troubles(connection, now, keys).found if troubles is None else troubles
    of_data = {one.key: one.state.upper() for one in troubles}
    dataset, sla, anomaly = tables.datasets.c, tables.dataset_freshness.c, tables.anomalies.c
    last_anomaly = select(func.max(anomaly.observed_at)).where(anomaly.dataset_key == dataset.dataset_key)
    query = last_updates(with_gone=with_gone).add_columns(dataset.kind, dataset.owner, sla.sla_label)
    query = query.add_columns(last_anomaly.scalar_subquery(), case((is_dropped(tables.datasets), 1), else_=0))
    query = query.where(*within.across_projects().conditions(tables.datasets, "dataset_key"))
    if keys is not None:
        query = query.where(is_among(dataset.dataset_key, keys))
    faults = current_faults(connection, now) if faults is None else faults
    failed = {one.alert.subject_key for one in faults if one.alert.rules_out_recovery and not one.gap}
    of_data = {one.alert.subject_key: "MISSING" for one in faults if one.gap} | of_data
    if with_failed_loads:
        of_data = dict.fromkeys(failed_loads(connection, faults), "LOAD_FAILED") | of_data
    warned = (one.alert.subject_key for one in faults if one.alert.kind == CHECK_FAILED and one.alert.is_warning)
    of_data = dict.fromkeys(warned, "WARNING") | of_data
    unusual = datasets_with_unusual_loads(connection, now, keys)
    statuses = []
    for key, environment, namespace, name, updated_at, _, due_at, verdict, *rest in connection.execute(query).all():
        _, kind, owner, label, anomaly_at, was_dropped = rest
        is_anomalous = key in unusual or bool(anomaly_at and updated_at and anomaly_at >= updated_at)
        state = _state(verdict and state_by_clock(verdict, due_at, now), updated_at, now, is_anomalous=is_anomalous)
        state = min(state, of_data[key], key=_RANKS.__getitem__) if key in of_data else state
        state = "DROPPED" if was_dropped and state != "BREACHED" else state
        state = "FAILED" if key in failed and state != "BREACHED" else state
        statuses.append(DatasetStatus(key, environment, namespace, name, state, kind, owner, updated_at, label, due_at))
    if in_order:
        statuses.sort(key=lambda status: (_RANKS[status.state], folded(status.dataset_name), status.dataset_key))
    return statuses


def few_or_all(keys: Collection[str]) -> Collection[str] | None:
    """Return the `keys` to ask for. Reading every dataset is quicker than naming thousands."""
    return keys if len(keys) <= _MOST_NAMED else None


def dataset_homes(connection: Connection, within: Selection) -> list[tuple[str, str]]:
    """Return each namespace and environment that has a selected dataset."""
    dataset = tables.datasets.c
    query = select(dataset.namespace, dataset.environment).where(dataset.state != "retired").distinct()
    query = query.where(*within.across_projects().conditions(tables.datasets, "dataset_key"))
    return [(namespace, environment) for namespace, environment in connection.execute(query)]


def _state(sla_state: str | None, updated_at: datetime | None, now: datetime, *, is_anomalous: bool) -> str:
    if sla_state == "BREACHED":
        return sla_state
    if is_anomalous:
        return "ANOMALY"
    if sla_state not in (None, "MET"):
        return str(sla_state)
    if updated_at is None:
        return "UNWRITTEN"
    return "STALE" if sla_state is None and now - updated_at > timedelta(hours=STALE_HOURS) else "OK"
