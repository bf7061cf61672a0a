"""When ticks last ran and sources last reported, and how far each source has read."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model.ids import SourceId
from pipeledger.rules.slas.outage_grace import Outage
from pipeledger.store import tables
from pipeledger.store.clock import save_active_days
from pipeledger.store.rows import fetch, fetch_by, save


@dataclass(frozen=True)
class LastTick:
    at: datetime
    outage: Outage | None


def last_tick(connection: Connection) -> LastTick | None:
    row = fetch_by(connection, tables.ticks.c.id, [1]).get(1)
    if row is None:
        return None
    outage = Outage(row["outage_began_at"], row["outage_ended_at"]) if row["outage_ended_at"] else None
    return LastTick(row["last_tick_at"], outage)


def save_tick(connection: Connection, tick: LastTick) -> None:
    row = {
        "id": 1,
        "last_tick_at": tick.at,
        "outage_began_at": tick.outage.began_at if tick.outage else None,
        "outage_ended_at": tick.outage.ended_at if tick.outage else None,
    }
    stored = fetch_by(connection, tables.ticks.c.id, [1])
    save(connection, tables.ticks, [row], stored)
    before = [one["last_tick_at"].date() for one in stored.values()]
    if before != [tick.at.date()]:
        save_active_days(connection, dict.fromkeys([*before, tick.at.date()], False))


def sources_seen(connection: Connection) -> dict[SourceId, datetime]:
    rows = fetch(connection, select(tables.sources))
    return {SourceId(row["project"], row["environment"], row["source"]): row["seen_at"] for row in rows}


def read_cursor(connection: Connection, source: SourceId) -> str | None:
    row = fetch_by(connection, tables.sources.c.source_key, [source.key]).get(source.key)
    return row["cursor_json"] if row else None


def check_in(connection: Connection, source: SourceId, cursor: str | None, now: datetime) -> None:
    row = {"source_key": source.key, "seen_at": now, "cursor_json": cursor} | vars(source)
    save(connection, tables.sources, [row], fetch_by(connection, tables.sources.c.source_key, [source.key]))
