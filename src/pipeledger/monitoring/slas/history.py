"""Computes meta_sla_history from the facts, so that it is right even for days without a tick."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import partial

from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks
from pipeledger.model.times import start_of
from pipeledger.rules.slas.compliance import Lateness, lateness_by_day
from pipeledger.rules.slas.freshness import Breach, find_breaches, merge_breaches, to_the_second
from pipeledger.store.database import Store
from pipeledger.store.mutes import Mute, load_mutes
from pipeledger.store.projects import load_projects
from pipeledger.store.slas.node_refreshes import node_subjects
from pipeledger.store.slas.part_refreshes import part_timelines, with_counted_parts
from pipeledger.store.slas.refreshes import load_timelines, refreshes_since
from pipeledger.store.slas.subjects import DATASET, Subject, load_subjects
from pipeledger.store.slas.terms import SlaTerm, save_history, terms_since, terms_to_tally

# The rest wait for the next tick, longest waiting first.
_MAX_TERMS_PER_TICK = 500
_SUBJECTS_AT_ONCE = 50
_FACTS = ("runs", "nodes", "metrics", "control", "sla_history")


def update_history(store: Store, now: datetime) -> None:
    now = to_the_second(now)
    waiting = store.read(partial(terms_to_tally, today=now.date(), limit=_MAX_TERMS_PER_TICK))
    batches = chunks(dict.fromkeys(term.subject_key for term in waiting), _SUBJECTS_AT_ONCE)
    store.write_each((partial(_update, keys, now) for keys in batches), keys=None)


def _update(keys: Sequence[str], now: datetime, connection: Connection) -> None:
    # Read again under the locks, since a run that was recorded meanwhile may have outdated earlier days.
    terms = [term for term in terms_since(connection, keys, now) if term.tally_from]
    projects = load_projects(connection, [(term.project, term.environment) for term in terms])
    first_days: dict[str, date] = {}
    for term in terms:
        # Days whose facts cleanup has deleted keep their stored totals.
        kept_from = projects[term.project, term.environment].kept_from(*_FACTS)
        # The day of the last tally had not ended then.
        unfinished = min(term.tally_from or date.max, term.tallied_at.date())
        day = max(unfinished, term.valid_from.date(), kept_from.date())
        first_days[term.subject_key] = min(day, first_days.get(term.subject_key, day))
    for day in set(first_days.values()):
        _tally(connection, [key for key, first in first_days.items() if first == day], start_of(day), now)


def _tally(connection: Connection, keys: Sequence[str], since: datetime, now: datetime) -> None:
    terms = terms_since(connection, keys, since)
    found = _breaches(connection, terms, since, now)
    excuses = [mute for mute in load_mutes(connection, since) if mute.is_excused]
    days: dict[tuple[str, date], tuple[SlaTerm, date, Lateness]] = {}
    for term in terms:
        for day, lateness in _days(term, found[term.term_id], excuses, since, now).items():
            key = term.subject_key, day
            days[key] = term, day, days[key][2] + lateness if key in days else lateness
    done = [replace(term, tally_from=_next_to_tally(term, found[term.term_id], now), tallied_at=now) for term in terms]
    save_history(connection, done, days.values(), since.date())


def _breaches(
    connection: Connection, terms: Sequence[SlaTerm], since: datetime, now: datetime
) -> dict[str, list[Breach]]:
    """Return each term's breaches, by term id. A subject's terms are read in turn, since their anchors may differ."""
    found: dict[str, list[Breach]] = {}
    while batch := {term.subject_key: term for term in terms if term.term_id not in found}:
        subjects = {key: _subject(term) for key, term in batch.items()}
        parts = node_subjects(subjects)
        subjects |= {part.key: part for own in parts.values() for part in own}
        later, breaches = refreshes_since(connection, subjects, since, now), {}
        for key, timeline in load_timelines(connection, subjects, since).items():
            sla = subjects[key].sla
            assert sla is not None
            breaches[key] = find_breaches(sla, [*timeline.refreshes, *later[key]], timeline.counts_from, now)
        of_parts = _breaches_of_parts(connection, {key: subjects[key] for key in batch}, since, now)
        for key, term in batch.items():
            more = [*(breach for part in parts.get(key, ()) for breach in breaches[part.key]), *of_parts.get(key, ())]
            found[term.term_id] = merge_breaches([*breaches[key], *more]) if more else breaches[key]
    return found


def _breaches_of_parts(
    connection: Connection, subjects: Mapping[str, Subject], since: datetime, now: datetime
) -> dict[str, list[Breach]]:
    """Return the breaches of each dataset's parts as they are declared now, from when they first were."""
    declared = load_subjects(connection, [key for key, one in subjects.items() if one.type == DATASET])
    counted = with_counted_parts(
        {
            key: replace(one, sla_json=subjects[key].sla_json, sla_seen_at=subjects[key].sla_seen_at)
            for key, one in declared.items()
        }
    )
    found = {}
    for key, timelines in part_timelines(connection, counted, dict.fromkeys(counted, since), now).items():
        sla, start = counted[key].sla, to_the_second(counted[key].partitions_seen_at or since)
        assert sla is not None
        own = (
            breach for one in timelines.values() for breach in find_breaches(sla, one.refreshes, one.counts_from, now)
        )
        found[key] = [replace(one, due_at=max(start, one.due_at)) for one in own if (one.ended_at or now) > start]
    return found


def _days(
    term: SlaTerm, found: Sequence[Breach], excuses: Sequence[Mute], since: datetime, now: datetime
) -> Mapping[date, Lateness]:
    within = (max(since, to_the_second(term.valid_from)), min(now, to_the_second(term.valid_to or now)))
    if within[0] > within[1]:
        return {}
    ours = [mute for mute in excuses if mute.covers(term.subject, term.project, term.environment)]
    spans = [(to_the_second(mute.starts_at), to_the_second(mute.ends_at)) for mute in ours]
    return lateness_by_day(found, within, to_the_second(term.sla_seen_at), spans)


def _next_to_tally(term: SlaTerm, found: Sequence[Breach], now: datetime) -> date | None:
    if term.valid_to and to_the_second(term.valid_to) <= now:
        return None
    # Today's minutes go on growing while it is late.
    is_late = bool(found) and found[-1].ended_at is None
    return now.date() if is_late else now.date() + timedelta(days=1)


def _subject(term: SlaTerm) -> Subject:
    identity = term.subject_key, term.subject_type, term.subject, term.project, term.environment
    return Subject(*identity, sla_json=term.sla_json, sla_seen_at=term.sla_seen_at)
