"""The rows that the derived tables should hold, made from the engine's totals by the SQL stores' rules."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from itertools import islice

from pipeledger.lake import queries
from pipeledger.lake.declarations import rows_by_pipeline
from pipeledger.lake.engine import Engine
from pipeledger.model.declarations import RUN_COMPLETION
from pipeledger.model.times import latest, start_of
from pipeledger.rules.billing import BilledRun, Charge, price_day
from pipeledger.rules.cost import sum_costs
from pipeledger.rules.slas.deadlines import deadlines_before
from pipeledger.rules.slas.freshness import AT_RISK, MET, Refresh, Verdict, due_at, judge
from pipeledger.store import tables
from pipeledger.store.pipelines.declarations import StoredPipeline, pipeline_columns
from pipeledger.store.rows import Row
from pipeledger.store.slas.refreshes import DEADLINES_BACK
from pipeledger.store.slas.subjects import subject_of
from pipeledger.store.slas.verdicts import Evaluation, status_row
from pipeledger.summaries.daily import Day


def days(engine: Engine, pipelines: Mapping[str, StoredPipeline], since: date) -> dict[Day, Row]:
    charges: dict[tuple[str, date, bool], list[Charge]] = defaultdict(list)
    for row in queries.day_charges(engine, pipelines, since):
        charges[row["pipeline_key"], row["ended_on"], row["names_a_run"]].append(Charge(row["source"], row["amount"]))
    rows = {}
    for total in queries.day_totals(engine, pipelines, since):
        day = total["pipeline_key"], total["ended_on"]
        cost = price_day(_as_two_runs(total, charges[*day, True]), charges[*day, False])
        rows[day] = pipeline_columns(pipelines[day[0]].id) | {
            "date": day[1],
            **{name: total[name] for name in ("runs", "successes", "total_rows", "timed_runs")},
            "failures": total["runs"] - total["successes"],
            "total_duration_ms": total["total_duration_ms"] or 0,
            "estimated_cost_usd": sum_costs([total["estimated_cost_usd"]]),
            "actual_cost_usd": cost.actual,
            "cost_usd": cost.total,
            "cost_source": cost.source,
            "cost_is_actual": cost.is_actual,
        }
    return rows


def _as_two_runs(total: Row, own_charges: Sequence[Charge]) -> list[BilledRun]:
    """Collapse a day's runs into two for pricing: those with a bill of their own, and the others."""
    whole, part = ("total_duration_ms", "unbilled_ms") if total["total_duration_ms"] else ("runs", "unbilled_runs")
    unbilled = total[part] or 0
    billed = [BilledRun(total[whole] - unbilled, None, own_charges)] if own_charges else []
    return billed + ([BilledRun(unbilled, total["unbilled_estimate"])] if total["unbilled_runs"] else [])


def lifetime_totals(engine: Engine, pipelines: Mapping[str, StoredPipeline]) -> dict[str, Row]:
    """Return the columns of health that do not depend on the date, for the pipelines that have run."""
    kept = {row["pipeline_key"]: row for row in queries.run_totals(engine, pipelines)}
    archived = rows_by_pipeline(engine, tables.archived_totals, pipelines)
    latest_ids = queries.latest_run_ids(engine, pipelines)
    rows = {}
    for key, pipeline in pipelines.items():
        total = sum_totals(kept.get(key, {}), archived.get(key, {}))
        if last_run_at := latest(total["last_success_at"], total["last_failure_at"]):
            rows[key] = pipeline_columns(pipeline.id) | {
                "owner": pipeline.owner,
                "layer": pipeline.layer,
                "total_runs": total["successes"] + total["failures"],
                "total_successes": total["successes"],
                "total_failures": total["failures"],
                "last_success_at": total["last_success_at"],
                "last_failure_at": total["last_failure_at"],
                "last_run_at": last_run_at,
                "latest_run_id": latest_ids.get(key),
            }
    return rows


def sum_totals(*totals: Row) -> Row:
    counts = {name: sum(total.get(name) or 0 for total in totals) for name in ("successes", "failures")}
    times = ("last_success_at", "last_failure_at", "latest_period_end")
    return counts | {name: latest(*(total.get(name) for total in totals)) for name in times}


def verdicts(
    engine: Engine,
    pipelines: Mapping[str, StoredPipeline],
    stored: Mapping[str, Row],
    judged_at: Mapping[str, datetime],
) -> dict[str, Row]:
    """Return the SLA status rows. Only a tick can read a probe or a watermark, so those verdicts stay as stored."""
    subjects = {key: subject_of(pipeline) for key, pipeline in pipelines.items()}
    slas = {key: sla for key, subject in subjects.items() if (sla := subject.sla)}
    rows = {key: stored[key] for key, sla in slas.items() if sla.anchor != RUN_COMPLETION and key in stored}
    slas = {key: sla for key, sla in slas.items() if sla.anchor == RUN_COMPLETION}
    if not slas:
        return rows
    found = queries.last_refreshes(engine, slas)
    archived = rows_by_pipeline(engine, tables.archived_totals, slas)
    carried = {
        key: latest(archived.get(key, {}).get("last_refresh_at"), pipelines[key].inherited_refresh_at) for key in slas
    }
    last = {key: at for key in slas if (at := latest(found.get(key), carried[key]))}
    timelines = {key: [Refresh(at)] for key, at in last.items()}
    counts_from = {key: subjects[key].sla_seen_at or judged_at[key] for key in slas}
    if by_deadline := [key for key in last if slas[key].due_by]:
        oldest = min(min(islice(deadlines_before(slas[key], last[key]), DEADLINES_BACK[-1])) for key in by_deadline)
        since = start_of(oldest.date())
        earlier = queries.last_refreshes(engine, by_deadline, since)
        recent: dict[str, list[Refresh]] = defaultdict(list)
        for row in queries.refreshes_after(engine, by_deadline, since):
            recent[row["pipeline_key"]].append(Refresh(row["ended_at"], row["is_rerun"]))
        for key in by_deadline:
            timelines[key] = recent[key] + ([] if recent[key] and recent[key][-1].at == last[key] else timelines[key])
            if key in earlier:
                counts_from[key] = earlier[key]
                timelines[key].insert(0, Refresh(earlier[key]))
    strict = [key for key, sla in slas.items() if sla.needs_rows]
    loads = queries.last_refreshes(engine, strict, counts_empty=True) if strict else {}
    empty = {key: at for key, at in loads.items() if key not in last or at > last[key]}
    for key, sla in slas.items():
        verdict = judge(due_at(sla, timelines.get(key, []), counts_from[key]), judged_at[key])
        before = stored.get(key, {})
        if verdict.state == MET and (before.get("state"), before.get("due_at")) == (AT_RISK, verdict.due_at):
            verdict = Verdict(AT_RISK, verdict.due_at)
        rows[key] = status_row(
            Evaluation(subjects[key], last.get(key), verdict, empty_load_at=empty.get(key)), judged_at[key]
        )
    return rows
