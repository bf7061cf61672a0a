"""A review of the alerts: read a snapshot, detect, group and notify, and store the difference in short transactions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from uuid import uuid4

from sqlalchemy.engine import Connection
from sqlalchemy.exc import IntegrityError

from pipeledger.config.settings import Settings
from pipeledger.model.ids import stable_id
from pipeledger.model.times import utc_now
from pipeledger.monitoring.alerts.destinations import Routes, load_router, page_url
from pipeledger.monitoring.causes.diagnosis import Surroundings
from pipeledger.monitoring.causes.faults import load_faults
from pipeledger.monitoring.incidents.assessment import Occasion, assess
from pipeledger.monitoring.incidents.audit_gaps import failing_providers
from pipeledger.monitoring.incidents.early_warning import due_for_forecast, forecast
from pipeledger.monitoring.incidents.repairs import with_repairs
from pipeledger.rules.incidents.detection import detect_faults, outdated_rows
from pipeledger.rules.incidents.facts import Faults
from pipeledger.rules.incidents.model import RUN_TOO_LONG, Finding
from pipeledger.rules.incidents.notification import notify
from pipeledger.rules.slas.freshness import BREACHED, to_the_second
from pipeledger.store.database import LONG_READ_SECONDS, Store, Work
from pipeledger.store.incidents import reviews
from pipeledger.store.incidents.adoption import adoption_changes
from pipeledger.store.incidents.board import load_board
from pipeledger.store.incidents.changes import Change, batches_of, review_changes
from pipeledger.store.incidents.data_faults import update_checks
from pipeledger.store.incidents.failures import close_asset_failures
from pipeledger.store.incidents.outbox import load_outbox
from pipeledger.store.incidents.reviews import LastReview, OvertakenError
from pipeledger.store.slas.verdicts import forecast_updates, unmet_states

# With this much wrong, a tick that finds the same things wrong as the last repeats the review only this often.
_STORM_SIZE, _STORM_INTERVAL = 500, timedelta(minutes=5)
_TRIES = 5


@dataclass(frozen=True)
class ReviewCounts:
    breached: int = 0
    opened: int = 0
    resolved: int = 0


@dataclass(frozen=True)
class _Plan:
    generation: int
    counts: ReviewCounts = ReviewCounts()
    changes: Iterable[Change] = ()
    #: Writes that are right whoever else has reviewed meanwhile.
    before: Sequence[Work] = ()
    after: Sequence[Work] = ()
    record: LastReview | None = None
    #: It only prepares the store, and the review itself has yet to run.
    is_adoption: bool = False


def review_alerts(store: Store, settings: Settings, routes: Routes, occasion: Occasion) -> ReviewCounts:
    """Bring the alerts, incidents and outbox up to date. One that other reviews keep overtaking leaves it to them."""
    counts = ReviewCounts()
    for _ in range(_TRIES):
        plan = store.read(partial(_plan, store, settings, routes, occasion), deadline=LONG_READ_SECONDS)
        try:
            _commit(store, plan)
        except OvertakenError:
            counts = ReviewCounts(plan.counts.breached)
            continue
        if not plan.is_adoption:
            return plan.counts
    return counts


def has_new_faults(connection: Connection, settings: Settings, routes: Routes, now: datetime) -> bool:
    """Tell whether a failure, a check or an obstacle has begun, changed or ended since this config's last review."""
    last = reviews.last_review(connection, _reviewer_key(settings, routes))
    findings = detect_faults(load_faults(connection, now, skip_timed=True), now)
    return _faults_digest(findings) != (last.faults_digest if last else _faults_digest([]))


