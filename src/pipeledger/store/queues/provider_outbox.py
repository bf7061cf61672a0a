"""meta_provider_outbox and meta_providers: each provider's queue, and the lease of its one reader."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from itertools import combinations
from typing import Any, Literal

from sqlalchemy import false, func, select, true
from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks
from pipeledger.model.ids import stable_id
from pipeledger.store.records import read_records, select_for
from pipeledger.store.rows import Row, fetch, fetch_by, fetch_in, insert, save
from pipeledger.store.tables.providers import provider_outbox as _OUTBOX
from pipeledger.store.tables.providers import providers as _STATE
from pipeledger.store.tables.providers import run_links as _LINKS

Kind = Literal["run_started", "attempt_finished", "run_finished", "log", "metric"]


@dataclass(frozen=True)
class Subscriber:
    project: str
    environment: str
    name: str

    @cached_property
    def key(self) -> str:
        return stable_id("provider", self.project, self.environment, self.name)

    @property
    def columns(self) -> Row:
        names = {"project": self.project, "environment": self.environment, "provider": self.name}
        return names | {"provider_key": self.key}


@dataclass(frozen=True)
class SignalProgress:
    """How far an entry has got with a provider that has several signals. Those in neither set are done."""

    waiting: frozenset[str]
    refused: frozenset[str] = frozenset()


@dataclass(frozen=True)
class OutboxEntry:
    """A record in a provider's queue."""

    record_id: str
    kind: Kind
    is_correction: bool
    supersedes: bool
    recorded_at: datetime
    fact_json: str
    waiting_signals: str | None = None
    refused_signals: str | None = None

    @property
    def progress(self) -> SignalProgress | None:
        if self.waiting_signals is None:
            return None
        return SignalProgress(_split(self.waiting_signals), _split(self.refused_signals or ""))


@dataclass(frozen=True)
class Throttle:
    """A backend's request to be left alone, which every process honours."""

    until: datetime
    reason: str


@dataclass
class DeliveryOutcome:
    """The outcome of delivering some entries, by record id."""

    delivered: list[str] = field(default_factory=list)
    #: Of a kind that the provider did not ask for.
    unwanted: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    set_aside: list[str] = field(default_factory=list)
    #: Entries that stay, though some of their signals may be done.
    unfinished: dict[str, SignalProgress] = field(default_factory=dict)
    #: By run id.
    links: dict[str, str] = field(default_factory=dict)
    #: By signal, which is "" for a provider that has none.
    throttles: dict[str, Throttle] = field(default_factory=dict)
    #: One signal is down, so what the others delivered is no recovery.
    is_still_failing: bool = False


@dataclass(frozen=True)
class ProviderStatus:
    """One provider's queue length, totals and last error."""

    provider: str
    waiting: int = 0
    oldest_waiting_at: datetime | None = None
    set_aside: int = 0
    delivered: int = 0
    dropped: int = 0
    last_delivered_at: datetime | None = None
    failing_since: datetime | None = None
    last_error: str | None = None
    #: None until a process has loaded it.
    is_durable: bool | None = None


def append(connection: Connection, entries: Iterable[tuple[Subscriber, OutboxEntry]]) -> None:
    # Writers of one pipeline take turns, so its records are in order. Those of others may tie.
    last = connection.execute(select(func.max(_OUTBOX.c.position))).scalar() or 0
    rows = [
        subscriber.columns | vars(entry) | {"position": position, "is_set_aside": False}
        for position, (subscriber, entry) in enumerate(entries, last + 1)
    ]
    insert(connection, _OUTBOX, rows)


def has_waiting(connection: Connection, subscriber: Subscriber) -> bool:
    return connection.execute(_queue(subscriber, _OUTBOX.c.record_id).limit(1)).first() is not None


def oldest(
    connection: Connection, subscriber: Subscriber, count: int, paused: Collection[str] = ()
) -> list[OutboxEntry]:
    """Return the first entries of the queue, except those that wait only for `paused` signals."""
    query = select_for(OutboxEntry, _OUTBOX).where(*_is_queued(subscriber))
    if paused:
        subsets = [_joined(subset) for size in range(len(paused)) for subset in combinations(paused, size + 1)]
        query = query.where(_OUTBOX.c.waiting_signals.is_(None) | _OUTBOX.c.waiting_signals.not_in(subsets))
    return read_records(connection, OutboxEntry, query.order_by(_OUTBOX.c.position).limit(count))


