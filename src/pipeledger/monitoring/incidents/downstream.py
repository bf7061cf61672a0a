"""Notes on an alert, as it opens, what lies below its dataset."""

import json
from collections.abc import Collection, Sequence

from sqlalchemy import func, select
from sqlalchemy.engine import Connection

from pipeledger.lineage.graph import walk
from pipeledger.rules.incidents import model
from pipeledger.rules.incidents.model import Alert
from pipeledger.store import tables

_DATASET = tables.datasets.c
_DASHBOARDS = select(_DATASET.dataset_key, _DATASET.dataset_name).where(func.lower(_DATASET.kind) == "dashboard")


def with_downstream(connection: Connection, alerts: Sequence[Alert]) -> list[Alert]:
    """Return those that change: an incident's first anomaly gets all that is below, and a failure the dashboards."""
    found = []
    for alert in alerts:
        if alert.kind == model.VOLUME_ANOMALY and alert.is_root:
            datasets = walk(connection, [alert.subject_key], "downstream").datasets
            names = [dataset.name for dataset in datasets if dataset.key != alert.subject_key]
            found.append(alert._replace(affected_json=json.dumps(names) if names else None))
    kinds = (model.RUN_FAILURE, model.CHECK_FAILED)
    failed = [alert for alert in alerts if alert.kind in kinds and alert.subject_type == model.DATASET]
    below = _dashboards_below(connection, {alert.subject_key for alert in failed}) if failed else {}
    return found + [
        alert._replace(dashboards_json=json.dumps(sorted(below[alert.subject_key])))
        for alert in failed
        if alert.subject_key in below
    ]


def _dashboards_below(connection: Connection, keys: Collection[str]) -> dict[str, set[str]]:
    """Read the graph once, however many have failed, and climb it from each dashboard."""
    if not (dashboards := connection.execute(_DASHBOARDS).all()):
        return {}
    parents: dict[str, set[str]] = {}
    for edge in walk(connection, keys, "downstream").edges:
        parents.setdefault(edge.downstream_key, set()).add(edge.upstream_key)
    below: dict[str, set[str]] = {}
    for key, name in dashboards:
        above, frontier = {key}, {key}
        while frontier := {parent for one in frontier for parent in parents.get(one, ())} - above:
            above |= frontier
        for failed in (above - {key}).intersection(keys):
            below.setdefault(failed, set()).add(name)
    return below
