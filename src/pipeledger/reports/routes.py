"""Which routes would be told of trouble with a pipeline or a dataset, and why the others would not."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sqlalchemy.engine import Connection

from pipeledger.config.settings import Settings
from pipeledger.model.durations import format_duration
from pipeledger.model.formatting import listed
from pipeledger.monitoring.alerts.destinations import Routes, load_router, routes_of
from pipeledger.monitoring.alerts.matching import Matcher, Recipients
from pipeledger.rules.incidents.audiences import Router
from pipeledger.rules.incidents.detection import possible_alerts
from pipeledger.rules.incidents.model import Alert
from pipeledger.rules.incidents.routing import Route
from pipeledger.rules.incidents.threads import Destination
from pipeledger.rules.partitions.progress import can_fall_due
from pipeledger.rules.slas.wording import in_words
from pipeledger.store.incidents.labels import is_declared_by_dbt, last_writer, load_dagster_jobs
from pipeledger.store.slas.subjects import load_subjects

_MAX_NAMED = 10


@dataclass(frozen=True)
class RouteVerdict:
    #: Its place in the config, from 1.
    route: int
    destinations: list[str]
    is_told: bool
    #: The kinds of alert that it would be told of.
    kinds: list[str]
    #: Why it would be told, or why not.
    reason: str
    #: When, and through whom.
    conditions: list[str]


@dataclass(frozen=True)
class RoutingExplanation:
    subject: str
    subject_type: str
    owner: str | None
    criticality: str | None
    tags: list[str]
    routes: list[RouteVerdict]
    #: What keeps every route from being told.
    notes: list[str]


def explain_routing(connection: Connection, settings: Settings, key: str, now: datetime) -> RoutingExplanation:
    writer_key = last_writer(connection, key)
    subjects = load_subjects(connection, list(filter(None, (key, writer_key))))
    subject, writer, matcher, routes = (
        subjects[key],
        subjects.get(writer_key or ""),
        Matcher(connection),
        routes_of(settings),
    )
    is_asset = writer_key in load_dagster_jobs(connection)
    alerts = possible_alerts(
        subject,
        writer,
        subject.sla,
        is_asset=is_asset,
        is_of_dbt=is_declared_by_dbt(connection, key),
        has_due_partitions=can_fall_due(subject.grid),
    )
    verdicts = [
        _verdict(number, route, targets, alerts, matcher, routes, now)
        for number, (route, targets) in enumerate(routes.entries, 1)
    ]
    notes = ["It is retired, so it has no alerts."] if subject.is_retired else []
    notes += _notes(load_router(connection, settings, routes, now)[0], alerts[0], has_routes=bool(routes))
    first, tags = alerts[0], sorted(matcher.tags_of(alerts[0]))
    return RoutingExplanation(
        subject.name, subject.type, first.owner, first.business_criticality, tags, verdicts, notes
    )


def _verdict(
    number: int,
    route: Route,
    targets: Sequence[Destination],
    alerts: Sequence[Alert],
    matcher: Matcher,
    routes: Routes,
    now: datetime,
) -> RouteVerdict:
    labels = [target.label for target in targets]
    matches = {alert.kind: found for alert in alerts if (found := matcher.match(route, alert, alert.labels))}
    if not matches:
        return RouteVerdict(number, labels, False, [], _why_not(route, alerts, matcher), [])
    if not any(target.is_ever_told for target in targets):
        return RouteVerdict(number, labels, False, [], "The route has only_digest, and a pager gets no digest.", [])
    recipients: Recipients = {name: below for found in matches.values() for name, below in found.items()}
    conditions = list(_conditions(route, routes, now))
    if route.email_owner:
        conditions.insert(0, f"The mail goes to {listed(sorted(map(str, recipients)), _MAX_NAMED)}.")
    return RouteVerdict(number, labels, True, list(matches), _why(route, recipients), conditions)


def _why(route: Route, recipients: Recipients) -> str:
    if None not in recipients.values():
        return f"It lies upstream of {next(iter(recipients.values()))}, and the route has include_upstream."
    keys = ("owner", "pipeline", "dataset", "tag", "criticality", "severity", "kind")
    terms = [f"{key} {_either(getattr(route, key))}" for key in keys if getattr(route, key)]
    return f"The route matches {'; '.join(terms)}." if terms else "The route takes every alert."


def _why_not(route: Route, alerts: Sequence[Alert], matcher: Matcher) -> str:
    """Explain the alert that comes nearest to matching."""
    every = [replace(alert.labels, tags=matcher.tags_of(alert)) for alert in alerts]
    labels = min(every, key=lambda one: (bool(route.rejects_subject(one)), route.rejects_alert(one) == "kind"))
    reasons = {
        "owner": f"the owner {_either(route.owner)}, and it has {labels.owner or 'none'}",
        "criticality": f"the criticality {_either(route.criticality)}, and it has {labels.criticality or 'none'}",
        "tag": f"the tag {_either(route.tag)}, and it has {listed(sorted(labels.tags), _MAX_NAMED) or 'none'}",
        "name": " or ".join(
            f"a {key} named {_either(getattr(route, key))}" for key in ("pipeline", "dataset") if getattr(route, key)
        ),
        "kind": f"{_either(route.kind)}, and it can have only {_either([one.kind for one in every])}",
        "severity": f"the severity {_either(route.severity)}, and its {labels.kind} would be {labels.severity}",
    }
    if key := route.rejects_subject(labels):
        return f"The route wants {reasons[key]}." + (" Nothing downstream matches either." * route.include_upstream)
    if key := route.rejects_alert(labels):
        return f"The route wants {reasons[key]}."
    return "The route mails the owners, and none of its owners is a mail address."


def _conditions(route: Route, routes: Routes, now: datetime) -> Iterator[str]:
    if route.after_seconds and not route.only_digest:
        wait = format_duration(timedelta(seconds=route.after_seconds))
        yield f"Only once an incident has been open for {wait}, and if nobody has acknowledged it."
    if route.hours and not route.only_digest:
        days = f" on the working days of {route.calendar}" if route.calendar else ""
        state = "outside them, so a message would wait" if routes.is_off_hours(route, now) else "within them"
        hours = "all but " * route.inverts_hours + " and ".join(route.hours)
        yield f"Its hours are {hours} {route.timezone}{days}. It is now {state}."
    if route.digest:
        when = in_words(f"by {route.digest} {route.timezone}").replace("by ", "at ", 1).removeprefix("at ")
        yield f"{'Only' if route.only_digest else 'Also'} in its digest: {when}."


def _notes(router: Router, alert: Alert, *, has_routes: bool) -> Iterator[str]:
    scope = alert.project, alert.environment
    if not has_routes:
        yield "This process has no route with an address, so it tells nobody."
    elif scope not in router.served:
        yield f"It belongs to {'/'.join(scope)}, whose alerts this config does not route. Use that project's config."
    elif not router.is_current:
        yield "This config is not the one in the store, so a process that ticks may have other routes."
    if scope in router.shadowed:
        yield "alerts.shadow is on, so nothing is sent."
    if router.is_muted(alert):
        yield "It is muted now. What is still open when the mute ends is sent then."


def _either(names: Sequence[str]) -> str:
    return " or ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
