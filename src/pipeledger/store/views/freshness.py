"""The views of datasets' freshness, and of how SLAs were kept."""

from typing import Any

from sqlalchemy import and_, case, func, or_, select, true

from pipeledger.store import tables
from pipeledger.store.views.dialects import hours_between, month_of, utc_date
from pipeledger.store.views.dropped import is_gone
from pipeledger.store.views.parts import BUSINESS, PIPELINE, hours_since, ratio, sla_state, with_context

_DATASET, _SLA = tables.datasets.c, tables.dataset_freshness.c
#: For a dataset with no SLA.
_FRESH_HOURS, STALE_HOURS = 6, 24
_RAGS = {"Fresh": "GREEN", "Warning": "AMBER"}


def last_updates(*, with_gone: bool = False) -> Any:
    """Each dataset's names and last update, with its stored verdict if it has an SLA."""
    metric = tables.dataset_metrics.c
    last_write = select(func.max(metric.refreshed_at)).where(metric.dataset_key == _DATASET.dataset_key)
    has_sla = _SLA.dataset_key.is_not(None)
    return (
        select(
            *(_DATASET[name] for name in ("dataset_key", "environment", "namespace", "dataset_name")),
            case((has_sla, _SLA.last_success_at), else_=last_write.scalar_subquery()).label("updated_at"),
            _SLA.freshness_sla,
            _SLA.due_at,
            _SLA.state,
            _SLA.empty_load_at,
        )
        .select_from(tables.datasets.outerjoin(tables.dataset_freshness, _SLA.dataset_key == _DATASET.dataset_key))
        .where(_DATASET.state != "retired", *([] if with_gone else [~is_gone(tables.datasets)]))
    )


def table_freshness() -> Any:
    dataset = last_updates().subquery("dataset").c
    age = hours_since(dataset.updated_at)
    status = case(
        (or_(dataset.updated_at.is_(None), dataset.state == "UNKNOWN"), "Unknown"),
        (dataset.state.is_(None), case((age <= _FRESH_HOURS, "Fresh"), (age <= STALE_HOURS, "Warning"), else_="Stale")),
        (sla_state(dataset) == "BREACHED", "Stale"),
        # Fresh until halfway to its due time, which also works for a deadline or a calendar.
        (age * 2 <= hours_between(dataset.updated_at, dataset.due_at), "Fresh"),
        else_="Warning",
    )
    return select(
        dataset.dataset_key,
        dataset.environment,
        dataset.namespace,
        dataset.dataset_name,
        dataset.updated_at,
        age.label("hours_since_update"),
        dataset.freshness_sla,
        status.label("freshness_status"),
        case(_RAGS, value=status, else_="RED").label("freshness_rag"),
        dataset.due_at,
        dataset.empty_load_at,
    )


def sla_compliance() -> Any:
    day = _sla_days().subquery("sla_day").c
    month = (
        select(
            day.month,
            day.subject_key,
            func.max(day.date).label("last_day"),
            func.count().label("days"),
            func.sum(day.counts_as_met).label("days_met"),
            func.sum(case((day.before_declared == true(), 1), else_=0)).label("days_before_declared"),
            *(func.sum(day[name]).label(name) for name in ("breaches", "minutes_late", "excused_minutes")),
        )
        .group_by(day.month, day.subject_key)
        .subquery("sla_month")
    )
    last = tables.sla_history.c
    source = month.join(
        tables.sla_history, and_(last.subject_key == month.c.subject_key, last.date == month.c.last_day)
    )
    source = with_context(source.outerjoin(tables.pipelines, PIPELINE.pipeline_key == month.c.subject_key))
    return select(
        month.c.month,
        month.c.subject_key,
        last.subject_type,
        last.project,
        last.environment,
        last.subject,
        last.owner,
        *(func.coalesce(column.element, _DATASET[column.name]).label(column.name) for column in BUSINESS),
        month.c.days,
        month.c.days_met,
        ratio(month.c.days_met, month.c.days).label("compliance_rate"),
        month.c.breaches,
        month.c.minutes_late,
        month.c.excused_minutes,
        month.c.days_before_declared,
    ).select_from(source.outerjoin(tables.datasets, _DATASET.dataset_key == month.c.subject_key))


def _sla_days() -> Any:
    """Each day of history, and whether it counts as met. The last tally may be older than a breach."""
    day, fell_due = tables.sla_history.c, []
    source: Any = tables.sla_history
    for verdicts, key in ((tables.sla_status, "pipeline_key"), (tables.dataset_freshness, "dataset_key")):
        verdict = verdicts.c
        source = source.outerjoin(verdicts, and_(verdict[key] == day.subject_key, verdict.sla_label == day.sla_label))
        fell_due.append(and_(sla_state(verdict) == "BREACHED", utc_date(verdict.due_at) <= day.date))
    is_excused = and_(day.excused_minutes > 0, day.excused_minutes >= day.minutes_late)
    counts_as_met = case((is_excused, 1), (or_(*fell_due), 0), (day.met == true(), 1), else_=0)
    month = month_of(day.date)
    return select(tables.sla_history, month.label("month"), counts_as_met.label("counts_as_met")).select_from(source)


VIEWS = {"vw_table_freshness": table_freshness, "vw_sla_compliance": sla_compliance}
