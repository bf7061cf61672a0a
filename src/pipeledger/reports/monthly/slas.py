"""SLAs met and missed: in all, by team and by subject, and each miss."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from sqlalchemy import null, select

from pipeledger.model.formatting import counted
from pipeledger.reports.compliance.reading import Limits, read_compliance
from pipeledger.reports.compliance.records import SlaRecord
from pipeledger.reports.monthly.causes import explain_misses
from pipeledger.reports.monthly.model import Named, SlaFigures, SlaMiss, SubjectSla, TeamSlas
from pipeledger.reports.monthly.scope import ReportScope, all_owners, by_name
from pipeledger.rules.slas.freshness import to_the_second
from pipeledger.rules.slas.scores import Charge, Score, Tenure
from pipeledger.rules.slas.wording import in_words
from pipeledger.store import tables
from pipeledger.store.pipelines.declared_columns import decode_sla
from pipeledger.store.records import read_tuples_in

_MOST_AFRESH = 100
# Of each team's missed SLAs, where lists are cut.
_LEAST_NAMED = 5


class _Result(NamedTuple):
    """A score, in the figures that add up."""

    subjects: int
    subjects_missed: int
    days: int
    days_missed: int
    days_before_declared: int
    misses: int
    seconds: float
    excused_seconds: float
    record: SlaRecord
    charges: Sequence[Charge]


@dataclass(frozen=True)
class SlaPart:
    slas: TeamSlas
    slas_by_team: list[TeamSlas]
    slas_by_subject: list[SubjectSla]
    misses: list[SlaMiss]


def read_slas(scope: ReportScope) -> SlaPart:
    most_named = scope.limit and max(_LEAST_NAMED, scope.limit)
    limits = Limits(_MOST_AFRESH, most_named or 0) if scope.is_quick else None
    found = read_compliance(scope.connection, scope.within, scope.window, scope.now, limits)
    if found.behind:
        scope.notes.append(
            f"The history of {counted(found.behind, 'SLA')} is still being worked out, so misses may be lacking. "
            "The next ticks complete it. The downloads are complete already."
        )
    results = [_result(record, record.score(scope.window)) for record in found.records]
    by_team = _by_team(scope, results)
    missed = {team: _longest_first(own)[:most_named] for team, own in by_team.items()}
    worst = _longest_first(results)
    listed = worst if scope.limit else [*worst, *(one for one in results if not one.subjects_missed)]
    total = _team(None, results, [])
    subjects = scope.cut("slas_by_subject", listed, total.slas_missed if scope.limit else None)
    charges = [(one.record, charge) for one in results if one.record.key for charge in one.charges]
    charges.sort(key=lambda pair: (pair[1].excused_seconds - pair[1].seconds, pair[0].name, pair[0].key))
    charges = scope.cut("misses", charges, sum(one.subjects * len(one.charges) for one in results))

    shown = [*(one.record for own in (subjects, *missed.values()) for one in own), *(record for record, _ in charges)]
    names, labels = _describe(scope, shown)
    teams = [_team(team, own, [names[one.record.key] for one in missed[team]]) for team, own in by_team.items()]
    teams.sort(key=lambda one: (-one.slas_missed, one.excused_minutes - one.minutes_late, by_name(one.owner)))
    rows = [
        SubjectSla(
            **vars(names[one.record.key]),
            **vars(_figures([one])),
            owner=_owners(one.record.tenures),
            sla=labels[one.record.tenures[-1].term_id],
            met=not one.subjects_missed,
        )
        for one in subjects
    ]
    rows.sort(key=lambda one: (one.met, one.excused_minutes - one.minutes_late, one.subject, one.subject_key))
    misses = list(_misses(scope, charges, names, labels))
    return SlaPart(total, scope.cut("slas_by_team", teams), rows, misses)


def _result(record: SlaRecord, score: Score) -> _Result:
    size, (days, early, missed, charges) = record.subjects, score
    misses, seconds, excused = 0, 0.0, 0.0
    for charge in charges:
        misses += not charge.is_excused
        seconds += charge.seconds
        excused += charge.excused_seconds
    counts = size * days.bit_count(), size * missed.bit_count(), size * early.bit_count()
    return _Result(size, size * (missed > 0), *counts, size * misses, size * seconds, excused, record, charges)


def _by_team(scope: ReportScope, results: Iterable[_Result]) -> dict[str | None, list[_Result]]:
    """List each subject under its owners, for the time in which it was theirs."""
    found, teams_of = defaultdict(list), cache(scope.teams)
    for result in results:
        record = result.record
        if len(record.tenures) == 1:
            for team in teams_of(record.tenures[0].owner):
                found[team].append(result)
            continue
        for team in {team for tenure in record.tenures for team in teams_of(tenure.owner)}:
            tenures = [tenure for tenure in record.tenures if team in teams_of(tenure.owner)]
            found[team].append(_result(record, record.score(scope.window, tenures)))
    return found


def _longest_first(results: Iterable[_Result]) -> list[_Result]:
    missed = [one for one in results if one.subjects_missed and one.record.key]
    return sorted(missed, key=lambda one: (one.excused_seconds - one.seconds, one.record.name, one.record.key))


def _figures(results: Collection[_Result]) -> SlaFigures:
    columns = list(zip(*results, strict=True))[2:8] or [()] * 6
    days, missed, early, misses, seconds, excused = map(sum, columns)
    rate = (days - missed) / days if days else None
    return SlaFigures(days, days - missed, early, rate, misses, _minutes(seconds), _minutes(excused))


def _team(owner: str | None, results: Collection[_Result], missed: list[Named]) -> TeamSlas:
    counts = sum(one.subjects for one in results), sum(one.subjects_missed for one in results)
    return TeamSlas(**vars(_figures(results)), owner=owner, slas=counts[0], slas_missed=counts[1], missed=missed)


def _describe(scope: ReportScope, records: Sequence[SlaRecord]) -> tuple[dict[str | None, Named], dict[str, str]]:
    """Return the name of each subject, and the SLA of each term in words."""
    term = tables.sla_terms.c
    subject = term.subject_key, term.subject_type, term.subject, term.project, term.environment, null()
    ids = {tenure.term_id for record in records for tenure in record.tenures}
    rows = read_tuples_in(scope.connection, select(term.term_id, term.sla_json, *subject), term.term_id, ids)
    # A dataset that has been merged into another is known only to its terms.
    names: dict[str | None, Named] = {row[2]: Named(*row[2:]) for row in rows}
    names.update(scope.names(row[2] for row in rows).items())
    label = cache(lambda sla_json: in_words(decode_sla(sla_json).label))
    return names, {term_id: label(sla_json) for term_id, sla_json, *_ in rows}


def _misses(
    scope: ReportScope,
    charges: Sequence[tuple[SlaRecord, Charge]],
    names: Mapping[str | None, Named],
    labels: Mapping[str, str],
) -> Iterator[SlaMiss]:
    causes = explain_misses(scope, [(names[record.key], charge.miss) for record, charge in charges])
    for (record, (miss, tenures, seconds, excused)), (cause, incident) in zip(charges, causes, strict=True):
        length = (miss.ended_at or to_the_second(scope.now)) - miss.began_at
        yield SlaMiss(
            **vars(names[record.key]),
            owner=_owners(tenures),
            sla=labels[tenures[0].term_id],
            began_at=miss.began_at,
            ended_at=miss.ended_at,
            minutes=_minutes(length.total_seconds()),
            minutes_late=_minutes(seconds),
            excused_minutes=_minutes(excused),
            before_declared=max(miss.began_at, tenures[0].start) < to_the_second(tenures[0].declared_at),
            cause_kind=cause.kind,
            cause=cause.text,
            incident=incident,
            run_id=cause.run.run_id if cause.run and cause.run.ended_at else None,
        )


def _owners(tenures: Iterable[Tenure]) -> str | None:
    return all_owners(tenure.owner for tenure in tenures)


def _minutes(seconds: float) -> float:
    return round(seconds) / 60
