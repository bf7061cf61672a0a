"""Stores each SLA's misses and days. They come from the facts, so they are right even for days without a tick."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import partial
from itertools import islice

from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks_by_size
from pipeledger.monitoring.slas.misses import by_first_day, find_arrears, find_misses
from pipeledger.rules.slas.compliance import Lateness, Miss, lateness_by_day
from pipeledger.rules.slas.freshness import to_the_second
from pipeledger.store.database import Store
from pipeledger.store.mutes import Mute, excused_spans, load_mutes
from pipeledger.store.slas.misses import save_misses
from pipeledger.store.slas.terms import SlaTerm, save_history, terms_to_tally

# The rest wait for the next tick, longest waiting first.
_MAX_TERMS_PER_TICK, _MAX_BATCHES_PER_TICK = 500, 30
# A batch holds every lock. It has this many subjects, or fewer that have this many days to tally between them.
_SUBJECTS_AT_ONCE, _DAYS_AT_ONCE = 50, 1_500


def update_history(store: Store, now: datetime) -> None:
    now = to_the_second(now)
    batches = store.read(partial(_plan, now))
    store.write_each((partial(_update, keys, now) for keys in batches), keys=None)


def _plan(now: datetime, connection: Connection) -> list[list[str]]:
    waiting = terms_to_tally(connection, now.date(), _MAX_TERMS_PER_TICK)
    least = _DAYS_AT_ONCE // _SUBJECTS_AT_ONCE
    recent = now.date() - timedelta(least)
    far_behind = {one.subject_key for one in waiting if not one.measured_from or (one.tally_from or recent) < recent}
    days = {key: (now.date() - one.first_day).days for key, one in find_arrears(connection, far_behind).items()}
    keys = dict.fromkeys(term.subject_key for term in waiting)
    batches = chunks_by_size(keys, lambda key: max(least, days.get(key, 0)), _DAYS_AT_ONCE)
    return list(islice(batches, _MAX_BATCHES_PER_TICK))


def _update(keys: Sequence[str], now: datetime, connection: Connection) -> None:
    # Read again under the locks, since a run that was recorded meanwhile may have outdated earlier days.
    for since, terms in by_first_day(find_arrears(connection, keys)):
        misses, mutes = find_misses(connection, terms, since, now), load_mutes(connection, since)
        days = [day for key, own in terms.items() for day in _days(own, misses[key], mutes, since, now)]
        done = [
            replace(term, tally_from=_next_to_tally(term, misses[key], now), tallied_at=now)
            for key, own in terms.items()
            for term in own
        ]
        save_history(connection, done, days, since.date())
        save_misses(connection, {own[-1]: misses[key] for key, own in terms.items()}, since)


def _days(
    terms: Sequence[SlaTerm], misses: Sequence[Miss], mutes: Sequence[Mute], since: datetime, now: datetime
) -> Iterator[tuple[SlaTerm, date, Lateness]]:
    """Yield each of a subject's days, with the term that was last in force on it."""
    days: dict[date, tuple[SlaTerm, Lateness]] = {}
    for term in terms:
        for day, lateness in _days_of_term(term, misses, mutes, since, now).items():
            days[day] = term, days[day][1] + lateness if day in days else lateness
    return ((term, day, lateness) for day, (term, lateness) in days.items())


def _days_of_term(
    term: SlaTerm, misses: Sequence[Miss], mutes: Sequence[Mute], since: datetime, now: datetime
) -> Mapping[date, Lateness]:
    within = max(since, term.start), min(now, to_the_second(term.valid_to or now))
    if within[0] > within[1]:
        return {}
    # One that begins as a term ends is the next term's.
    own = [miss for miss in misses if not term.valid_to or miss.began_at < within[1]]
    return lateness_by_day(own, within, excused_spans(mutes, term.subject, term.project, term.environment))


def _next_to_tally(term: SlaTerm, misses: Sequence[Miss], now: datetime) -> date | None:
    if term.valid_to and to_the_second(term.valid_to) <= now:
        return None
    # Today's minutes go on growing while it is late.
    is_late = bool(misses) and misses[-1].ended_at is None
    return now.date() if is_late else now.date() + timedelta(days=1)
