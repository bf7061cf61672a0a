"""Finds each SLA's misses from the facts, changing nothing."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime

from sqlalchemy.engine import Connection

from pipeledger.model.declarations import RUN_COMPLETION
from pipeledger.model.times import start_of
from pipeledger.rules.slas.compliance import Miss, join_misses, measured_from, misses_within
from pipeledger.rules.slas.freshness import Breach, Refresh, find_breaches, merge_breaches, to_the_second
from pipeledger.store.pipelines.declared_columns import decode_sla
from pipeledger.store.projects import load_projects
from pipeledger.store.slas.first_facts import first_facts
from pipeledger.store.slas.misses import misses_across
from pipeledger.store.slas.node_refreshes import node_subjects
from pipeledger.store.slas.part_refreshes import part_timelines, with_counted_parts
from pipeledger.store.slas.refreshes import RefreshTimeline, load_timelines, refreshes_since
from pipeledger.store.slas.subjects import DATASET, Subject, load_subjects
from pipeledger.store.slas.terms import SlaTerm, load_terms

_FACTS = ("runs", "nodes", "metrics", "control", "sla_history")


@dataclass(frozen=True)
class Arrears:
    """A subject whose stored history is missing or out of date from some day on."""

    first_day: date
    #: All of them, oldest first, each with its `measured_from`.
    terms: Sequence[SlaTerm]


def find_arrears(connection: Connection, keys: Collection[str]) -> dict[str, Arrears]:
    """Return the arrears of those subjects that have a term which is still being tallied."""
    terms = load_terms(connection, keys)
    projects = load_projects(connection, [(one.project, one.environment) for own in terms.values() for one in own])
    starts = first_facts(connection, [key for key, own in terms.items() if _may_reach_back(own[0])])
    found = {}
    for key, own in terms.items():
        days, measured = [], []
        for term in own:
            # Days whose facts cleanup has deleted keep their stored totals.
            kept_from = projects[term.project, term.environment].kept_from(*_FACTS)
            first_fact = starts.get(key) if term is own[0] else None
            start = term.measured_from
            if start is None or (term.is_outdated_from_its_start and start >= kept_from):
                start = measured_from(term.valid_from, first_fact, kept_from)
                days.append(min(start, term.measured_from or start).date())
            elif term.tally_from:
                # The day of the last tally had not ended then.
                days.append(max(min(term.tally_from, term.tallied_at.date()), start.date(), kept_from.date()))
            measured.append(replace(term, measured_from=start))
        if days:
            found[key] = Arrears(min(days), measured)
    return found


def by_first_day(arrears: Mapping[str, Arrears]) -> Iterator[tuple[datetime, dict[str, Sequence[SlaTerm]]]]:
    """Yield the start of each first day, with the terms of the subjects that are out of date from then."""
    groups: dict[date, dict[str, Sequence[SlaTerm]]] = defaultdict(dict)
    for key, one in arrears.items():
        groups[one.first_day][key] = one.terms
    return ((start_of(day), terms) for day, terms in groups.items())


def find_misses(
    connection: Connection, terms: Mapping[str, Sequence[SlaTerm]], since: datetime, now: datetime
) -> dict[str, list[Miss]]:
    """Return each subject's misses that last beyond `since`. What is stored of the time before is taken as true."""
    pieces: dict[str, list[Miss]] = {key: [] for key in terms}
    for key, miss in misses_across(connection, terms, since).items():
        pieces[key].append(miss._replace(ended_at=since))
    waiting = [term for own in terms.values() for term in reversed(own) if not term.valid_to or term.valid_to >= since]
    # A subject's terms are read in turn, oldest first, since their anchors may differ.
    while batch := {term.subject_key: term for term in waiting}:
        waiting = [term for term in waiting if batch[term.subject_key] is not term]
        for key, found in _misses_of_terms(connection, batch, since, now):
            pieces[key] += found
    return {key: join_misses(own) for key, own in pieces.items()}


def _may_reach_back(term: SlaTerm) -> bool:
    # A probe or a watermark has no past that is known.
    is_open_to_change = term.measured_from is None or term.is_outdated_from_its_start
    return is_open_to_change and decode_sla(term.sla_json).anchor == RUN_COMPLETION


def _misses_of_terms(
    connection: Connection, terms: Mapping[str, SlaTerm], since: datetime, now: datetime
) -> Iterator[tuple[str, list[Miss]]]:
    subjects = {key: _subject(term) for key, term in terms.items()}
    of_parts, nodes = _breaches_of_parts(connection, subjects, since, now), node_subjects(subjects)
    subjects |= {node.key: node for own in nodes.values() for node in own}
    later = refreshes_since(connection, subjects, since, now)
    timelines = {
        key: replace(timeline, refreshes=(*timeline.refreshes, *later[key]))
        for key, timeline in load_timelines(connection, subjects, since).items()
    }
    for key, term in terms.items():
        own = [(one, timelines[one.key]) for one in (subjects[key], *nodes.get(key, ()))]
        refreshes: Sequence[Refresh] = timelines[key].refreshes
        start, declared_at = max(since, term.start), to_the_second(term.valid_from)
        if start < declared_at:
            # With no refresh, the clock runs from the first fact, and starts again at the declaration as verdicts do.
            early = _breaches(own, term.start, now, ())
            yield key, misses_within(early, refreshes, start, min(declared_at, now))
        breaches = _breaches(own, term.sla_seen_at, now, of_parts.get(key, ()))
        end = to_the_second(term.valid_to) if term.valid_to and term.valid_to <= now else None
        yield key, misses_within(breaches, refreshes, max(start, declared_at), end) if declared_at <= now else []


def _breaches(
    timelines: Sequence[tuple[Subject, RefreshTimeline]], counts_from: datetime, now: datetime, more: Sequence[Breach]
) -> list[Breach]:
    found = list(more)
    for subject, timeline in timelines:
        assert subject.sla is not None
        start = counts_from if timeline.counts_from == subject.sla_seen_at else timeline.counts_from
        found += find_breaches(subject.sla, timeline.refreshes, start, now)
    return merge_breaches(found)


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


def _subject(term: SlaTerm) -> Subject:
    identity = term.subject_key, term.subject_type, term.subject, term.project, term.environment
    return Subject(*identity, sla_json=term.sla_json, sla_seen_at=term.sla_seen_at)
