"""Translates owners, tags, dependencies and freshness policies into declarations."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import Any

import dagster as dg

from pipeledger.model.declarations import AUTO, NONE, Declaration, declaration_from_tags, join_owners
from pipeledger.model.durations import format_duration, parse_duration
from pipeledger.model.events import DatasetDeclared, DatasetsListed, Event, OwnError, PipelineDeclared
from pipeledger.model.ids import DatasetId, PipelineId, stable_id
from pipeledger.model.times import EARLIEST
from pipeledger_dagster import storage
from pipeledger_dagster.catalog import RepoCatalog
from pipeledger_dagster.dbt_projects import declare_dbt
from pipeledger_dagster.metadata import dataset_of, table_name_in, uri_in
from pipeledger_dagster.plans import Plan

_PREFIX = "pipeledger/"
_OP_TAGS = ("max_duration", "due_by", "on_day_off", "working_day")


def declare_location(catalog: RepoCatalog, project: str, at: datetime) -> list[Event]:
    events: list[Event] = []
    problems: list[str] = []
    for name, job in sorted(catalog.jobs.items()):
        declaration, errors = job_declaration(job)
        problems += [f"Job {name}: {problem}" for problem in errors]
        events.append(PipelineDeclared(PipelineId(name, project), "dagster", at, declaration, _tags(job.tags)))
    names = {key: _other_names(node) for key, node in catalog.assets.items()}
    # Assets that share a URI, such as their database's, are still not one dataset.
    uses = Counter(name for others in names.values() for name in others)
    for key, node in sorted(catalog.assets.items(), key=lambda pair: tuple(pair[0].path)):
        declaration, errors = asset_declaration(node)
        problems += [f"Asset {key.to_user_string()}: {problem}" for problem in errors]
        upstream = tuple(sorted(map(dataset_of, node.parent_keys)))
        others = tuple(sorted(name for name in names[key] if uses[name] == 1))
        tags = _tags({**node.tags, "group": node.group_name})
        dataset, repository = dataset_of(key), catalog.repository
        events.append(DatasetDeclared(dataset, "dagster", at, declaration, upstream, others, tags, repository, project))
    datasets = tuple(sorted(map(dataset_of, catalog.assets)))
    checks = tuple(sorted((dataset_of(key.asset_key), key.name) for key in catalog.checks))
    events.append(DatasetsListed("dagster", at, datasets, catalog.repository, project, checks=checks))
    events += declare_dbt(catalog, project, at)
    return events + [OwnError("dagster_definitions", problem, at, None, project) for problem in problems]


@lru_cache(maxsize=8)
def digest_of(catalog: RepoCatalog, project: str) -> str:
    """Return a digest that changes whenever the result of `declare_location` does."""
    return stable_id(*declare_location(catalog, project, EARLIEST))


def declare_missing(job_names: Iterable[str], project: str, at: datetime) -> list[Event]:
    return [
        PipelineDeclared(PipelineId(name, project), "dagster", at, Declaration(), presence="missing")
        for name in job_names
    ]


@lru_cache(maxsize=4_096)
def job_declaration(job: dg.JobDefinition) -> tuple[Declaration, list[str]]:
    tagged, problems = _from_tags(job.tags)
    of_ops, errors = declaration_from_tags(
        (tag, f"{name}={tags[_PREFIX + tag]}")
        for name, tags in storage.op_tags(job).items()
        for tag in _OP_TAGS
        if _PREFIX + tag in tags
    )
    owner = join_owners(getattr(job, "owners", None) or ())  # jobs have none in Dagster 1.11.0
    return tagged.over(replace(of_ops, owner=owner, description=job.description)), problems + errors


def step_limit(name: str, plan: Plan, catalog: RepoCatalog) -> tuple[str | None, list[DatasetId]]:
    """Return the strictest `max_duration` of a step's op and of its assets, and the assets that have one."""
    keys = {*plan.writes.get(name, ()), *plan.outputs.get(name, ())} & catalog.assets.keys()
    of_assets = {
        key: _from_tags(catalog.assets[key].tags, catalog.assets[key].metadata)[0].max_duration for key in keys
    }
    limits = set(filter(None, (_from_tags(plan.tags.get(name, {}))[0].max_duration, *of_assets.values())))
    assets = sorted(dataset_of(key) for key, limit in of_assets.items() if limit not in (None, NONE))
    fixed = sorted(limits - {AUTO, NONE})
    return min(fixed, key=parse_duration) if fixed else min(limits, default=None), assets


def asset_declaration(node: Any) -> tuple[Declaration, list[str]]:
    policy, problems = _from_policy(node.freshness_policy)
    tagged, errors = _from_tags(node.tags, node.metadata)
    if tagged.freshness_sla or tagged.due_by:
        policy = Declaration()
    own = replace(policy, owner=join_owners(node.owners), description=node.description)
    # An asset's limit is that of its step, in whichever job.
    return replace(tagged, max_duration=None).over(own), problems + errors


def selection_declaration(catalog: RepoCatalog, keys: Collection[dg.AssetKey]) -> Declaration:
    """Return the owners and shared settings of these assets. SLAs stay on the assets, since selections vary."""
    declared = [asset_declaration(catalog.assets[key])[0] for key in keys if key in catalog.assets]
    owners = (owner for asset in declared for owner in (asset.owner or "").split(","))

    def shared(name: str) -> str | None:
        values = {getattr(asset, name) for asset in declared}
        return values.pop() if len(values) == 1 else None

    return Declaration(
        owner=join_owners(owners),
        layer=shared("layer"),
        business_criticality=shared("business_criticality"),
        runbook=shared("runbook"),
    )


def _from_tags(*sources: Mapping[str, Any]) -> tuple[Declaration, list[str]]:
    # An asset's tags may hold no space, colon or slash, so its metadata is read as well.
    pairs = [(key, getattr(value, "value", value)) for source in sources for key, value in source.items()]
    return declaration_from_tags(
        (key.removeprefix(_PREFIX), str(value)) for key, value in pairs if key.startswith(_PREFIX)
    )


def _from_policy(policy: Any) -> tuple[Declaration, list[str]]:
    declaration, problems = declaration_from_tags(_policy_tags(policy))
    window, warning = getattr(policy, "lower_bound_delta", None), getattr(policy, "warn_window", None)
    return replace(
        declaration,
        due_window_seconds=round(window.total_seconds()) if window else None,
        warn_after_seconds=round(warning.to_timedelta().total_seconds()) if warning else None,
    ), problems


def _policy_tags(policy: Any) -> list[tuple[str, str]]:
    if hasattr(policy, "deadline_cron"):
        return [("due_by", policy.deadline_cron), ("timezone", policy.timezone)]
    if hasattr(policy, "fail_window"):
        window = policy.fail_window.to_timedelta()
        short, exact = format_duration(window), f"{round(window.total_seconds())}s"
        return [("sla", short if short == exact or parse_duration(short) == window else exact)]
    return []


def _other_names(node: Any) -> set[DatasetId]:
    names = {table_name_in(node.metadata), uri_in(node.metadata)}
    return {name for name in names if name and name != dataset_of(node.key)}


def _tags(tags: Mapping[str, str]) -> tuple[str, ...]:
    """Format tags as the config's `match` expects them."""
    return tuple(sorted(f"{key}:{value}" if value else key for key, value in tags.items()))
