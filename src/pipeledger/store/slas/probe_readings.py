"""meta_probes and meta_sla_readings: what probes have found."""

from collections.abc import Iterable
from datetime import datetime

from sqlalchemy import func, select
from sqlalchemy.engine import Connection

from pipeledger.model.ids import stable_id
from pipeledger.rules.slas.freshness import LastProbe, Refresh
from pipeledger.store import tables
from pipeledger.store.rows import fetch_by, fetch_in, save
from pipeledger.store.slas.subjects import Subject

_READINGS, _PROBES = tables.readings, tables.probes


def anchor_key(subject: Subject) -> str | None:
    """Identify a subject's probe, if it has one. Subjects that read the same rows of a column share it."""
    sla = subject.sla
    if sla is None or sla.probe is None:
        return None
    where = (sla.probe.connection, sla.probe.table, sla.probe.column, sla.probe.timezone or sla.timezone)
    return stable_id("probe", subject.project, subject.environment, *where, *filter(None, [sla.probe.filter]))


def load_last_probes(connection: Connection, keys: Iterable[str]) -> dict[str, LastProbe]:
    rows = fetch_by(connection, _PROBES.c.anchor_key, keys)
    return {
        key: LastProbe(row["started_at"], row["read_at"], row["error"], row["future_value"])
        for key, row in rows.items()
    }


def save_last_probes(connection: Connection, last_probes: dict[str, LastProbe]) -> None:
    rows = [vars(last_probe) | {"anchor_key": key} for key, last_probe in last_probes.items()]
    save(connection, _PROBES, rows, fetch_by(connection, _PROBES.c.anchor_key, last_probes))


def save_reading(connection: Connection, key: str, value: datetime, read_at: datetime) -> None:
    """Store the anchor's newest value. If it went back in time, the later values are deleted."""
    reading = _READINGS.c
    connection.execute(_READINGS.delete().where(reading.anchor_key == key, reading.newest_value >= value))
    row = {"anchor_key": key, "newest_value": value, "newest_until": read_at}
    connection.execute(_READINGS.insert(), row | {"reading_id": stable_id("reading", key, value)})


def last_readings(connection: Connection, keys: Iterable[str], until: datetime | None) -> dict[str, Refresh]:
    reading = _READINGS.c
    query = select(reading.anchor_key, func.max(reading.newest_value).label("at")).group_by(reading.anchor_key)
    if until:
        query = query.where(reading.newest_value <= until)
    newest = fetch_in(connection, query, reading.anchor_key, set(keys))
    ids = [stable_id("reading", row["anchor_key"], row["at"]) for row in newest]
    return {
        row["anchor_key"]: Refresh(row["newest_value"], newest_until=row["newest_until"])
        for row in fetch_by(connection, reading.reading_id, ids).values()
    }


def readings_between(
    connection: Connection, keys: Iterable[str], since: datetime, until: datetime | None
) -> dict[str, list[Refresh]]:
    reading = _READINGS.c
    query = select(_READINGS).where(reading.newest_value > since)
    if until:
        query = query.where(reading.newest_value <= until)
    found: dict[str, list[Refresh]] = {}
    for row in fetch_in(connection, query, reading.anchor_key, set(keys)):
        refresh = Refresh(row["newest_value"], newest_until=row["newest_until"])
        found.setdefault(row["anchor_key"], []).append(refresh)
    return found
