"""Cost by team, pipeline and asset. A pipeline's total is that of the daily stats, as in the views."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from sqlalchemy import case, func, select

from pipeledger.common.batching import chunks
from pipeledger.model.formatting import counted
from pipeledger.reports.monthly.model import AssetCost, CostFigures, PipelineCost, TeamCost
from pipeledger.reports.monthly.scope import ReportScope, all_owners, by_name
from pipeledger.reports.monthly.usage import Usage, priced_runs, usage_of
from pipeledger.reports.owners import current_owners
from pipeledger.rules.cost import sum_costs
from pipeledger.store import tables

_DAY, _RUN = tables.daily_stats.c, tables.runs.c
# A page has the queue time of a month of this many tasks. Of a larger one, only that of the fewer.
_ALL_TASKS, _SOME_TASKS = 12_000, 2_000
_PIPELINES_AT_ONCE = 50


@dataclass
class _Share:
    """A pipeline's runs under one owner."""

    pipeline_key: str
    owner: str | None
    runs: int = 0
    duration_ms: int = 0
    cost: float | None = None
    unpriced_runs: int = 0
    #: Its attempts have been read.
    is_detailed: bool = False
    queued_ms: int | None = None
    queued_cost: float | None = None


@dataclass(frozen=True)
class CostPart:
    cost: TeamCost
    cost_by_team: list[TeamCost]
    cost_by_pipeline: list[PipelineCost]
    cost_by_asset: list[AssetCost]


class _Assets:
    def __init__(self) -> None:
        self.runs = Counter[str]()
        self.times: dict[str, float] = defaultdict(float)
        self.costs: dict[str, float] = defaultdict(float)

    def add(self, usage: Usage) -> None:
        for key, (duration_ms, cost) in usage.assets.items():
            self.runs[key] += 1
            self.times[key] += duration_ms
            if cost is not None:
                self.costs[key] += cost

    def rows(self, scope: ReportScope) -> list[AssetCost]:
        keys = [key for key in self.runs if scope.within.has_dataset(key)]
        keys.sort(key=lambda key: (-round(self.costs.get(key, 0), 8), -round(self.times[key]), key))
        names = scope.names(shown := scope.cut("cost_by_asset", keys))
        owners = current_owners(scope.connection, shown)
        return [
            AssetCost(
                **vars(names[key]),
                owner=owners.get(key),
                runs=self.runs[key],
                duration_ms=round(self.times[key]),
                cost_usd=sum_costs([self.costs.get(key)]),
            )
            for key in shown
        ]


def read_costs(scope: ReportScope) -> tuple[CostPart, dict[str, str | None]]:
    """Return the costs, and the owners of each pipeline that is in them."""
    shares, tasks = _shares(scope)
    totals = {
        key: (sum(one.cost or 0 for one in own), sum(one.duration_ms for one in own)) for key, own in shares.items()
    }
    shown = scope.cut("cost_by_pipeline", sorted(shares, key=lambda key: (-totals[key][0], -totals[key][1], key)))
    assets = _Assets()
    for keys in chunks(_to_detail(scope, shares, shown, tasks), _PIPELINES_AT_ONCE):
        wanted = {(one.pipeline_key, one.owner): one for key in keys for one in shares[key]}
        for share in wanted.values():
            share.is_detailed = True
        for usage in usage_of(
            scope, [run for run in priced_runs(scope, keys) if (run.pipeline_key, run.owner) in wanted]
        ):
            share = wanted[usage.run.pipeline_key, usage.run.owner]
            share.queued_ms = (share.queued_ms or 0) + usage.queued_ms
            share.queued_cost = _plus(share.queued_cost, usage.queued_cost)
            assets.add(usage)

    every, by_team, teams_of = [one for own in shares.values() for one in own], defaultdict(list), cache(scope.teams)
    for share in every:
        for team in teams_of(share.owner):
            by_team[team].append(share)
    teams = [TeamCost(**vars(_figures(own)), owner=team) for team, own in by_team.items()]
    teams.sort(key=lambda one: (-(one.cost_usd or 0), -one.duration_ms, by_name(one.owner)))
    owners = {key: all_owners(one.owner for one in own) if own[1:] else own[0].owner for key, own in shares.items()}
    names = scope.names(shown)
    pipelines = [PipelineCost(**vars(names[key]), **vars(_figures(shares[key])), owner=owners[key]) for key in shown]
    total = TeamCost(**vars(_figures(every)), owner=None)
    if total.cost_usd is not None and (unpriced := sum(max(one.unpriced_runs, 0) for one in every)):
        scope.notes.append(f"The costs leave out {counted(unpriced, 'run')} with no rate or bill.")
    return CostPart(total, scope.cut("cost_by_team", teams), pipelines, assets.rows(scope)), owners


