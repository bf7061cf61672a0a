"""meta_openlineage_names: the namespace whose job has the pipeline of each plain name.

The earliest event decides, so that the order of an import does not. Once people may rely on a name, or its runs
cannot all be derived again, it stays where it is.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import bindparam, select
from sqlalchemy.engine import Connection

from pipeledger.model.events import JobDeclared, LineageReported
from pipeledger.model.ids import PipelineId
from pipeledger.rules.openlineage.namespaces import Bid, bid_of
from pipeledger.store import tables
from pipeledger.store.rows import Row, fetch, fetch_by, save

_OPEN_FOR = timedelta(days=1)
_MOST_MOVED = 1_000
_TABLE, _ENTRIES = tables.openlineage_names, tables.openlineage_runs
_USERS = select(_ENTRIES).where(_ENTRIES.c.name_key == bindparam("name_key")).limit(_MOST_MOVED + 1)


class JobNames:
    """The holders of names before a batch, and after it."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._before: dict[str, str | None] = {}
        self._after: dict[str, str] = {}
        #: The stored entries whose pipeline has a name that changed hands.
        self.moved: list[Row] = []

    def before(self, plain: PipelineId) -> str | None:
        if plain.key not in self._before:
            row = fetch_by(self._connection, _TABLE.c.name_key, [plain.key]).get(plain.key)
            self._before[plain.key] = row["job_namespace"] if row else None
        return self._before[plain.key]

    def after(self, plain: PipelineId) -> str | None:
        return self._after.get(plain.key) or self.before(plain)

    def award(self, events: Sequence[LineageReported | JobDeclared], now: datetime) -> None:
        """Store the holders of the names that these events use."""
        bids = dict(sorted(filter(None, map(bid_of, events)), key=lambda pair: pair[1], reverse=True))
        # Job events are not kept, so their edges could not be moved.
        settled = {event.pipeline for event in events if isinstance(event, JobDeclared)}
        stored, rows = fetch_by(self._connection, _TABLE.c.name_key, [plain.key for plain in bids]), []
        for plain, bid in bids.items():
            held = stored.get(plain.key)
            row = self._contested(held, bid, now) if held else _new_row(plain, bid, now)
            rows.append(row | {"open_until": None} if plain in settled else row)
            self._before[plain.key] = held["job_namespace"] if held else None
            self._after[plain.key] = row["job_namespace"]
        save(self._connection, _TABLE, rows, stored)

    def _contested(self, held: Row, bid: Bid, now: datetime) -> Row:
        is_open = held["open_until"] is not None and now < held["open_until"]
        if not is_open or Bid(held["bid_rank"], held["first_at"], held["job_namespace"]) <= bid:
            return held
        if bid.namespace != held["job_namespace"]:
            entries = fetch(self._connection, _USERS, name_key=held["name_key"])
            if len(entries) > _MOST_MOVED:
                return held | {"open_until": None}
            self.moved += entries
        return held | _bid_columns(bid)


def _new_row(plain: PipelineId, bid: Bid, now: datetime) -> Row:
    scope = {"project": plain.project, "environment": plain.environment}
    return scope | _bid_columns(bid) | {"name_key": plain.key, "open_until": now + _OPEN_FOR}


def _bid_columns(bid: Bid) -> Row:
    return {"bid_rank": bid.rank, "first_at": bid.at, "job_namespace": bid.namespace}
