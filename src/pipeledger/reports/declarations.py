"""How the config file compares with the store."""

import json

from sqlalchemy import exists, select
from sqlalchemy.engine import Connection

from pipeledger.config.settings import Settings
from pipeledger.model.declarations import Retention, Sla
from pipeledger.model.errors import did_you_mean
from pipeledger.reports.selection import Selection
from pipeledger.store import projects, tables
from pipeledger.store.pipelines.declarations import tags_in
from pipeledger.store.pipelines.declared_columns import decode_sla
from pipeledger.store.records import read_tuples_in
from pipeledger.store.runs.durations import recent_successes

# Finding the nearest spelling compares with every name.
_MAX_HINTS = 50


def unmatched_entries(connection: Connection, settings: Settings) -> list[str]:
    """Describe the config entries that match nothing, which are mostly misspelt."""
    within = Selection(settings.scope.project, settings.scope.environment)
    pipeline = tables.pipelines.c
    has_run = pipeline.pipeline_key.in_(select(tables.health.c.pipeline_key))
    query = select(pipeline.pipeline_name, pipeline.code_json).where(
        *within.conditions(tables.pipelines), has_run | pipeline.presence.is_not(None)
    )
    known = {name: tags_in(code_json) for name, code_json in connection.execute(query)}
    messages: list[str] = []
    for rule in settings.file.declared.pipelines if settings.file.declared else ():
        if rule.name is None and not any(rule.matches(name, tags) for name, tags in known.items()):
            terms = ", ".join(f"{key}: {value}" for key, value in (("name", rule.pattern), ("tag", rule.tag)) if value)
            messages.append(f"match {{{terms}}} matches no pipeline so far.")
        elif rule.name is not None and rule.name not in known:
            hint = did_you_mean(rule.name, known) if len(messages) < _MAX_HINTS else ""
            messages.append(f'"{rule.name}" matches no pipeline that has run or that an orchestrator has.{hint}')
    dataset, name = tables.datasets.c, tables.dataset_names.c
    is_reported = exists().where(name.dataset_key == dataset.dataset_key, name.is_reported)
    unseen = select(dataset.dataset_name).where(*within.conditions(tables.datasets, "dataset_key"), dataset.in_config)
    # A dataset with declared upstreams, such as a dashboard, is not expected to be reported.
    for typed in connection.execute(unseen.where(~is_reported, dataset.upstream_json.is_(None))).scalars():
        messages.append(f'"{typed}" matches no dataset that a run or an orchestrator has reported.')
    return messages + _unknown_nodes(connection, within)


def _unknown_nodes(connection: Connection, within: Selection) -> list[str]:
    """Describe the nodes that have a deadline or a time limit, and are in none of their pipeline's recent successes."""
    pipeline, node = tables.pipelines.c, tables.nodes.c
    query = select(pipeline.pipeline_key, pipeline.pipeline_name, pipeline.sla_json, pipeline.limits_json)
    named: dict[tuple[str, str], set[str]] = {}
    for key, name, sla_json, limits_json in connection.execute(query.where(*within.conditions(tables.pipelines))):
        sla = decode_sla(sla_json) if sla_json else Sla()
        if nodes := {sla.node, *dict(sla.node_deadlines), *dict(json.loads(limits_json or "[]"))} - {None}:
            named[key, name] = set(map(str, nodes))
    runs = [run.run_id for run in recent_successes(connection, [key for key, _ in named])]
    seen: dict[str, set[str]] = {}
    for key, name in read_tuples_in(
        connection, select(node.pipeline_key, node.node_name).distinct(), node.run_id, runs
    ):
        seen.setdefault(key, set()).add(name)
    return [
        f'"{one}" matches no node in the recent runs of {name}.{did_you_mean(one, seen[key])}'
        for (key, name), nodes in sorted(named.items())
        if key in seen
        for one in sorted(nodes - seen[key])
    ]


def unapplied_retention(connection: Connection, settings: Settings) -> dict[projects.ProjectId, Retention]:
    """Return this config's retention, if the config has not been applied to the store yet."""
    declared, project = settings.file.declared, settings.scope.project_id
    is_new = declared and projects.config_state(connection, project, declared) == "new"
    return {project: declared.retention} if declared and is_new else {}