def lease(connection: Connection, subscriber: Subscriber, token: str, now: datetime, until: datetime) -> bool:
    """Take or renew the lease on this queue. Return False while another process holds it."""
    stored = fetch_by(connection, _STATE.c.provider_key, [subscriber.key])
    row = stored.get(subscriber.key) or subscriber.columns | {"delivered": 0, "dropped": 0}
    if row.get("lease_token") not in (None, token) and row["leased_until"] > now:
        return False
    save(connection, _STATE, [row | {"lease_token": token, "leased_until": until}], stored)
    return True


def release(connection: Connection, subscriber: Subscriber, token: str) -> None:
    held = _state_of(subscriber).where(_STATE.c.lease_token == token)
    connection.execute(held.values(lease_token=None, leased_until=None))


def settle(connection: Connection, subscriber: Subscriber, progress: DeliveryOutcome, now: datetime) -> None:
    delivered, dropped, _ = (
        _delete(connection, subscriber, ids) for ids in (progress.delivered, progress.dropped, progress.unwanted)
    )
    _update(connection, subscriber, progress.set_aside, is_set_aside=True)
    for signals in set(progress.unfinished.values()):
        ids = [record_id for record_id, own in progress.unfinished.items() if own == signals]
        waiting, refused = _joined(signals.waiting), _joined(signals.refused)
        _update(connection, subscriber, ids, waiting_signals=waiting, refused_signals=refused)
    counts = {"delivered": _STATE.c.delivered + delivered, "dropped": _STATE.c.dropped + dropped}
    recovery: Row = {"last_delivered_at": now} if progress.delivered else {}
    if progress.delivered and not progress.is_still_failing:
        recovery["failing_since"] = None
    connection.execute(_state_of(subscriber).values(**counts, **recovery))
    _save_links(connection, subscriber, progress.links)
    if progress.throttles:
        throttles = throttles_of(connection, subscriber) | progress.throttles
        plain = {signal: (one.until.isoformat(), one.reason) for signal, one in throttles.items()}
        connection.execute(_state_of(subscriber).values(throttles_json=json.dumps(plain)))


def throttles_of(connection: Connection, subscriber: Subscriber) -> dict[str, Throttle]:
    text = connection.execute(select(_STATE.c.throttles_json).where(_STATE.c.provider_key == subscriber.key)).scalar()
    stored = json.loads(text or "{}")
    return {signal: Throttle(datetime.fromisoformat(until), reason) for signal, (until, reason) in stored.items()}


def mark_failing(
    connection: Connection, subscriber: Subscriber, message: str, is_durable: bool | None, now: datetime
) -> None:
    failing = _state_of(subscriber)
    connection.execute(failing.where(_STATE.c.failing_since.is_(None)).values(failing_since=now))
    connection.execute(failing.values(last_error=message, is_durable=is_durable))


def trim(connection: Connection, subscriber: Subscriber, limit: int, *, keep_newest: bool) -> int:
    """Drop the entries over the limit, and return how many there were."""
    position = _OUTBOX.c.position
    in_order = _queue(subscriber, position).order_by(position.desc() if keep_newest else position)
    first_over = connection.execute(in_order.offset(limit).limit(1)).scalar()
    if first_over is None:
        return 0
    over = position <= first_over if keep_newest else position >= first_over
    count = connection.execute(_OUTBOX.delete().where(*_is_queued(subscriber), over)).rowcount
    connection.execute(_state_of(subscriber).values(dropped=_STATE.c.dropped + count))
    return count


def requeue(connection: Connection, subscriber: Subscriber) -> int:
    """Put the entries that were set aside back in the queue."""
    matching = (_OUTBOX.c.provider_key == subscriber.key) & (_OUTBOX.c.is_set_aside == true())
    return connection.execute(_OUTBOX.update().where(matching).values(is_set_aside=False)).rowcount


