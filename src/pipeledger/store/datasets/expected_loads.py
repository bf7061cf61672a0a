"""meta_expected_loads: the unusual volumes that somebody has called expected."""

from collections.abc import Collection

from sqlalchemy import select, true
from sqlalchemy.engine import Connection

from pipeledger.store import tables
from pipeledger.store.rows import delete_in, fetch_in, insert

_CHECK, _EXPECTED = tables.volume_checks.c, tables.expected_loads.c


def expect_anomalies(connection: Connection, anomaly_ids: Collection[str]) -> None:
    """Mark the loads of these volume anomalies as expected."""
    anomaly = tables.anomalies.c
    query = select(*(_CHECK[column.name] for column in _EXPECTED)).where(
        _CHECK.dataset_key == anomaly.dataset_key,
        _CHECK.observed_at == anomaly.observed_at,
        _CHECK.is_anomaly == true(),
    )
    rows = {row["load_id"]: row for row in fetch_in(connection, query, anomaly.anomaly_id, anomaly_ids)}
    delete_in(connection, _EXPECTED.load_id, rows)
    insert(connection, tables.expected_loads, list(rows.values()))