def _plan(store: Store, settings: Settings, routes: Routes, occasion: Occasion, connection: Connection) -> _Plan:
    now, clock, generation = occasion.now, utc_now(), reviews.current_generation(connection)
    router, router_digest = load_router(connection, settings, routes, now)
    if adoptions := adoption_changes(connection, router, clock):
        return _Plan(generation, changes=adoptions, is_adoption=True)
    faults = load_faults(connection, now, failing_providers(connection, settings))
    findings = detect_faults(faults, now, hold=occasion.holds_lateness)
    record = LastReview(_reviewer_key(settings, routes), generation, now, _faults_digest(findings))

    def digest(states: Sequence[tuple[str, str, int]]) -> str:
        problems = sorted(key for key, one in (occasion.judged or {}).items() if one.problem)
        gaps = sorted(subject.key for subject, _ in faults.gaps)
        wrong = record.faults_digest, len(findings), problems, states, gaps
        return stable_id(*wrong, router_digest, occasion.is_waiting)

    if occasion.judged is not None and len(states := unmet_states(connection, now)) + len(findings) >= _STORM_SIZE:
        last = reviews.last_review(connection, record.reviewer_key)
        is_recent = last and last.reviewed_at and last.reviewed_at <= now < last.reviewed_at + _STORM_INTERVAL
        if last and is_recent and (last.generation, last.digest) == (generation, digest(states)):
            forecasts = forecast(connection, Surroundings(connection, now), due_for_forecast(connection, now), (), now)
            if all(before.state == after.state for before, after in forecasts):
                breached = sum(state == BREACHED for _, state, _ in states)
                return _Plan(generation, ReviewCounts(breached), before=forecast_updates(forecasts))

    before = load_board(connection, now)
    found = assess(connection, settings, before, findings, occasion)
    told = notify(found.board, found.wrong, load_outbox(connection, clock), router, now, lambda: str(uuid4()))
    unmet = [one for one in found.verdicts.values() if one.state != "MET"]
    if occasion.judged is not None:
        states = sorted((one.key, one.state, int(to_the_second(one.due_at).timestamp())) for one in unmet)
        record = replace(record, digest=digest(states))
    ended = sum(1 for key, one in before.alerts.items() if not one.outcome and found.board.alerts[key].outcome)
    counts = ReviewCounts(
        sum(one.state == BREACHED for one in unmet), len(found.board.alerts) - len(before.alerts), ended
    )

    def changes() -> Iterator[Change]:
        # This runs after the snapshot is released, so a plan that fails or is slow cannot take the review with it.
        repaired = with_repairs(store, told, found.board, now)
        yield from review_changes(before, found.board, found.spent, repaired, clock, partial(page_url, settings))

    return _Plan(generation, counts, changes(), found.verdict_updates, list(_tidying(faults, min(now, clock))), record)


def _commit(store: Store, plan: _Plan) -> None:
    store.write_each(plan.before)
    generation = plan.generation

    def turns() -> Iterator[Work]:
        nonlocal generation
        for batch in batches_of(iter(plan.changes)):
            yield partial(reviews.in_turn, generation, batch.write)
            generation += 1

    try:
        store.write_each(turns())
    except IntegrityError:
        # A recorder that renames a dataset, or a ticker of the first release, has taken an alert's key meanwhile.
        raise OvertakenError from None
    store.write_each(plan.after)
    if plan.record:
        store.write(
            partial(reviews.save_review, replace(plan.record, generation=generation)), [plan.record.reviewer_key]
        )


def _tidying(faults: Faults, now: datetime) -> Iterator[Work]:
    """Yield the work that keeps later reviews from reading failures and checks that no longer matter."""
    if failures := outdated_rows((one for one in faults.failures if (one.fixed_at or now) <= now), now):
        yield lambda connection: close_asset_failures(connection, failures)
    if checks := outdated_rows((one for one in faults.checks if (one.fixed_at or now) <= now), now):
        yield lambda connection: update_checks(connection, checks, is_open=False)
    if listed := [one.row_id for one in faults.checks if one.is_listed and not one.was_listed]:
        yield lambda connection: update_checks(connection, listed, was_listed=True)


def _reviewer_key(settings: Settings, routes: Routes) -> str:
    return stable_id("reviewer", *settings.scope.project_id, *sorted(routes.destinations))


def _faults_digest(findings: Iterable[Finding]) -> str:
    """Digest the faults that need not wait for a tick."""
    urgent = (one for one in findings if (one.hold and not one.is_quiet) or one.alert.evidence)
    timeless = (one for one in urgent if one.alert.kind != RUN_TOO_LONG)
    return stable_id(*sorted(f"{one.alert.key} {one.alert.evidence} {one.is_quiet}" for one in timeless))
