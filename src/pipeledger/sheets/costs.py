"""Imports a billing export: amounts by run, or by date and pipeline."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model.ids import PipelineId, stable_id
from pipeledger.reports.selection import Selection
from pipeledger.rules.cost import sum_costs
from pipeledger.sheets.amounts import Amounts
from pipeledger.sheets.dates import Dates
from pipeledger.sheets.matching import PIPELINE_HEADINGS, Imported, Pipelines, Skipped
from pipeledger.sheets.reading import Layout, Line, Table
from pipeledger.store import tables
from pipeledger.store.pipelines.declarations import load_pipelines, pipeline_columns
from pipeledger.store.projects import load_projects
from pipeledger.store.records import read_tuples_in
from pipeledger.store.rows import Row, fetch_by, save
from pipeledger.summaries.daily import load_days_between, update_days

LAYOUT = Layout(
    {
        **PIPELINE_HEADINGS,
        "run": ("runid", "nativerunid", "dagrunid", "jobrunid", "executionid", "run"),
        "date": ("date", "usagedate", "billingdate", "usagestartdate", "day"),
        "amount": ("amountusd", "costusd", "actualcostusd", "costinusd", "amount", "cost", "totalcost", "usd"),
        "currency": ("currency", "billingcurrency"),
    },
    lambda fields: "amount" in fields and ("run" in fields or {"date", "pipeline"} <= fields),
    "cost, with run_id or with date and pipeline",
)
_RUN = tables.runs.c


@dataclass(frozen=True)
class Bill:
    table: Table
    source: str
    amounts: Amounts
    dates: Dates


@dataclass(frozen=True)
class _Target:
    pipeline: PipelineId
    day: date
    run_id: str | None


@dataclass(frozen=True)
class _Run:
    target: _Target
    native_key: str
    execution: int


def read_bill(table: Table, source: str, decimal: str | None, date_order: str | None) -> Bill:
    """Prepare a table for import. Raise ConfigError if its amounts or dates are ambiguous."""
    by_day = [line for line in table.lines if "run" not in line.cells]
    amounts = Amounts(table.lines, "amount", table.separator, decimal)
    return Bill(table, source, amounts, Dates(by_day, "date", date_order))


def import_costs(connection: Connection, bill: Bill, within: Selection, now: datetime) -> Imported:
    """Store the sum of the lines for each run or day, replacing this source's earlier amount for it."""
    result, pipelines = Imported(), Pipelines(connection, within)
    runs = _runs(connection, filter(None, (line.text("run") for line in bill.table.lines)), within)
    charged: dict[_Target, list[tuple[Line, float]]] = defaultdict(list)
    for line in bill.table.lines:
        if _is_a_total(line):
            continue
        try:
            if (line.text("currency") or "USD").upper() not in ("USD", "$"):
                raise ValueError(f"the currency is {line.text('currency')}. Convert it to USD.")
            amount = bill.amounts.read(line)
            if "run" in line.cells:
                target = _run_of(line, runs, pipelines)
            else:
                target = _Target(pipelines.of(line), bill.dates.read(line), None)
            charged[target].append((line, amount))
        except ValueError as error:
            result.skipped.append(Skipped(line.place, str(error)))
    for target in _without_runs(connection, list(charged)):
        reason = f"{target.pipeline.name} has no run on record that ended on {target.day} (UTC)."
        result.skipped += [Skipped(line.place, reason) for line, _ in charged.pop(target)]
    result.matched = sum(map(len, charged.values()))

    rows = [_row(target, bill.source, sorted(amount for _, amount in lines)) for target, lines in charged.items()]
    stored = fetch_by(connection, tables.costs.c.cost_id, [row["cost_id"] for row in rows])
    changed: list[Row] = [
        row | {"imported_at": now}
        for row in rows
        if row["amount_usd"] != stored.get(row["cost_id"], {}).get("amount_usd")
    ]
    result.changed = len(save(connection, tables.costs, changed, stored))
    days = {(row["pipeline_key"], row["date"]) for row in changed}
    update_days(connection, [], days, load_pipelines(connection, {key for key, _ in days}), {})
    return result


def _is_a_total(line: Line) -> bool:
    words = [str(cell).lower().rstrip(":") for field, cell in line.cells.items() if field not in ("amount", "currency")]
    return len(words) == 1 and words[0] in ("total", "totals", "subtotal", "grand total", "sum")


def _runs(connection: Connection, ids: Iterable[str], within: Selection) -> dict[str, list[_Run]]:
    """Return runs by our id and by their orchestrator's, in lower case."""
    pipeline = _RUN.pipeline_name, _RUN.project, _RUN.environment
    run = _RUN.run_id, _RUN.native_run_id, _RUN.native_key, _RUN.execution, _RUN.run_end_at
    query = select(*run, *pipeline).where(*within.conditions(tables.runs))
    spellings = {spelling for one in ids for spelling in (one, one.lower())}
    found = defaultdict(list)
    for column in (_RUN.run_id, _RUN.native_run_id):
        rows = read_tuples_in(connection, query, column, spellings)
        for run_id, native_id, native_key, execution, ended_at, *names in rows:
            target = _Target(PipelineId(*names), ended_at.date(), run_id)
            found[(run_id if column is _RUN.run_id else native_id).lower()].append(_Run(target, native_key, execution))
    return found


def _run_of(line: Line, runs: dict[str, list[_Run]], pipelines: Pipelines) -> _Target:
    typed = line.text("run") or ""
    found = runs.get(typed.lower(), [])
    if len({run.native_key for run in found}) > 1 and "pipeline" in line.cells:
        found = [run for run in found if run.target.pipeline == pipelines.of(line)]
    if not found:
        raise ValueError(f'there is no run "{typed[:200]}".')
    if len({run.native_key for run in found}) > 1:
        raise ValueError(f'several pipelines have a run "{typed[:200]}". Add a pipeline column.')
    # A cleared run has several executions. The first stays the first, so a later import replaces this amount.
    return min(found, key=lambda run: run.execution).target


def _without_runs(connection: Connection, targets: list[_Target]) -> list[_Target]:
    if not targets:
        return []
    projects = load_projects(connection, [one.pipeline.scope for one in targets])
    dates = [one.day for one in targets]
    days = load_days_between(connection, {one.pipeline.key for one in targets}, min(dates), max(dates))
    kept_from = {one.pipeline: projects[one.pipeline.scope].kept_from("runs", "costs").date() for one in targets}
    return [one for one in targets if (one.pipeline.key, one.day) not in days or one.day < kept_from[one.pipeline]]


def _row(target: _Target, source: str, amounts: list[float]) -> Row:
    cost_id = stable_id("cost", source, target.pipeline.key, target.run_id or target.day)
    values = {"cost_id": cost_id, "date": target.day, "run_id": target.run_id, "source": source}
    return pipeline_columns(target.pipeline) | values | {"amount_usd": sum_costs(amounts)}
