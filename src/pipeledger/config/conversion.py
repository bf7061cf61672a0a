"""Turns a validated config into the frozen values that the other layers use."""

import sys
from collections.abc import Iterable
from dataclasses import replace

from pipeledger.config import schema
from pipeledger.config.providers import ProviderEntry
from pipeledger.config.settings import ConfigFile, Token
from pipeledger.model.declarations import (
    NONE,
    WEEKDAYS,
    AlertPolicy,
    ByNode,
    Calendar,
    DatasetRule,
    Declaration,
    PipelineRule,
    Probe,
    ProjectConfig,
    Retention,
    Watermark,
)
from pipeledger.model.durations import parse_duration
from pipeledger.model.ids import stable_id
from pipeledger.model.owners import join_owners
from pipeledger.model.preparation import Preparer, Scope
from pipeledger.model.redaction import Redactor
from pipeledger.rules.incidents.routing import Route


def config_file(
    root: schema.Root, providers: tuple[ProviderEntry, ...], variables: Iterable[str], warnings: Iterable[str]
) -> ConfigFile:
    system, alerts = root.system, root.alerts
    preparer = Preparer(Scope(), Redactor(system.redact), prose_limit=sys.maxsize)
    routes = tuple(_route(route, root, preparer) for route in alerts.routes)
    waits = (None if wait == NONE else _seconds(wait) for wait in (alerts.source_silent_after, alerts.queued_after))
    return ConfigFile(
        project=root.project,
        environment=system.environment,
        source=system.source,
        url=system.url,
        schema=system.db_schema,
        ignore=tuple(system.ignore),
        only=tuple(system.only),
        redact=tuple(system.redact),
        spool_max_mb=system.spool_max_mb,
        declared=preparer.declared(
            ProjectConfig(
                pipelines=tuple(_pipeline_rule(entry, root) for entry in root.pipelines),
                datasets=tuple(_dataset_rule(entry, root) for entry in root.datasets),
                calendars=calendars_in(root),
                cost_per_compute_hour=system.cost_per_compute_hour,
                retention=Retention(**system.retention_days.model_dump()),
                has_routes=bool(alerts.routes),
                alerts=AlertPolicy(alerts.shadow, alerts.early_warning, *waits),
                providers=tuple(one.name for one in providers),
                routes_id=stable_id("routes", *routes) if routes else None,
            )
        ),
        routes=routes,
        connections=tuple((name, one.url) for name, one in root.connections.items() if one.url),
        heartbeat_url=alerts.heartbeat_url,
        public_url=root.server.public_url,
        tokens=tuple(Token(one.name, one.token, tuple(one.scopes)) for one in root.server.tokens),
        providers=providers,
        providers_digest="".join(one.digest for one in providers),
        is_audited=root.profile == "audit",
        include=tuple(root.include),
        variables=tuple(sorted(variables)),
        warnings=tuple(warnings),
    )


def rule_of(entry: schema.Pipeline | schema.Dataset, root: schema.Root) -> PipelineRule:
    return _pipeline_rule(entry, root) if isinstance(entry, schema.Pipeline) else _dataset_rule(entry, root)


def calendars_in(root: schema.Root) -> tuple[Calendar, ...]:
    return tuple(
        Calendar(
            name,
            calendar.timezone,
            tuple(map(WEEKDAYS.index, calendar.days)) or Calendar.days,
            tuple(calendar.holidays),
            tuple(sorted(set(calendar.closed))),
        )
        for name, calendar in sorted(root.calendars.items())
    )


def _route(route: schema.Route, root: schema.Root, preparer: Preparer) -> Route:
    # A masked owner or name is matched by a pattern that is masked the same way.
    masked = {
        key: tuple(map(preparer.name, getattr(route.match, key))) for key in ("owner", "pipeline", "dataset", "tag")
    }
    calendar = root.calendars.get(route.calendar or "")
    return Route(
        tuple(route.to),
        **{key: tuple(values) for key, values in route.match} | masked,
        email_owner=route.email_owner,
        remind_every_seconds=_seconds(route.remind_every) if route.remind_every else None,
        max_openings=route.max_openings,
        include_upstream=route.include_upstream,
        after_seconds=_seconds(route.after) if route.after else None,
        hours=tuple(route.hours or route.outside_hours),
        inverts_hours=bool(route.outside_hours),
        calendar=route.calendar,
        timezone=route.timezone or (calendar.timezone if calendar else None) or "UTC",
        digest=None if route.digest == NONE else route.digest,
        only_digest=route.only_digest,
        prefers_json=route.format == "json",
    )


def _pipeline_rule(entry: schema.Pipeline, root: schema.Root) -> PipelineRule:
    match = entry.match or schema.Match()
    declaration = replace(
        _declaration(entry, root),
        sla_node=entry.sla_node,
        max_duration=entry.max_duration,
        node_max_duration=_by_node(entry, "max_duration"),
        node_due_by=_by_node(entry, "due_by"),
        node_on_day_off=_by_node(entry, "on_day_off"),
        node_working_day=_by_node(entry, "working_day"),
    )
    return PipelineRule(declaration, entry.pipeline, match.name, match.tag)


def _by_node(entry: schema.Pipeline, key: str) -> ByNode:
    return tuple(sorted((one.node, value) for one in entry.nodes if (value := getattr(one, key))))


def _dataset_rule(entry: schema.Dataset, root: schema.Root) -> DatasetRule:
    match = entry.match or schema.Match()
    declaration = replace(_declaration(entry, root), kind=entry.kind, anomaly_sensitivity=entry.anomaly_sensitivity)
    declaration = replace(declaration, min_rows=entry.min_rows, max_rows=entry.max_rows)
    return DatasetRule(declaration, entry.dataset, match.name, match.tag, tuple(entry.aliases))


def _declaration(entry: schema.Entry, root: schema.Root) -> Declaration:
    return Declaration(
        owner=join_owners(entry.owner),
        layer=entry.layer,
        freshness_sla=entry.freshness_sla,
        freshness_anchor=entry.freshness_anchor,
        refresh_needs_rows=entry.refresh_needs_rows,
        due_by=entry.due_by,
        on_day_off=entry.on_day_off,
        working_day=entry.working_day,
        timezone=entry.timezone,
        calendar=entry.calendar,
        probe=_probe(entry.probe, root) if entry.probe else None,
        watermark=Watermark(**entry.watermark.model_dump()) if entry.watermark else None,
        partitions=entry.partitions.declared if entry.partitions else None,
        partitions_within=entry.partitions.within if entry.partitions else None,
        partitions_look_back=entry.partitions.look_back if entry.partitions else None,
        upstream=tuple(entry.upstream),
        business_criticality=entry.business_criticality,
        business_owner=entry.business_owner,
        business_process=entry.business_process,
        notes=entry.notes,
        description=entry.description,
        runbook=entry.runbook,
    )


def _probe(probe: schema.Probe, root: schema.Root) -> Probe:
    every, timeout = _seconds(probe.every), _seconds(probe.timeout)
    named = root.connections.get(probe.connection or "")
    conn_id = named.conn_id if named else probe.conn_id
    where = probe.connection or str(conn_id), probe.table, probe.column
    return Probe(*where, every, timeout, probe.timezone, conn_id, probe.filter)


def _seconds(duration: str) -> int:
    return int(parse_duration(duration).total_seconds())
