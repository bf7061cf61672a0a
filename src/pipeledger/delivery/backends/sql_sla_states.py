"""Reads the state and cause of datasets' SLAs from a SQL store."""

from collections.abc import Iterable
from datetime import datetime

from sqlalchemy.engine import Connection

from pipeledger.delivery.backends.sla_states import SlaState
from pipeledger.model.ids import DatasetId
from pipeledger.reports.why import explain_all
from pipeledger.rules.slas.freshness import MET
from pipeledger.store.datasets.names import look_up
from pipeledger.store.slas.subjects import load_subjects
from pipeledger.store.slas.verdicts import load_verdicts


def read_sla_states(
    connection: Connection, datasets: Iterable[DatasetId], environment: str, now: datetime
) -> list[SlaState]:
    """Return the state of each of these datasets that has an SLA."""
    names = {dataset.key(environment): dataset for dataset in datasets}
    keys = {names[name_key]: found.key for name_key, found in look_up(connection, names).items()}
    verdicts = load_verdicts(connection, load_subjects(connection, set(keys.values())))
    unmet = [key for key, verdict in verdicts.items() if verdict.state != MET]
    explanations = explain_all(connection, unmet, now) if unmet else {}
    states = []
    for dataset, key in keys.items():
        if verdict := verdicts.get(key):
            why = explanations.get(key)
            cause = (why.fault, why.cause, why.path[0].key if why.path else None, why.url) if why else ()
            states.append(SlaState(dataset, verdict.sla_label, verdict.state, verdict.due_at, *cause))
    return states
