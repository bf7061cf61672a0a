"""meta_mutes: periods in which the alerts of some subjects are not sent."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from uuid import uuid4

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.rules.incidents.model import OBSTACLES
from pipeledger.rules.slas.compliance import Span
from pipeledger.rules.slas.freshness import to_the_second
from pipeledger.store import tables
from pipeledger.store.records import read_records, select_for
from pipeledger.store.rows import delete_in, fetch, insert, save
from pipeledger.store.slas.subjects import SUBJECT_TABLES
from pipeledger.store.slas.terms import invalidate_history

EVERYTHING = "*"
_TABLE = tables.mutes
_IS_USERS = _TABLE.c.is_handover.is_(None)


@dataclass(frozen=True)
class Mute:
    #: A name, a dotted suffix of one, or either with * and ?.
    pattern: str
    starts_at: datetime
    ends_at: datetime
    reason: str | None = None
    #: Lateness in this time does not count against compliance.
    is_excused: bool = False
    #: None matches any.
    project: str | None = None
    environment: str | None = None

    def covers(self, name: str, project: str, environment: str) -> bool:
        name, pattern = f".{name.lower()}", self.pattern.lower()
        return (
            self.project in (None, project)
            and self.environment in (None, environment)
            and (name.endswith(f".{pattern}") or fnmatchcase(name, f"*.{pattern}"))
        )


def load_mutes(connection: Connection, since: datetime) -> list[Mute]:
    """Return the mutes that end after this time, in the order of their starts."""
    query = select_for(Mute, _TABLE).where(_TABLE.c.ends_at > since, _IS_USERS).order_by(_TABLE.c.starts_at)
    return read_records(connection, Mute, query)


def excused_spans(mutes: Iterable[Mute], name: str, project: str, environment: str) -> list[Span]:
    excuses = (mute for mute in mutes if mute.is_excused and mute.covers(name, project, environment))
    return [(to_the_second(mute.starts_at), to_the_second(mute.ends_at)) for mute in excuses]


def add_mute(connection: Connection, mute: Mute, now: datetime) -> None:
    insert(connection, _TABLE, [asdict(mute) | {"mute_id": str(uuid4()), "created_at": now}])
    if mute.is_excused and mute.starts_at < now:
        term = tables.sla_terms.c
        terms = connection.execute(select(term.subject_key, term.subject, term.project, term.environment))
        keys = {key for key, *subject in terms if mute.covers(*subject)}
        invalidate_history(connection, keys, mute.starts_at.date())


def count_covered(connection: Connection, mute: Mute) -> int:
    queries = (
        select(kind.declared.c[f"{kind.type}_name"], kind.declared.c.project, kind.declared.c.environment)
        for kind in SUBJECT_TABLES
    )
    alert = tables.alerts.c
    parts = select(alert.subject, alert.project, alert.environment).where(
        alert.kind.in_(OBSTACLES), alert.resolved_at.is_(None)
    )
    return sum(mute.covers(*row) for query in (*queries, parts) for row in connection.execute(query))


def end_mutes(connection: Connection, pattern: str | None, environment: str | None, now: datetime) -> int:
    """End the mutes with this pattern, or all, and cancel the planned ones. Return how many there were."""
    rows = {
        row["mute_id"]: row
        for row in fetch(connection, select(_TABLE).where(_TABLE.c.ends_at > now, _IS_USERS))
        if (pattern is None or row["pattern"].lower() == pattern.lower()) and environment in (None, row["environment"])
    }
    begun = [row | {"ends_at": now} for row in rows.values() if row["starts_at"] < now]
    save(connection, _TABLE, begun, rows)
    delete_in(connection, _TABLE.c.mute_id, [key for key, row in rows.items() if row["starts_at"] >= now])
    return len(rows)