def discard(connection: Connection, subscriber: Subscriber) -> int:
    count = connection.execute(_OUTBOX.delete().where(_OUTBOX.c.provider_key == subscriber.key)).rowcount
    connection.execute(_state_of(subscriber).values(dropped=_STATE.c.dropped + count, failing_since=None))
    return count


def provider_statuses(
    connection: Connection, project: str, environment: str, names: Collection[str]
) -> list[ProviderStatus]:
    """Return the named providers, and any other of the project for which records wait."""
    queued = select(_OUTBOX.c.provider_key).where(_OUTBOX.c.project == project, _OUTBOX.c.environment == environment)
    totals = queued.add_columns(
        _OUTBOX.c.is_set_aside,
        func.count().label("count"),
        func.min(_OUTBOX.c.recorded_at).label("since"),
        func.min(_OUTBOX.c.provider).label("provider"),
    ).group_by(_OUTBOX.c.provider_key, _OUTBOX.c.is_set_aside)
    found: dict[str, Row] = {name: {} for name in names}
    for row in fetch(connection, totals):
        waiting = {"waiting": row["count"], "oldest_waiting_at": row["since"]}
        found.setdefault(row["provider"], {}).update({"set_aside": row["count"]} if row["is_set_aside"] else waiting)
    keys = [Subscriber(project, environment, name).key for name in found]
    for row in fetch_by(connection, _STATE.c.provider_key, keys).values():
        found[row["provider"]] |= {name: row[name] for name in row.keys() & ProviderStatus.__dataclass_fields__}
    return [replace(ProviderStatus(name), **values) for name, values in found.items()]


def failing_durable_providers(connection: Connection, subscribers: Iterable[Subscriber]) -> dict[str, Row]:
    query = select(_STATE).where(_STATE.c.failing_since.is_not(None), _STATE.c.is_durable == true())
    rows = fetch_in(connection, query, _STATE.c.provider_key, [subscriber.key for subscriber in subscribers])
    return {row["provider_key"]: row for row in rows}


def links_of(connection: Connection, run_id: str) -> list[tuple[str, str]]:
    """Return (provider, URL) for each link that is kept with a run."""
    query = select(_LINKS.c.provider, _LINKS.c.url).where(_LINKS.c.run_id == run_id)
    return sorted((row["provider"], row["url"]) for row in fetch(connection, query))


def _save_links(connection: Connection, subscriber: Subscriber, links: Mapping[str, str]) -> None:
    own = select(_LINKS).where(_LINKS.c.provider_key == subscriber.key)
    stored = {(row["run_id"], subscriber.key): row for row in fetch_in(connection, own, _LINKS.c.run_id, links)}
    provider = {"provider_key": subscriber.key, "provider": subscriber.name}
    save(connection, _LINKS, [provider | {"run_id": run_id, "url": url} for run_id, url in links.items()], stored)


def _delete(connection: Connection, subscriber: Subscriber, record_ids: Sequence[str]) -> int:
    own = _OUTBOX.delete().where(_OUTBOX.c.provider_key == subscriber.key)
    return sum(connection.execute(own.where(_OUTBOX.c.record_id.in_(chunk))).rowcount for chunk in chunks(record_ids))


def _update(connection: Connection, subscriber: Subscriber, record_ids: Sequence[str], **values: Any) -> None:
    own = _OUTBOX.update().where(_OUTBOX.c.provider_key == subscriber.key).values(**values)
    for chunk in chunks(record_ids):
        connection.execute(own.where(_OUTBOX.c.record_id.in_(chunk)))


def _joined(signals: Iterable[str]) -> str:
    return ",".join(sorted(signals))


def _split(signals: str) -> frozenset[str]:
    return frozenset(filter(None, signals.split(",")))


def _is_queued(subscriber: Subscriber) -> tuple[Any, ...]:
    return _OUTBOX.c.provider_key == subscriber.key, _OUTBOX.c.is_set_aside == false()


def _queue(subscriber: Subscriber, *columns: Any) -> Any:
    return select(*columns).where(*_is_queued(subscriber))


def _state_of(subscriber: Subscriber) -> Any:
    return _STATE.update().where(_STATE.c.provider_key == subscriber.key)