def _shares(scope: ReportScope) -> tuple[dict[str, list[_Share]], Counter[str]]:
    """Return the selected shares of each pipeline, and how many tasks each ran."""
    by_owner = select(_RUN.pipeline_key, _RUN.owner, func.sum(_RUN.nodes_total) + func.count())
    by_owner = by_owner.where(*scope.during(_RUN.run_end_at), *scope.conditions(tables.runs))
    owners, tasks = defaultdict(set), Counter[str]()
    for key, owner, count in scope.connection.execute(by_owner.group_by(_RUN.pipeline_key, _RUN.owner)):
        owners[key].add(scope.owner_of_run(key, owner))
        tasks[key] += int(count)
    days = _DAY.date.between(scope.window.start.date(), scope.window.last_moment.date())
    unpriced = case((_DAY.cost_usd.is_(None), _DAY.runs), else_=0)
    totals = select(_DAY.pipeline_key, *map(func.sum, (_DAY.runs, _DAY.total_duration_ms, _DAY.cost_usd, unpriced)))
    totals = totals.where(days, *scope.conditions(tables.daily_stats)).group_by(_DAY.pipeline_key)
    shares = {}
    for key, runs, duration_ms, cost, without in scope.connection.execute(totals):
        owner = next(iter(owners[key])) if key in owners else scope.owner_of_run(key, None)
        shares[key] = [_Share(key, owner, int(runs), int(duration_ms), cost, int(without))]
    for keys in chunks([key for key in shares if len(owners[key]) > 1], _PIPELINES_AT_ONCE):
        shares |= _divided(scope, {key: shares[key][0] for key in keys})
    selected = {key: [one for one in own if scope.is_selected(one.owner)] for key, own in shares.items()}
    return {key: own for key, own in selected.items() if own}, tasks


def _divided(scope: ReportScope, totals: Mapping[str, _Share]) -> dict[str, list[_Share]]:
    """Divide the totals of pipelines that changed hands. Runs that cleanup has deleted stay with the first owner."""
    shares: dict[str, dict[str | None, _Share]] = {key: {} for key in totals}
    for run in sorted(priced_runs(scope, totals), key=lambda run: run.ended_at):
        own, first = shares[run.pipeline_key], totals[run.pipeline_key]
        if not own:
            first.owner, own[run.owner] = run.owner, first
        if (share := own.setdefault(run.owner, _Share(run.pipeline_key, run.owner))) is not first:
            for one, sign in ((share, 1), (first, -1)):
                one.runs += sign
                one.unpriced_runs += sign * (run.cost is None)
                one.duration_ms += sign * (run.duration_ms or 0)
                one.cost = _plus(one.cost, run.cost and sign * run.cost)
    return {key: list(own.values()) for key, own in shares.items()}


def _to_detail(scope: ReportScope, every: Collection[str], shown: Sequence[str], tasks: Counter[str]) -> list[str]:
    if not scope.is_quick or sum(tasks[key] for key in every) <= _ALL_TASKS:
        return list(every)
    chosen, room = [], max(_SOME_TASKS, 100 * len(shown))
    for key in shown:
        if tasks[key] <= room:
            chosen.append(key)
            room -= tasks[key]
    if len(chosen) < len(every):
        scope.notes.append(
            f"Queue time and the cost of assets are shown for {len(chosen):,} of {counted(len(every), 'pipeline')}, "
            "among the costliest. The downloads have them for all."
        )
    return chosen


def _plus(first: float | None, second: float | None) -> float | None:
    return first if second is None else second + (first or 0)


def _figures(shares: Iterable[_Share]) -> CostFigures:
    own = list(shares)
    known = [one for one in own if one.queued_ms is not None] if all(one.is_detailed for one in own) else []
    return CostFigures(
        runs=sum(one.runs for one in own),
        duration_ms=sum(one.duration_ms for one in own),
        cost_usd=sum_costs(one.cost for one in own),
        queued_ms=sum(one.queued_ms or 0 for one in known) if known else None,
        queued_cost_usd=sum_costs(one.queued_cost for one in known),
    )
